"""Leaving out of a score the images that the model was trained on."""

from collections.abc import Sequence

from ..readers.ground_truth import GroundTruth
from ..structures.records import ImageRecord


def were_trained_on(records: Sequence[ImageRecord], trained: Sequence[ImageRecord]) -> list[bool]:
    """By content, so a copy counts too. Runs that store no digests are matched by path."""
    known = {record.digest or record.file_name for record in trained}
    return [record.digest in known or record.file_name in known for record in records]


def images_to_score(
    records: Sequence[ImageRecord], truths: Sequence[GroundTruth], trained: Sequence[ImageRecord]
) -> list[int]:
    """The indices of the images that are not among `trained`.

    If those hold no object, the user means to score the training images, and all are kept.
    """
    unseen = [index for index, seen in enumerate(were_trained_on(records, trained)) if not seen]
    has_objects = any(not truths[index].difficult.all() for index in unseen)
    return unseen if has_objects else list(range(len(records)))
