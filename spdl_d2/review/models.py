"""What the page says of each of a run's models."""

from typing import Any

from ..runs.folder import ModelFolder
from .cross_validation import FEWEST_IMAGES, FOLDS
from .learning import unlearnt
from .scores import (
    LEAST_CHANGE,
    SURE,
    Evaluation,
    correction_table,
    evaluation_table,
    find_evaluation,
)
from .workspace import Workspace

# The share of resamples that must agree for "probably".
_LIKELY = 0.75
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
    if abs(comparison["models"][-1]["mAP"] - earlier["mAP"]) < LEAST_CHANGE:
        return "same"
    lost = earlier["accepted_found"] - comparison["models"][-1]["accepted_found"]
    if chance >= _LIKELY and lost > max(_LOST_SHARE * comparison["accepted"], _LOST_BOXES):
        return "mixed"
    word, agreeing = ("better", chance) if chance > 0.5 else ("worse", 1 - chance)
    return word if agreeing >= SURE else f"probably {word}" if agreeing >= _LIKELY else "same"


def _against(comparison: dict[str, Any], earlier: dict[str, Any]) -> str:
    new = comparison["models"][-1]
    title = _TITLES[verdict(comparison, earlier)]
    return f"{title} model {earlier['number']}, from {earlier['mAP']:.0f} to {new['mAP']:.0f} AP"


def _comparison(workspace: Workspace, model: ModelFolder) -> dict[str, Any] | None:
    return (workspace.run.retraining_notes(model) or {}).get("comparison")


def _measured(evaluation: Evaluation) -> str:
    *earlier, (_, own) = evaluation.summaries.items()
    against = f", against model {earlier[-1][0]}'s {earlier[-1][1]['mAP']:.1f}" if earlier else ""
    return f"{own['mAP']:.1f} mAP on other images{against}"


def headline(
    workspace: Workspace, model: ModelFolder, judging: int | None = None
) -> dict[str, str]:
    """Its "title", and the "verdict" that colours it. `judging` is the model that is being judged.

    True boxes on other images say more than a few corrections can, so they come first.
    """
    evaluation, comparison = find_evaluation(workspace.run, model), _comparison(workspace, model)
    if evaluation and len(evaluation.summaries) > 1:
        return {"title": _measured(evaluation), "verdict": ""}
    if comparison and comparison["models"]:
        earlier = comparison["models"][-2]
        return {"title": _against(comparison, earlier), "verdict": verdict(comparison, earlier)}
    if model.number == judging:
        return {"title": "Being judged", "verdict": ""}
    unjudged = "Not judged" if model.number else "The first model"
    return {"title": _measured(evaluation) if evaluation else unjudged, "verdict": ""}


def _what_it_has_learnt(model: ModelFolder) -> str:
    if changes := unlearnt(model):
        return f"Since it was trained, you have changed {changes}."
    if model.number:
        return "It has learnt from all of your corrections."
    return "Correct a few images, and retrain."


def _why_unjudged(workspace: Workspace, model: ModelFolder, judging: int | None) -> str:
    if not model.number:
        return ""
    if model.number == judging:
        return "You can use it while it is being judged."
    if comparison := _comparison(workspace, model):
        return (
            f"Judging it by your corrections takes {FEWEST_IMAGES} images that are done and in "
            f"which you drew or changed a box, and it had {comparison['images']}."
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
        f"It was judged by {FOLDS}-fold cross-validation on {comparison['images']} images.",
        f"It beats model {earlier['number']} in {earlier['chance_of_better']:.0%} of resamples.",
        f"{_against(comparison, models[0])}." if earlier["number"] else "",
        f"AP counts the {sum(comparison['objects'])} boxes that you drew or changed.",
    ]
    if accepted := comparison["accepted"]:
        sentences.append(
            f"It finds {new['accepted_found']} of the {accepted} that you accepted unchanged, "
            f"and model {earlier['number']} finds {earlier['accepted_found']}."
        )
    if 1 in comparison.get("class_images", ()):
        sentences.append(
            "A class with one boxed image is judged by a trial that had none, so what it has "
            "gained does not show here."
        )
    return [*sentences, _ADVICE.get(verdict(comparison, earlier), "")]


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


def describe(
    workspace: Workspace, model: ModelFolder, judging: int | None = None
) -> dict[str, Any]:
    """How the model did, against the first and the one before."""
    run, comparison = workspace.run, _comparison(workspace, model)
    evaluation, sentences, examples = find_evaluation(run, model), [_what_it_has_learnt(model)], []
    tables = [evaluation_table(evaluation)] if evaluation else []
    if comparison and comparison["models"]:
        sentences += _summary(comparison)
        tables.append(correction_table(comparison, workspace.said().classes))
        examples = _examples(workspace, comparison)
    else:
        sentences.append(_why_unjudged(workspace, model, judging))
    if not evaluation and (first := find_evaluation(run, run.first)):
        sentences.append(f"Model 0 has {_measured(first)}; spdl eval on them scores this one.")
    summary = " ".join(filter(None, sentences))
    about = {"number": model.number, "summary": summary, "tables": tables, "examples": examples}
    return about | headline(workspace, model, judging)


def list_models(workspace: Workspace, judging: int | None = None) -> list[dict[str, Any]]:
    def about(model: ModelFolder) -> str:
        count = (workspace.run.retraining_notes(model) or {}).get("corrected")
        return "" if count is None else f"Learnt from {count} corrected image{'s' * (count != 1)}"

    return [
        {"number": x.number, "about": about(x)} | headline(workspace, x, judging)
        for x in workspace.run.models()
    ]
