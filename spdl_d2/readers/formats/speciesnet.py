"""SpeciesNet's predictions: for each image, "id;class;order;family;genus;species;common name"."""

from pathlib import Path
from typing import Any

from .documents import expecting
from .labels import EVERY_CLASS, Label, Labels

_SURE = 0.5  # The least score at which a prediction counts.


def is_speciesnet(content: dict[str, Any]) -> bool:
    entries = content.get("predictions")
    return isinstance(entries, list) and any(
        isinstance(x, dict) and "filepath" in x for x in entries
    )


def read_speciesnet(path: Path, content: dict[str, Any]) -> Labels:
    """Where it is unsure, it names a higher taxon, which leaves the species under that unknown."""
    labels = Labels(path, "SpeciesNet")
    with expecting(path, "SpeciesNet file", "It needs the 'prediction' of the whole ensemble."):
        answers = {}
        for entry in content["predictions"]:
            if entry.get("failures"):
                labels.skipped.append(
                    {"file": entry["filepath"], "reason": "SpeciesNet failed on it"}
                )
                continue
            _, *ranks, name = entry["prediction"].split(";")
            is_sure = float(entry.get("prediction_score", 1)) >= _SURE and name != "animal"
            answers[str(entry["filepath"])] = tuple(filter(None, ranks)), name, is_sure
    higher = {taxon[:depth] for taxon, _, _ in answers.values() for depth in range(1, len(taxon))}
    for file, (taxon, name, is_sure) in answers.items():
        is_known = is_sure and taxon not in higher
        labels.add(file, [Label(name) if is_known else Label(EVERY_CLASS, present=None)])
    labels.predicted = set(labels.images)
    labels.notes.append(f"These are a model's predictions. Those from {_SURE:g} up count.")
    return labels
