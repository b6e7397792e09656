"""Cells that say whether a class is there: yes and no, counts, and degrees of certainty."""

import math
from collections import Counter
from functools import lru_cache

from ..names import quoted

UNSURE = -1.0
_WORDS = {
    **dict.fromkeys(["true", "t", "yes", "y", "x", "✓", "✔", "present"], 1.0),
    **dict.fromkeys(["wahr", "vrai", "verdadero", "ja", "oui", "sí", "si"], 1.0),
    **dict.fromkeys(["", "false", "f", "no", "n", "-", "–", "—", "absent", "none"], 0.0),
    **dict.fromkeys(["falsch", "faux", "falso", "nein", "non"], 0.0),
    **dict.fromkeys(["?", "na", "n/a", "#n/a", "nan", "null", "unknown", "unsure"], UNSURE),
}
_LIKELY = 0.5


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
    """Reads cells, and keeps count of the uncertain ones.

    Args:
        uncertain: "yes", "no" or "skip". By default a probability counts from 0.5 up.
        minus_one_is_no: the table writes 1 and -1 for yes and no.
    """

    def __init__(self, uncertain: str | None, minus_one_is_no: bool) -> None:
        self._uncertain, self._minus_one_is_no = uncertain, minus_one_is_no
        self._seen: dict[bool | None, Counter[str]] = {x: Counter() for x in (True, False, None)}

    def read(self, cell: str) -> bool | None:
        """None if the image is to be skipped. Raises ValueError for a cell that says neither."""
        if (value := amount(cell)) is None:
            raise ValueError(cell)
        if value == 0 or value >= 1:
            return value >= 1
        if value == UNSURE and self._minus_one_is_no and "1" in cell:
            answer: bool | None = False
        elif self._uncertain is None:
            answer = value >= _LIKELY
        else:
            answer = {"yes": True, "no": False, "skip": None}[self._uncertain]
        self._seen[answer][cell] += 1
        return answer

    def notes(self) -> list[str]:
        outcomes = {True: "count as present", False: "count as absent", None: "skip their image"}
        parts = [
            f"{seen.total()} ({quoted(seen, 4)}) {outcomes[answer]}"
            for answer, seen in self._seen.items()
            if seen
        ]
        advice = (
            "" if self._uncertain else " To decide otherwise, pass --uncertain yes, no or skip."
        )
        return [f"Uncertain values: {'; '.join(parts)}.{advice}"] if parts else []
