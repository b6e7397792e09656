"""A verdict on each class, and warnings that say what to do."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from ..evaluation.signs import FILLING_SHARE, ImageSigns, TagSigns

CAUSE_WORDS = {
    "wrong_class": "on an object of another class",
    "duplicate": "a second box on one object",
    "several_objects": "one box around several objects",
    "badly_placed": "too large, too small or misplaced",
    "background": "on background",
}
# The lowest AP or F1 at IoU 0.5 for each word. It is a convention, which docs/report.md states.
_GRADES = ((70, "Good", "good"), (40, "Fair", "fair"), (0, "Poor", "poor"))
_TONES = ("poor", "fair", "unknown", "good")  # The weakest first.
_STEADY = 0.6  # See `TagSigns.steadiness`.
_CONFIDENT = 0.65  # A tag's top score. Training has seen the image, so a good class scores more.
# Seed boxes often disagree in good classes too. With this mean score, more images must show it.
_STRONG_CLASS = 0.7
_SHARES_IF_STRONG = {"crowd": 0.5, "unsteady": 0.65}
_FEW_OBJECTS = 10
_FEWEST_CORRECTED = 5  # Objects of a class in corrected images, from which they give a verdict.
_FEW_IMAGES = 20
_NEARLY_ALL = 0.9
_NAMED = 8  # Classes in one warning.
_UNMEASURED = (
    "It shows no warning sign, but a verdict takes true boxes: those of `spdl eval`, or "
    f"{_FEWEST_CORRECTED} in corrected images that the model has not learnt from."
)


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
        "like, and not where the object is. Tags cannot mend that.",
    ),
    "crowd": _Symptom(
        0.2,
        "one box seems to hold several objects",
        "One box for a crowd",
        "Objects that touch or overlap seem to share a box, so they will be undercounted. They "
        "need crowded images in which every object has a box of its own.",
    ),
    "unsteady": _Symptom(
        0.4,
        "the model is unsure where its box goes",
        "Unsure where the boxes go",
        "The model's ways of boxing one image disagree, as they do on small, thin or hidden "
        "objects, and then its boxes are often wrong.",
    ),
    "faint": _Symptom(
        0.45,
        "the detector finds it only faintly",
        "Tagged, but faintly found",
        "Look for wrong tags under “Tags that look wrong or missing”. If they are right, the "
        "objects may be too small or too varied, and more images help.",
    ),
}


@dataclass(frozen=True)
class Verdict:
    """
    Attributes:
        images, boxed: how many training images show the class, and how many of those were boxed.
        tone: one of `_TONES`.
        symptoms: keys of `_SYMPTOMS`.
    """

    label: int
    name: str
    images: int
    boxed: int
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


def _model_labelled(signs: Sequence[ImageSigns], class_count: int) -> list[list[TagSigns]]:
    """By class, the signs of its tags in the images that nobody boxed."""
    by_class: list[list[TagSigns]] = [[] for _ in range(class_count)]
    for tag in (tag for image in signs if image.record.verified is None for tag in image.tags):
        if tag.boxes:  # A tag that was not believed has none.
            by_class[tag.label].append(tag)
    return by_class


def _symptoms(tags: Sequence[TagSigns]) -> dict[str, float]:
    """The symptoms that a class shows, each with the share of its images that do."""
    shown = {
        "fills": [x.fill > FILLING_SHARE for x in tags],
        "crowd": [x.crowd >= 2 and x.steadiness < _STEADY for x in tags],  # Else they are parts.
        "unsteady": [x.steadiness < _STEADY for x in tags],
        "faint": [x.score < _CONFIDENT for x in tags],
    }
    shares = {key: sum(values) / max(len(tags), 1) for key, values in shown.items()}
    told = {key: share for key, share in shares.items() if share >= _SYMPTOMS[key].share}
    if tags and fmean(x.score for x in tags) >= _STRONG_CLASS:
        told = {key: x for key, x in told.items() if x >= _SHARES_IF_STRONG.get(key, 0)}
    if len(told) > 1:  # The others say more.
        told.pop("unsteady", None)
    return told


def _measured_findings(scores: Mapping[str, Any]) -> Iterator[str]:
    alarms, causes = scores["false_alarms"], scores["false_alarm_causes"]
    plural = "" if alarms == 1 else "s"
    yield f"Finds {scores['hits']} of {scores['objects']}, with {alarms} false alarm{plural}."
    commonest = max(causes, key=causes.get)
    if alarms >= 3 and causes[commonest] > alarms / 2:
        yield f"Most of those are {CAUSE_WORDS[commonest]}."
    if scores["objects"] < _FEW_OBJECTS:
        yield "That is too few true boxes to be sure."


def _grade(figure: float) -> tuple[str, str]:
    return next(grade[1:] for grade in _GRADES if figure >= grade[0])


def judge_classes(
    classes: Sequence[str],
    signs: Sequence[ImageSigns],
    aps: Mapping[str, float],
    details: Mapping[str, Mapping[str, Any]],
    corrected: Sequence[Mapping[str, Any]],
) -> list[Verdict]:
    """The verdicts, weakest first. Without a person's boxes, none is better than "Not known".

    Args:
        classes: the class names.
        signs: of every training image.
        aps: AP at IoU 0.5 by class name, where it was measured.
        details: an evaluation's counts by class name, if there is one.
        corrected: each class's counts against the corrections.
    """
    ranked, tagged = [], Counter(tag for image in signs for tag in image.record.tags)
    boxed = Counter(tag for x in signs if x.record.verified is not None for tag in x.record.tags)
    for label, tags in enumerate(_model_labelled(signs, len(classes))):
        name, ap, own = classes[label], aps.get(classes[label]), corrected[label]
        images, symptoms = tagged[label], _symptoms(tags)
        findings = list(_measured_findings(details[name])) if ap is not None and details else []
        if own["objects"]:
            findings.append(
                f"In the corrected images it found {own['hits']} of {own['objects']}, and "
                f"{own['false_alarms']} of its boxes were wrong."
            )
        if ap is not None or own["objects"] >= _FEWEST_CORRECTED:
            strength = own["F1"] if ap is None else ap
            word, tone = _grade(strength)
        else:
            strength = 100 * fmean(x.score for x in tags) if tags else 100
            word, tone = ("Check the boxes", "fair") if symptoms else ("Not known", "unknown")
        if tone == "good":  # A measurement outranks a sign.
            symptoms = {}
        findings += [
            f"In {y:.0%} of its images, {_SYMPTOMS[x].finding}." for x, y in symptoms.items()
        ]
        if not images:
            word, tone, strength = "No images", "poor", -1
            findings.append("No training image is tagged with it.")
        elif images < _FEW_IMAGES and tone != "good":
            findings.append(f"It has few training images; {_FEW_IMAGES} or more work better.")
        if ap is None and aps:
            findings.append("There were no true boxes of it to measure on.")
        elif tone == "unknown":
            findings.append(_UNMEASURED)
        verdict = Verdict(
            label, name, images, boxed[label], word, tone, ap, findings, list(symptoms)
        )
        ranked.append(((_TONES.index(tone), strength, label), verdict))
    return [verdict for _, verdict in sorted(ranked, key=lambda pair: pair[0])]


def _what_to_box(verdicts: Sequence[Verdict]) -> str:
    """The next step for these classes, given how many boxed images each has had."""
    if not (boxed := [x for x in verdicts if x.boxed]):
        return "Box one image of each in `spdl review`, which opens on them, and retrain."
    had = ", ".join(f"{x.name} {x.boxed}" for x in boxed)
    rest = " and one of each other class," if len(boxed) < len(verdicts) else ""
    return (
        f"The boxed images so far ({had}) have not been enough. Box as many again,{rest} among the "
        "hardest that `spdl review` offers, and retrain."
    )


def _about(verdicts: Sequence[Verdict], title: str, text: str) -> Iterator[Advice]:
    if named := verdicts[:_NAMED]:
        names = [x.name for x in named]
        yield Advice(title, f"{text} {_what_to_box(named)}", names, len(verdicts) - len(named))


def find_advice(verdicts: Sequence[Verdict], signs: Sequence[ImageSigns]) -> Iterator[Advice]:
    """The warnings, the most telling first."""
    for key, symptom in _SYMPTOMS.items():
        yield from _about([x for x in verdicts if key in x.symptoms], symptom.title, symptom.advice)
    for tone, title in (("poor", "Low accuracy"), ("fair", "Room to improve")):
        weak = [x for x in verdicts if x.tone == tone and x.images and not x.symptoms]
        yield from _about(weak, title, "Boxes help more than further tags.")
    yield from _about(
        [x for x in verdicts if x.images >= _NEARLY_ALL * len(signs) and x.tone != "good"],
        "On nearly every image",
        "Tags cannot tell such a class from the background. Similar images without it help, and "
        "so do boxes.",
    )
    if not any(image.record.is_negative for image in signs):
        yield Advice(
            "No negatives",
            "No training image is known to be empty, so the detector has never seen one with "
            "nothing to find, and may raise false alarms on those. If it will meet any, add some "
            "with no tags and train again.",
        )
