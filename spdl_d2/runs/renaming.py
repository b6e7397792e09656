"""Adding and renaming a run's classes."""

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


def _checked_name(name: str, said: Corrections, label: int) -> str:
    """Raises ValueError if class `label` cannot have that name."""
    name = tidy(name)
    if not 0 < len(name) <= _LONGEST_NAME:
        raise ValueError(f"a name has 1 to {_LONGEST_NAME} characters")
    if means_nothing(name):
        raise ValueError(f"in a file of tags, “{name}” means that there is no class")
    taken = {x: y for y, x in enumerate(said.classes)} | said.former_names
    for other, owner in taken.items():
        if owner != label and class_key(other) == class_key(name):
            raise ValueError(f"that is, or was, the name of “{said.classes[owner]}”")
    return name


def add_class(run: Run, name: str) -> None:
    """The next retraining learns it."""
    with changing_corrections(run.first) as said:
        said.classes.append(_checked_name(name, said, len(said.classes)))


def rename_class(run: Run, label: int, name: str) -> None:
    """All of the run's models use the new name at once."""
    with changing_corrections(run.first) as said:
        name = _checked_name(name, said, check_label(label, len(said.classes)))
        said.former_names[said.classes[label]] = label
        said.former_names.pop(name, None)
        said.classes[label] = name
    update_names(run)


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
