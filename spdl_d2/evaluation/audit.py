"""The audit of a run's tags: those that look wrong or missing, the most doubtful first."""

import numpy as np

from ..readers.formats.model_tags import MODEL_LABELLED
from ..runs.tag_audit import TagDoubt
from ..structures.evidence import TagEvidence, class_mask
from ..structures.records import TaggedSet

# The doubt from which a tag is listed. A set that shows a fault as a whole gets a longer list.
_WRONG_FROM, _WRONG_FROM_IF_COMMON = 0.45, 0.1
_MISSING_FROM, _MISSING_FROM_IF_COMMON = 0.45, 0.1
_DETECTOR_SHARE = 0.5  # In the score of a missing tag.
_MODEL_DOUBT_FROM = 0.25  # The chance, by the tagging model's own account, that it is wrong.


def audit_tags(images: TaggedSet, evidence: TagEvidence, peaks: np.ndarray) -> list[TagDoubt]:
    """Images of which nothing was said are not audited.

    Args:
        images: with the tags that they were given.
        peaks: (N, K), the final detector's top score for each class.
    """
    tagged = class_mask(images.tags, len(images.classes))
    said = ~class_mask([x.unknown for x in images.records], len(images.classes)).all(axis=1)
    # The detector has learnt the tags by heart, but what it finds in spite of them counts.
    missing = (1 - _DETECTOR_SHARE) * evidence.doubts + _DETECTOR_SHARE * peaks
    scores = np.where(tagged, evidence.doubts, missing) * (evidence.doubts > 0) * said[:, None]
    wrong_from = _WRONG_FROM_IF_COMMON if evidence.has_wrong_tags else _WRONG_FROM
    is_hasty = evidence.is_incomplete or evidence.has_wrong_tags
    missing_from = _MISSING_FROM_IF_COMMON if is_hasty else _MISSING_FROM
    is_listed = scores >= np.where(tagged, wrong_from, missing_from)
    by_model = np.zeros_like(tagged)
    for row, record in enumerate(images.records):
        for label, chance in record.model_labelled.items():
            doubt, by_model[row, label] = 1 - chance if tagged[row, label] else chance, True
            is_listed[row, label] |= doubt >= _MODEL_DOUBT_FROM
            scores[row, label] = 1 - (1 - scores[row, label]) * (1 - doubt)

    doubts = []
    for row, label in np.argwhere(is_listed):
        others = scores[row] * ~tagged[row]
        has_rival = tagged[row, label] and others.max() >= _MISSING_FROM
        doubts.append(
            TagDoubt(
                image=images.records[row].name,
                name=images.classes[label],
                problem="wrong" if tagged[row, label] else "missing",
                score=round(float(scores[row, label]), 3),
                suggestion=images.classes[others.argmax()] if has_rival else "",
                source=MODEL_LABELLED if by_model[row, label] else "",
            )
        )
    return sorted(doubts, key=lambda doubt: -doubt.score)
