"""What held-out evidence says of a set's tags, and what training believes because of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from .records import ImageRecord


def class_mask(by_image: Sequence[Sequence[int]], num_classes: int) -> np.ndarray:
    """(N, K) bool, from each image's class indices."""
    mask = np.zeros((len(by_image), num_classes), bool)
    for row, labels in zip(mask, by_image, strict=True):
        row[list(labels)] = True
    return mask


@dataclass(frozen=True)
class TagEvidence:
    """For N images and K classes. No figure comes from a classifier that trained on its image.

    Attributes:
        chances: (N, K), how likely it is that an image like this one is tagged with the class.
        doubts: (N, K) from 0 to 1. Of a tag, how wrong it looks; else how plainly it is missing.
            It is 0 where a person has settled the matter, or too little is known of the class.
        present, unknown: (N, K) bool, what training believes. The rest counts as absent.
        has_wrong_tags, is_incomplete: whether the set as a whole shows wrong and missing tags.
    """

    chances: np.ndarray
    doubts: np.ndarray
    present: np.ndarray
    unknown: np.ndarray
    has_wrong_tags: bool = False
    is_incomplete: bool = False

    def left_out(self, records: Sequence[ImageRecord]) -> int:
        """How many tags are not believed. A group's tag counts once, if no frame keeps it."""
        count, of_groups, kept = 0, set(), set()
        for record, present in zip(records, self.present, strict=True):
            latent = record.latent_tags
            count += sum(not present[tag] for tag in record.tags if tag not in latent)
            of_groups |= {(record.group, tag) for tag in latent}
            kept |= {(record.group, tag) for tag in record.tags if present[tag]}
        return count + len(of_groups - kept)

    def believed(self, records: Sequence[ImageRecord]) -> list[ImageRecord]:
        """The records, with the tags and the unknown classes that training believes."""
        return [
            replace(
                record,
                tags=np.flatnonzero(present).tolist(),
                unknown=tuple(np.flatnonzero(unknown).tolist()),
            )
            if record.verified is None
            else record  # A class that it has no box of must not become one of its tags.
            for record, present, unknown in zip(records, self.present, self.unknown, strict=True)
        ]
