"""The images that a set with negatives keeps from training, for its thresholds."""

from ..runs.unseen import read_unseen
from ..structures.unseen import FEWEST_NEGATIVES, choose_unseen
from .continuing import continued_model
from .prepare import Prepared


def unseen_images(prepared: Prepared) -> list[int]:
    """Their indices, which are the same in every phase. They are labelled like all others."""
    cfg, records = prepared.cfg, prepared.samples[: len(prepared.data.train.records)]
    if not cfg.SPDL.HOLD_OUT or sum(x.is_negative for x in records) < FEWEST_NEGATIVES:
        return []
    learnt = set()
    if cfg.SPDL.CONTINUE.RUN:
        origin = continued_model(cfg)
        spared = set(read_unseen(origin).names)
        learnt = {record.digest for record in origin.records() if record.name not in spared}
    unseen = choose_unseen(records, len(prepared.data.classes), learnt)
    return unseen if sum(records[x].is_negative for x in unseen) >= FEWEST_NEGATIVES else []
