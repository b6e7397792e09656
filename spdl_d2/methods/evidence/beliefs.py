"""Which tags to believe, and what to make of the classes that an image is not tagged with.

Tags that are right and complete are left nearly as they are. Only a set that shows wrong tags as a
whole has any left out, and only one that shows missing tags has its gaps filled. docs/tags.md gives
the reasons. The limits were chosen on training and validation images of three sets.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ...structures.evidence import TagEvidence, class_mask
from ...structures.records import ImageRecord, group_numbers
from .chances import ChanceModel, describe
from .frames import choose_frames
from .probes import SegmentProbe, whole_image_scores
from .segments import Segments, whiten

_FEWEST_TO_GUESS = 2  # Images with a class and without, below which it stays unknown.
_FEWEST_TO_DOUBT = 5  # Tags of a class, below which nothing that was said of it is overruled.
_FEWEST_IMAGES = 30  # With fewer, no tag is overruled.
_LEAST_SKILL = 0.45  # The median chance of the believable tags, below which none is overruled.
_LEAST_SEGMENT_SHARE = 0.5  # Of the model's weights. With less, likeness says too little.

_WRONG_SHARE = 0.01  # Of all tags, from which the set counts as having wrong ones.
_UNBELIEVABLE = 0.5  # A tag's chance, as a share of its class's rate of tags.
# A set is incomplete if so many of the typical objects lack their tag. Less is enough with one or
# both of two other signs of hasty tagging: one tag an image, and wrong tags.
_MISSING_SHARES = (0.25, 0.09, 0.05)
_ONE_TAG = 1.1  # In the mean.

# For a class without a tag. Its likeness is 0 in the median image, and 1 in a typical tagged one.
_PLAIN_CHANCE, _PRESENT_CHANCE, _POSSIBLE_CHANCE = 0.9, 0.6, 0.05
_CLEAR_LIKENESS, _POSSIBLE_LIKENESS = 0.7, 0.3
_LEAST_TYPICAL = 0.7  # Of all tags' median score. A class that scores less was not learnt well.


@dataclass(frozen=True)
class _Judgement:
    """What the probes make of the tags. The arrays are (N, K).

    Attributes:
        chances, wrongness: of a tag, and how wrong it would look, from 0 to 1.
        wrong: the tags that cannot be believed.
        others, likeness: the chance and the likeness of a class, in what the other tags leave over.
        is_glimpsed: some segment is a little like the class, even if likeness counts for nothing.
        is_skilled: whether they predict the tags well enough to overrule any.
    """

    chances: np.ndarray
    wrongness: np.ndarray
    wrong: np.ndarray
    others: np.ndarray
    likeness: np.ndarray
    is_glimpsed: np.ndarray
    is_skilled: bool


def _medians(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """(K,): each column's median over the rows in `mask`, and 0 where there are none."""
    return np.ma.median(np.ma.masked_array(values, ~mask), axis=0).filled(0)


def _likeness(scores: np.ndarray, believed: np.ndarray) -> np.ndarray:
    usual = _medians(scores, ~believed)
    typical = _medians(scores, believed).clip(min=_LEAST_TYPICAL * np.median(scores[believed]))
    is_learnt = (typical > usual) & (believed.sum(axis=0) >= _FEWEST_TO_GUESS)
    return (scores - usual) / np.where(is_learnt, typical - usual, np.inf)


def _judge(
    segments: Segments,
    tagged: np.ndarray,
    teaches: np.ndarray,
    questioned: np.ndarray,
    groups: torch.Tensor,
) -> _Judgement:
    """`teaches` is (N,), whether anything is known of an image. The `segments` are whitened."""
    tags = torch.from_numpy(tagged)
    rates = (tagged.sum(axis=0) + 0.5) / (teaches.sum() + 1)
    whole = whole_image_scores(segments, tags, torch.from_numpy(teaches), groups).numpy()
    probe = SegmentProbe.fit(segments, tags, groups)
    inputs = describe(probe.scores().numpy(), whole, rates)
    model = ChanceModel.fit(np.concatenate(inputs[teaches]), tagged[teaches].ravel())
    chances = model.chances(inputs)

    wrongness = 1 / (1 + chances / (_UNBELIEVABLE * rates))
    wrong = tagged & questioned & (wrongness > 0.5) & (chances < _medians(chances, tagged))
    wrong &= model.wrong_share(inputs[tagged & questioned]) >= _WRONG_SHARE
    # Wrong tags have low chances however skilled the probes are, so they do not count against them.
    is_skilled = bool(np.median(chances[tagged & ~wrong]) >= _LEAST_SKILL)
    wrong &= is_skilled

    unclaimed = probe.scores(torch.from_numpy(tagged & ~wrong)).numpy()
    likeness = _likeness(unclaimed, tagged & ~wrong)
    is_glimpsed = likeness >= _POSSIBLE_LIKENESS
    likeness *= model.segment_share >= _LEAST_SEGMENT_SHARE
    others = model.chances(describe(unclaimed, whole, rates))
    return _Judgement(chances, wrongness, wrong, others, likeness, is_glimpsed, is_skilled)


def _is_incomplete(judged: _Judgement, tagged: np.ndarray, questioned: np.ndarray) -> bool:
    # Only images whose own tag is plainly right count. In others, its object may set a probe off.
    is_clear = (tagged & ((judged.chances > 0.5) | (judged.likeness >= _CLEAR_LIKENESS))).any(
        axis=1, keepdims=True
    )
    # A probe that does not predict its own class's tags finds lookalikes and backdrops instead.
    is_learnt = _medians(judged.chances, tagged & ~judged.wrong) >= _LEAST_SKILL
    typical = tagged[(judged.likeness >= 1) & is_clear & is_learnt & questioned]
    has_one_tag = tagged.sum() <= _ONE_TAG * tagged.any(axis=1).sum()
    signs = int(has_one_tag) + int(judged.wrong.any())
    return bool(len(typical) and 1 - typical.mean() >= _MISSING_SHARES[signs])


def weigh_tags(
    segments: Segments,
    records: Sequence[ImageRecord],
    settled: np.ndarray,
    *,
    overrule: bool,
    add_tags: bool,
) -> TagEvidence:
    """
    Args:
        segments: from `pool_segments`.
        records: the N images, with the tags that they were given. One at least has a tag.
        settled: (N, K), where a person has looked, so that nothing is doubted.
        overrule: whether training may disbelieve a tag, or the lack of one.
        add_tags: whether a class that is plainly there becomes a tag. If not, it is unknown.
    """
    segments, groups = whiten(segments), group_numbers(records)
    records, is_optional = choose_frames(segments, records, settled.shape[1])
    tagged = class_mask([x.tags for x in records], settled.shape[1])
    unknown = class_mask([x.unknown for x in records], settled.shape[1])
    # A group's frames say much the same, so they count once.
    teaches, counts = ~unknown.all(axis=1), np.array([len(set(groups[x])) for x in tagged.T])
    known = len(set(groups[teaches]))
    questioned = ~settled & ~unknown & (counts >= _FEWEST_TO_DOUBT)
    questioned &= known >= _FEWEST_IMAGES
    judged = _judge(segments, tagged, teaches, questioned, torch.from_numpy(groups))
    is_incomplete = judged.is_skilled and _is_incomplete(judged, tagged, questioned)

    # The open questions are those that the evidence may decide.
    is_open = unknown & (np.minimum(counts, known - counts) >= _FEWEST_TO_GUESS)
    present, undecided = tagged.copy(), unknown & ~is_open
    is_typical = (judged.likeness >= 1) & (tagged & ~judged.wrong).any(axis=1, keepdims=True)
    if overrule:
        present &= ~judged.wrong
        is_open |= questioned & ~tagged & (judged.wrong.any(axis=1, keepdims=True) | is_incomplete)
        undecided |= judged.wrong | (questioned & is_typical & (judged.others >= _PLAIN_CHANCE))
    is_possible = judged.others >= _POSSIBLE_CHANCE
    if add_tags:
        # Chances alone would pick the nearest class for an image that shows none.
        is_likely = (judged.others >= _PRESENT_CHANCE) & judged.is_glimpsed
        present |= is_open & (is_likely | (is_typical & is_possible))
    undecided |= is_open & (is_possible | (judged.likeness >= _POSSIBLE_LIKENESS))
    # That the probes find nothing in an image does not make it a negative.
    undecided |= unknown & ~present.any(axis=1, keepdims=True)

    missingness = (judged.others + (judged.likeness / 2).clip(0, 1)) / 2
    doubts = np.where(tagged, judged.wrongness, missingness) * ~settled * counts / (counts + 1)
    return TagEvidence(
        chances=judged.chances.astype(np.float32),
        doubts=(doubts * ~is_optional).astype(np.float32),
        present=present,
        unknown=undecided & ~present,
        has_wrong_tags=bool(judged.wrong.any()),
        is_incomplete=is_incomplete,
    )
