"""The lowest score at which no more than a share of new negatives get a box."""

import logging

from ..errors import SpdlError
from ..evaluation.thresholds import threshold_for_false_alarms
from ..runs.folder import ModelFolder
from ..runs.small import open_small
from ..runs.unseen import read_unseen
from ..structures.unseen import FEWEST_NEGATIVES, NEGATIVES_NEEDED

logger = logging.getLogger(__name__)


def check_share(min_score: float | None, max_false_alarms: float | None) -> None:
    if max_false_alarms is None:
        return
    if min_score is not None:
        raise SpdlError("--min-score and --max-false-alarms both set the thresholds. Give one.")
    if not 0 < max_false_alarms < 1:
        raise SpdlError(
            f"--max-false-alarms is {max_false_alarms:g}; it must be a share above 0 and below 1."
        )


def asked_min_score(
    model: ModelFolder, small: bool, min_score: float | None, max_false_alarms: float | None
) -> float | None:
    """What either option asks for; None leaves each class its own threshold."""
    check_share(min_score, max_false_alarms)
    if max_false_alarms is None:
        return min_score
    scores = read_unseen(open_small(model) if small else model).negative_scores
    if len(scores) < FEWEST_NEGATIVES:
        raise SpdlError(
            f"--max-false-alarms needs negatives that training held out, and {model.path} has too "
            f"few. Train anew with at least {NEGATIVES_NEEDED} images that show none of the "
            "classes, or use --min-score."
        )
    if max_false_alarms < (least := 1 / (len(scores) + 1)):
        logger.warning(
            f"The {len(scores)} held-out negatives can vouch for {least:.1%} of false alarms, and "
            "no less. Train with more negatives for a lower share."
        )
    return threshold_for_false_alarms(scores, max_false_alarms)
