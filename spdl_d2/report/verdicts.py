"""A verdict on each class, and warnings that say what to do."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..evaluation.signs import FILLING_SHARE, ImageSigns

CAUSE_WORDS = {
    "wrong_class": "on an object of another class",
    "duplicate": "a second box on one object",
    "several_objects": "one box around several objects",
    "badly_placed": "too large, too small or misplaced",
    "background": "on background",
}
# The lowest AP at IoU 0.5 for each word. They are a convention, which docs/report.md states.
_GRADES = ((70, "Good", "good"), (40, "Fair", "fair"), (0, "Poor", "poor"))
_STEADY = 0.6  # See `TagSigns.steadiness`.
_FEW_OBJECTS = 10
_FEW_IMAGES = 20
_NEARLY_ALL = 0.9
_NAMED = 8  # Classes in one warning.


@dataclass(frozen=True)
class _Symptom:
    share: float  # Of a class's model-labelled images, from which it is told.
    finding: str
    title: str
    advice: str


# Each share lies between those of classes that are labelled well and badly, on the training
# images of VOC 2007, Aquarium and NEU-DET.
_SYMPTOMS = {
    "fills": _Symptom(
        0.4,
        "its box fills most of the image",
        "Boxes fill most of the image",
        "Unless the objects really are that large, the model has learnt what such images look "
        "like, and not where the object is. Tags cannot mend that: box about five images of each "
        "class with `spdl review`, and retrain.",
    ),
    "crowd": _Symptom(
        0.2,
        "one box seems to hold several objects",
        "One box for a crowd",
        "Objects that touch or overlap seem to share a box, so they will be undercounted. In "
        "`spdl review`, give every object in a few crowded images a box of its own, and retrain.",
    ),
    "unsteady": _Symptom(
        0.4,
        "the model is unsure where its box goes",
        "Unsure where the boxes go",
        "The model's ways of boxing one image disagree, as they do on small, thin or hidden "
        "objects, and then its boxes are often wrong. Box a few images with `spdl review`.",
    ),
    "faint": _Symptom(
        0.3,
        "the detector does not find it",
        "Tagged, but often not found",
        "Look for wrong tags under “Tags that look wrong”. If they are right, the objects may be "
        "too small or too varied: add images, or box a few with `spdl review`.",
    ),
}


@dataclass(frozen=True)
class Verdict:
    """`tone` is "good", "fair", "poor" or "unknown". `symptoms` are keys of `_SYMPTOMS`."""

    label: int
    name: str
    images: int
    word: str
    tone: str
    ap: float | None
    findings: list[str]
    symptoms: list[str]


@dataclass(frozen=True)
class Advice:
    """`text` may mark commands with backticks. `classes` are the names that it concerns."""

    title: str
    text: str
    classes: Sequence[str] = ()
    more_classes: int = 0


def _symptom_shares(
    signs: Sequence[ImageSigns], thresholds: Sequence[float]
) -> list[dict[str, float]]:
    """For each class, the share of its model-labelled images that show each symptom."""
    shown: list[list[dict[str, bool]]] = [[] for _ in thresholds]
    for tag in (tag for image in signs if image.record.verified is None for tag in image.tags):
        shown[tag.label].append(
            {
                "fills": tag.fill > FILLING_SHARE,
                "crowd": tag.crowd >= 2 and tag.steadiness < _STEADY,  # Else they are its parts.
                "unsteady": tag.steadiness < _STEADY,
                "faint": tag.score < thresholds[tag.label],
            }
        )
    return [
        {key: sum(x[key] for x in images) / max(len(images), 1) for key in _SYMPTOMS}
        for images in shown
    ]


def _measured_findings(scores: Mapping[str, Any]) -> Iterator[str]:
    alarms, causes = scores["false_alarms"], scores["false_alarm_causes"]
    plural = "" if alarms == 1 else "s"
    yield f"Finds {scores['hits']} of {scores['objects']}, with {alarms} false alarm{plural}."
    commonest = max(causes, key=causes.get)
    if alarms >= 3 and causes[commonest] > alarms / 2:
        yield f"Most of those are {CAUSE_WORDS[commonest]}."
    if scores["objects"] < _FEW_OBJECTS:
        yield "That is too few true boxes to be sure."


def judge_classes(
    classes: Sequence[str],
    thresholds: Sequence[float],
    signs: Sequence[ImageSigns],
    aps: Mapping[str, float],
    details: Mapping[str, Mapping[str, Any]],
) -> list[Verdict]:
    """The verdicts, worst first. Without true boxes, none is better than "No warning signs".

    Args:
        classes: the class names.
        thresholds: their default score thresholds.
        signs: of every training image.
        aps: AP at IoU 0.5 by class name, where it was measured.
        details: an evaluation's counts by class name, if there is one.
    """
    verdicts = []
    for label, shares in enumerate(_symptom_shares(signs, thresholds)):
        name, ap = classes[label], aps.get(classes[label])
        images = sum(label in image.record.tags for image in signs)
        symptoms = [key for key, share in shares.items() if share >= _SYMPTOMS[key].share]
        if "unsteady" in symptoms and len(symptoms) > 1:  # The others say more.
            symptoms.remove("unsteady")
        if ap is not None:
            word, tone = next(grade[1:] for grade in _GRADES if ap >= grade[0])
        elif symptoms:
            word, tone = "Check the boxes", "fair"
        else:
            word, tone = "No warning signs", "unknown"
        if tone == "good":  # A measurement outranks a sign.
            symptoms = []
        findings = list(_measured_findings(details[name])) if ap is not None and details else []
        findings += [f"In {shares[x]:.0%} of its images, {_SYMPTOMS[x].finding}." for x in symptoms]
        if not images:
            word, tone = "No images", "poor"
            findings.append("No training image is tagged with it.")
        elif images < _FEW_IMAGES and tone != "good":
            findings.append(f"It has few training images; {_FEW_IMAGES} or more work better.")
        if ap is None and aps:
            findings.append("There were no true boxes of it to measure on.")
        verdicts.append(Verdict(label, name, images, word, tone, ap, findings, symptoms))
    order = ("poor", "fair", "unknown", "good")
    return sorted(verdicts, key=lambda x: (order.index(x.tone), x.ap or 0, x.label))


def _about(names: Sequence[str], title: str, text: str) -> Iterator[Advice]:
    if names:
        yield Advice(title, text, names[:_NAMED], max(len(names) - _NAMED, 0))


def find_advice(verdicts: Sequence[Verdict], signs: Sequence[ImageSigns]) -> Iterator[Advice]:
    """The warnings, the most telling first."""
    for key, symptom in _SYMPTOMS.items():
        names = [verdict.name for verdict in verdicts if key in verdict.symptoms]
        yield from _about(names, symptom.title, symptom.advice)
    yield from _about(
        [x.name for x in verdicts if x.tone == "poor" and x.images and not x.symptoms],
        "Low accuracy",
        "A few boxes help most: box about five images of each with `spdl review`, and retrain.",
    )
    yield from _about(
        [x.name for x in verdicts if x.images >= _NEARLY_ALL * len(signs) and x.tone != "good"],
        "On nearly every image",
        "Tags cannot tell such a class from the background. Add similar images without it, or "
        "box a few images with `spdl review`.",
    )
    if all(image.record.tags for image in signs):
        yield Advice(
            "No negatives",
            "Every training image has a tag, so the detector has never seen one with nothing to "
            "find, and may raise false alarms on those. If it will meet any, add some with no tags "
            "and train again.",
        )
