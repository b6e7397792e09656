"""What the page says of each of a run's models."""

from typing import Any

from ..runs.folder import ModelFolder
from .cross_validation import FEWEST_IMAGES, FOLDS
from .workspace import Workspace

# The share of resamples that must agree.
_SURE, _LIKELY = 0.9, 0.75
_LEAST_CHANGE = 2  # Points of AP. Less is not worth a verdict, however steady it is.
# A model that loses more than this share of the accepted boxes, and this many, is not "better".
_LOST_SHARE, _LOST_BOXES = 0.1, 2
_TITLES = {
    "better": "Better than",
    "probably better": "Probably better than",
    "same": "No clear change from",
    "mixed": "Better and worse than",
    "probably worse": "Probably worse than",
    "worse": "Worse than",
}
_GO_BACK = "Check that every object in your images has a box, or make an earlier model current."
_ADVICE = {
    "same": "More corrections, of its commonest mistakes, should move it.",
    "mixed": "It does better on what you changed, but loses boxes that were right.",
    "probably worse": _GO_BACK,
    "worse": _GO_BACK,
}


def verdict(comparison: dict[str, Any], earlier: dict[str, Any]) -> str:
    """A key of `_TITLES`, for the last of the comparison's "models" against the `earlier` one."""
    chance = earlier["chance_of_better"]
    if abs(comparison["models"][-1]["mAP"] - earlier["mAP"]) < _LEAST_CHANGE:
        return "same"
    lost = earlier["accepted_found"] - comparison["models"][-1]["accepted_found"]
    if chance >= _LIKELY and lost > max(_LOST_SHARE * comparison["accepted"], _LOST_BOXES):
        return "mixed"
    word, agreeing = ("better", chance) if chance > 0.5 else ("worse", 1 - chance)
    return word if agreeing >= _SURE else f"probably {word}" if agreeing >= _LIKELY else "same"


def _against(comparison: dict[str, Any], earlier: dict[str, Any]) -> str:
    new = comparison["models"][-1]
    title = _TITLES[verdict(comparison, earlier)]
    return f"{title} model {earlier['number']}, from {earlier['mAP']:.0f} to {new['mAP']:.0f} AP"


def _comparison(workspace: Workspace, model: ModelFolder) -> dict[str, Any] | None:
    return (workspace.run.retraining_notes(model) or {}).get("comparison")


def headline(workspace: Workspace, model: ModelFolder) -> str:
    if not model.number:
        return "The first model"
    comparison = _comparison(workspace, model)
    if not (comparison and comparison["models"]):
        return "Not judged"
    return _against(comparison, comparison["models"][-2])


def _validation(workspace: Workspace, model: ModelFolder) -> str:
    """A sentence on the mAP that a run has if it was given `--val`."""
    first, own = (x.results()["stages"][-1].get("mAP") for x in (workspace.run.first, model))
    if own is None or not workspace.run.first.held_out():
        return ""
    against = f", and model 0 has {first:.1f}" if model.number and first is not None else ""
    return f"On the validation images it has {own:.1f} mAP{against}."


def _why_unjudged(workspace: Workspace, model: ModelFolder) -> str:
    if not model.number:
        return "It has learnt from no correction. Correct a few images, and retrain."
    if comparison := _comparison(workspace, model):
        return (
            f"It has learnt from all of your corrections. Judging it takes {FEWEST_IMAGES} images "
            "that are done and in which you drew or changed a box, and it had "
            f"{comparison['images']}."
        )
    notes = workspace.run.retraining_notes(model) or {}
    if scores := notes.get("scores"):  # Of a model that was judged on held-out corrections.
        return (
            f"On {len(notes['held_out'])} corrected images that it did not learn from, it had "
            f"{scores['new']['mAP']:.1f} mAP, against {scores['earlier']['mAP']:.1f} before."
        )
    return "Retrain judges it, as long as the corrections are still those that it learnt from."


def _summary(comparison: dict[str, Any]) -> list[str]:
    *_, earlier, new = models = comparison["models"]
    sentences = [
        f"It has learnt from all of your corrections, and was judged by {FOLDS}-fold "
        f"cross-validation on {comparison['images']} images.",
        f"It beats model {earlier['number']} in {earlier['chance_of_better']:.0%} of resamples.",
        f"{_against(comparison, models[0])}." if earlier["number"] else "",
        f"AP counts the {sum(comparison['objects'])} boxes that you drew or changed.",
    ]
    if accepted := comparison["accepted"]:
        sentences.append(
            f"It finds {new['accepted_found']} of the {accepted} that you accepted unchanged, "
            f"and model {earlier['number']} finds {earlier['accepted_found']}."
        )
    return [*sentences, _ADVICE.get(verdict(comparison, earlier), "")]


def _table(comparison: dict[str, Any], classes: list[str]) -> dict[str, Any]:
    models, objects = comparison["models"], comparison["objects"]
    rows = [
        {"name": classes[label], "objects": objects[row], "scores": [x["AP"][row] for x in models]}
        for row, label in enumerate(comparison["classes"])
    ]
    mean = {"name": "All classes", "objects": sum(objects), "scores": [x["mAP"] for x in models]}
    return {"columns": [x["number"] for x in models], "rows": [mean, *rows]}


def _examples(workspace: Workspace, comparison: dict[str, Any]) -> list[dict[str, Any]]:
    titles = ["Yours", *(f"Model {x['number']}" for x in comparison["models"][-2:])]
    examples = []
    for example in comparison["examples"]:
        pairs = zip(titles, [example["correction"], *example["boxes"]], strict=True)
        panels = [{"title": title, "boxes": boxes} for title, boxes in pairs]
        for index in workspace.places([example["name"]]):
            if not workspace.problem(index):
                examples.append(workspace.about(index) | {"panels": panels})
    return examples


def describe(workspace: Workspace, model: ModelFolder) -> dict[str, Any]:
    """How the model did, against the first and the one before."""
    comparison = _comparison(workspace, model)
    about = {"number": model.number, "title": headline(workspace, model)}
    if comparison and comparison["models"]:
        sentences = _summary(comparison)
        about |= {
            "verdict": verdict(comparison, comparison["models"][-2]),
            "table": _table(comparison, workspace.said().classes),
            "examples": _examples(workspace, comparison),
        }
    else:
        sentences = [_why_unjudged(workspace, model)]
        about |= {"verdict": "", "table": None, "examples": []}
    return about | {"summary": " ".join(filter(None, [*sentences, _validation(workspace, model)]))}


def list_models(workspace: Workspace) -> list[dict[str, Any]]:
    def about(model: ModelFolder) -> str:
        count = (workspace.run.retraining_notes(model) or {}).get("corrected")
        return "" if count is None else f"Learnt from {count} corrected image{'s' * (count != 1)}"

    return [
        {"number": x.number, "about": about(x), "title": headline(workspace, x)}
        for x in workspace.run.models()
    ]
