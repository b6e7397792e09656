"""Cells that say whether a class is there: yes and no, counts, and degrees of certainty."""

import math
from collections import Counter
from functools import lru_cache

from ..names import WORDS_FOR_UNKNOWN, quoted
from .options import TagOptions

UNSURE = -1.0
FAINTEST = 0.05  # The least confidence at which a detector may have seen something.
_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y", "x", "✓", "✔", "present"], 1.0),
    **dict.fromkeys(["wahr", "vrai", "verdadero", "ja", "oui", "sí", "si"], 1.0),
    **dict.fromkeys(["", "false", "f", "no", "n", "-", "–", "—", "absent", "none"], 0.0),
    **dict.fromkeys(["falsch", "faux", "falso", "nein", "non"], 0.0),
    **dict.fromkeys([*WORDS_FOR_UNKNOWN, "n/a", "n.a.", "nan", "null", "maybe"], UNSURE),
}
_LIKELY = 2 / 3  # Twice as likely as not.


@lru_cache(4096)
def amount(cell: str) -> float | None:
    """A count, a probability or `UNSURE`. Yes is 1 and no is 0. None for anything else."""
    text = cell.strip().casefold().replace("−", "-")
    if text in _WORDS:
        return _WORDS[text]
    try:
        number = float(text.removesuffix("%").replace(",", ".")) / (100 if "%" in text else 1)
    except ValueError:
        return None
    return number if math.isfinite(number) and (number >= 0 or number == UNSURE) else None


class PresenceReader:
    """Reads cells as present (True), absent (False) or uncertain (None).

    Args:
        options: with `uncertain`, every probability is uncertain.
        minus_one_is_no: the table writes 1 and -1 for yes and no.
        of_detections: the cells are confidences, and a weak one does not show an absence.
    """

    def __init__(self, options: TagOptions, minus_one_is_no: bool, of_detections: bool) -> None:
        self._unlikely = FAINTEST if of_detections else 1 - _LIKELY
        self._options, self._minus_one_is_no = options, minus_one_is_no
        self._decided: dict[bool, Counter[str]] = {True: Counter(), False: Counter()}

    def read(self, cell: str) -> bool | None:
        """Raises ValueError for a cell that says none of the three."""
        if (value := amount(cell)) is None:
            raise ValueError(cell)
        if value == 0 or value >= 1:
            return value >= 1
        if value == UNSURE:
            is_decided = self._minus_one_is_no and "1" in cell
        else:
            is_decided = not self._options.uncertain and not self._unlikely < value < _LIKELY
        if not is_decided:
            return None
        self._decided[value >= _LIKELY][cell] += 1
        return value >= _LIKELY

    def is_silent(self, cell: str) -> bool:
        """Whether the cell says as little as a missing tag does."""
        return not cell and self._options.incomplete

    def notes(self) -> list[str]:
        parts = [
            f"{seen.total()} ({quoted(seen, 4)}) count as {'present' if answer else 'absent'}"
            for answer, seen in self._decided.items()
            if seen
        ]
        return [f"Values other than yes and no: {'; '.join(parts)}."] if parts else []
