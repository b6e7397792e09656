"""The tables of AP by class that the page shows of a model, with its gains on earlier ones."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..runs.folder import ModelFolder
from ..runs.run import Run
from .cross_validation import FEWEST_IMAGES

SURE = 0.9  # The share of resamples that must agree.
LEAST_CHANGE = 2  # Points of AP. Less is not worth a verdict, however steady it is.
_FEWEST_OBJECTS = 10  # With fewer, one box more or less moves a class's AP by over ten points.
_TOO_FEW = {"text": "too few boxes to tell", "tone": "unclear"}

Json = dict[str, Any]


class Evaluation(NamedTuple):
    """What `spdl eval` or `--val` measured on one set. `summaries` are by model number."""

    title: str
    summaries: dict[int, Json]


def _gain(points: float, is_sure: bool) -> Json:
    tone = "better" if points > 0 else "worse"
    is_clear = is_sure and abs(points) >= LEAST_CHANGE
    return {"text": f"{round(points):+}", "tone": tone if is_clear else "unclear"}


def _row(name: str, objects: int, scores: Sequence[float], sure: Sequence[bool] | None) -> Json:
    """`sure` says of each earlier model whether the gain on it is; None if too little is known."""
    earlier = list(enumerate(scores[:-1]))
    gains = [_gain(scores[-1] - score, sure[x]) if sure else _TOO_FEW for x, score in earlier]
    return {"name": name, "objects": objects, "scores": list(scores), "gains": gains}


def correction_table(comparison: Json, classes: Sequence[str]) -> Json:
    """A gain is coloured only if resampling the corrected images hardly ever turns it round."""
    models, objects = comparison["models"], comparison["objects"]

    def are_sure(chances: list[float]) -> list[bool]:
        return [max(chance, 1 - chance) >= SURE for chance in chances]

    overall = are_sure([x["chance_of_better"] for x in models])
    rows = [_row("All classes", sum(objects), [x["mAP"] for x in models], overall)]
    for row, label in enumerate(comparison["classes"]):
        if "class_images" not in comparison:  # Judged without resampling each class.
            sure, images = [False] * len(models), FEWEST_IMAGES
        else:
            sure = are_sure([x["class_chances"][row] for x in models])
            images = comparison["class_images"][row]
        is_enough = objects[row] >= _FEWEST_OBJECTS and images >= FEWEST_IMAGES
        scores = [x["AP"][row] for x in models]
        rows.append(_row(classes[label], objects[row], scores, sure if is_enough else None))
    title = "AP on the boxes that you drew or changed"
    return {"title": title, "columns": [x["number"] for x in models], "rows": rows}


def find_evaluation(run: Run, model: ModelFolder) -> Evaluation | None:
    """The model's best evaluation on true boxes, with the first and the last model's before it."""

    def on_boxes(folder: ModelFolder) -> dict[tuple[str, int], Json]:
        scored = [x for x in folder.evaluations() if x["summary"].get("AP")]
        unseen = [x for x in scored if not x["summary"]["training_images"]]
        return {(x["title"], x["summary"]["images"]): x["summary"] for x in unseen}

    if not (own := on_boxes(model)):
        return None
    key, earlier = next(iter(own)), [x for x in run.models() if x.number < model.number]
    others = {x.number: on_boxes(x).get(key) for x in earlier[:1] + earlier[1:][-1:]}
    return Evaluation(key[0], {x: y for x, y in others.items() if y} | {model.number: own[key]})


def evaluation_table(evaluation: Evaluation) -> Json:
    summaries = list(evaluation.summaries.values())
    last, sure = summaries[-1], [True] * len(summaries)

    def row(name: str, objects: int, scores: list[float]) -> Json:
        return _row(name, objects, scores, sure if objects >= _FEWEST_OBJECTS else None)

    rows = [row("All classes", last["objects"], [x["mAP"] for x in summaries])]
    rows += [
        row(name, last["classes"][name]["objects"], [x["AP"].get(name, 0) for x in summaries])
        for name in last["AP"]
    ]
    title = f"AP50 on {last['images']} other images ({evaluation.title})"
    return {"title": title, "columns": list(evaluation.summaries), "rows": rows}
