"""Which of its images a detector never trains on, so that their scores are those of new ones."""

from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from .evidence import class_mask
from .records import ImageRecord

# Of each class, so that a rare one keeps all of its images. Negatives are more easily spared.
_TAGGED_SHARE, _MOST_TAGGED = 1 / 8, 60
_NEGATIVE_SHARE, _MOST_NEGATIVES = 1 / 3, 200
FEWEST_NEGATIVES = 5  # Fewer held-out ones say too little of a threshold.
NEGATIVES_NEEDED = round(FEWEST_NEGATIVES / _NEGATIVE_SHARE)


def choose_unseen(
    records: Sequence[ImageRecord], class_count: int, learnt: Collection[str] = ()
) -> list[int]:
    """The indices of the images to keep from training. A person's boxes are too dear for that.

    Args:
        learnt: the digests of the images that the detector knows already.
    """
    negative = np.array([record.is_negative for record in records])
    tagged = class_mask([record.tags for record in records], class_count)
    kinds = np.column_stack([tagged, tagged.any(axis=1), negative])
    most = [_MOST_TAGGED] * (class_count + 1) + [_MOST_NEGATIVES]
    shares = [_TAGGED_SHARE] * (class_count + 1) + [_NEGATIVE_SHARE]
    spare = np.minimum(kinds.sum(axis=0) * shares, most).round(6)
    alike, chosen = defaultdict(list), []
    for index, record in enumerate(records):
        alike[record.fold_key].append(index)
    for _, indices in sorted(alike.items()):  # Digests are as good as random, and do not change.
        needed, own = kinds[indices].sum(axis=0), (records[index] for index in indices)
        is_kept = any(x.verified is not None or x.verdicts or x.digest in learnt for x in own)
        if not is_kept and needed.any() and (needed <= spare).all():
            spare -= needed
            chosen += indices
    return sorted(chosen)
