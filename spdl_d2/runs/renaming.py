"""Adding, renaming and removing a run's classes."""

from collections.abc import Mapping
from typing import Any

from ..readers.names import class_key, means_nothing, tidy
from .correction_file import Corrections, changing_corrections, check_label, load_corrections
from .folder import ModelFolder
from .folder.names import EVALUATIONS, LABELS, RESULTS
from .run import Run

_LONGEST_NAME = 100
# The keys of results and evaluations under which figures stand by class name, or names are listed.
_BY_NAME = {"AP", "classes", "selected_classes", "classes_without_boxes"}


def _claim_name(run: Run, name: str, said: Corrections, label: int) -> str:
    """The name, tidied and free for class `label`. Raises ValueError if it cannot have it."""
    name = tidy(name)
    if not 0 < len(name) <= _LONGEST_NAME:
        raise ValueError(f"a name has 1 to {_LONGEST_NAME} characters")
    if means_nothing(name):
        raise ValueError(f"in a file of tags, “{name}” means that there is no class")
    for owner, other in enumerate(said.classes):
        if owner != label and class_key(other) == class_key(name):
            raise ValueError(f"there is a class “{other}” already")
    for former, owner in list(said.former_names.items()):
        if owner != label and class_key(former) == class_key(name):
            del said.former_names[former]
            for model in run.models():  # Their audits and configs keep the names of their time.
                said.reused_names.setdefault(model.number, {}).setdefault(former, owner)
    return name


def add_class(run: Run, name: str) -> None:
    """The next retraining learns it."""
    update_names(run)
    with changing_corrections(run.first) as said:
        said.classes.append(_claim_name(run, name, said, len(said.classes)))


def rename_class(run: Run, label: int, name: str) -> None:
    """All of the run's models use the new name at once."""
    update_names(run)
    with changing_corrections(run.first) as said:
        name = _claim_name(run, name, said, check_label(label, len(said.classes)))
        said.former_names[said.classes[label]] = label
        said.former_names.pop(name, None)
        said.classes[label] = name
    update_names(run)


def learnt_class_count(run: Run) -> int:
    """So many of the classes, from the first on, are outputs of one of the run's models."""
    return max(len(model.classes()) for model in run.models())


def remove_class(run: Run, name: str) -> None:
    """Remove a class that no model has learnt, with its boxes. Later classes move up by one."""
    with changing_corrections(run.first) as said:
        if name not in said.classes:
            raise ValueError(f"there is no class “{name}”")
        if (gone := said.classes.index(name)) < learnt_class_count(run):
            raise ValueError(f"a model has learnt “{name}”, so only a new run can be without it")

        def moved(label: Any) -> Any:
            return label - 1 if label is not None and label > gone else label

        def without(labels: dict[str, int]) -> dict[str, int]:
            return {key: moved(label) for key, label in labels.items() if label != gone}

        del said.classes[gone]
        said.former_names = without(said.former_names)
        said.reused_names = {number: without(x) for number, x in said.reused_names.items()}
        for entry in (*said.images.values(), *said.drafts.values()):
            kept = (x for x in entry["boxes"] if x["label"] != gone)
            entry["boxes"] = [x | {"label": moved(x["label"])} for x in kept]
        # Tags and extents are decided only for a model's classes, and so are the boxes judged.
        for own in said.verdicts.values():
            own[:] = [x._replace(to=moved(x.to)) for x in own if x.to != gone]


def _renamed(value: Any, names: Mapping[str, str], holds_names: bool = False) -> Any:
    if isinstance(value, list):
        return [_renamed(item, names, holds_names) for item in value]
    if isinstance(value, dict) and holds_names:
        return {names.get(key, key): item for key, item in value.items()}
    if isinstance(value, dict):
        return {key: _renamed(item, names, key in _BY_NAME) for key, item in value.items()}
    return names.get(value, value) if holds_names and isinstance(value, str) else value


def _rename_in(model: ModelFolder, classes: list[str], names: Mapping[str, str]) -> None:
    evaluations = [f"{EVALUATIONS}/{x.name}" for x in (model.path / EVALUATIONS).glob("[!.]*.json")]
    for file in filter(model.has, (RESULTS, *evaluations)):
        model.write(file, _renamed(model.read(file), names), indent=1)
    if model.has(LABELS):
        model.write_labels(model.records(), model.labels(), classes)
    model.write_classes(classes, model.thresholds())  # Last, so that a rename cut short goes on.


def update_names(run: Run) -> None:
    """Give today's names to each model that still has a former one."""
    said = load_corrections(run.first)
    names = {name: said.classes[label] for name, label in said.former_names.items()}
    for model in run.models():
        if (classes := [names.get(name, name) for name in model.classes()]) != model.classes():
            _rename_in(model, classes, names)
