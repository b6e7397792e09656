"""What labels say of each class in an image: that it is present, absent or unknown."""

import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence

from .classes import cached_key
from .formats import headings
from .formats.labels import EMPTY, EVERY_CLASS, Label, Labels
from .formats.shapes import has_area, is_placeholder
from .names import class_key, means_nothing, names_no_class, quoted, tidy

_STRAY_MARKS = ".,;:!#*'\"“”‘’。 "
_BEFORE_A_STOP = re.compile(r"([^.]*[^\W\d_]{3})(?<!spp)[.,;:!。]+")  # Not "Mus sp." or "U.S."
_OUTCOMES = {"yes": "count as present", "no": "count as absent", "skip": "skip their image"}


def _bare(name: str) -> str:
    """The same for "red fox", "red_fox", "red-fox" and "red fox."."""
    return re.sub(r"(?<=[^\W\d_])[_-](?=[^\W\d_])", " ", class_key(name).strip(_STRAY_MARKS))


def _respellings(uses: Counter[str], fixed: Collection[str]) -> dict[str, str]:
    """The name that each stands for which differs from it only in punctuation.

    Names whose keys are `fixed`, by a list of classes or by the user, stay as they are.
    """

    def rank(name: str) -> tuple[bool, bool, int, bool, str]:
        is_clean = name == name.strip(_STRAY_MARKS)
        return class_key(name) in fixed, is_clean, uses[name], " " in name, name

    best = {_bare(name): name for name in sorted({*uses, *fixed}, key=rank)}
    best |= {
        key: word[1]
        for key, name in best.items()
        if class_key(name) not in fixed and (word := _BEFORE_A_STOP.fullmatch(tidy(name)))
    }
    others = {name: best[_bare(name)] for name in uses if class_key(name) not in fixed}
    others |= {x: _bare(x) for x in others if _bare(x) and names_no_class(_bare(x))}
    return {
        name: other
        for name, other in others.items()
        if class_key(name) != class_key(other) and _bare(name) and not names_no_class(name)
    }


def _respell(sources: Sequence[Labels], kept: Collection[str]) -> list[str]:
    """Make "fox." a fox, and "fox?" an uncertain one, where there is a class "fox"."""
    uses = Counter(x.name for source in sources for found in source.images.values() for x in found)
    fixed = {*kept, *(class_key(name) for source in sources for name in source.classes)}
    spelled = _respellings(uses, fixed)
    keys = {*map(class_key, uses), *fixed} - {""}
    doubted = {
        x: re.sub(r"\(?\?+\)?", "", x) for x in uses if "?" in x and class_key(x) not in kept
    }
    doubted = {name: plain for name, plain in doubted.items() if class_key(plain) in keys}

    def respelled(label: Label) -> Label:
        if label.name in doubted:
            return label._replace(name=doubted[label.name], present=label.present and None)
        return label._replace(name=spelled[label.name]) if label.name in spelled else label

    for source in sources if spelled or doubted else ():
        for found in source.images.values():
            found[:] = map(respelled, found)
        if source.kind != "yolo":
            source.classes = [name for name in source.classes if name not in doubted]
    pairs = [f"{tidy(name)}' as '{tidy(other)}" for name, other in sorted(spelled.items())]
    return [f"Read {quoted(pairs)}. To keep a spelling, pass it to --keep-tags."] if pairs else []


def _negatives_by_contrast(names: Collection[str]) -> set[str]:
    """Such as "ok_front" beside "bent_front", "0_normal", and "not_fox" beside "fox" alone."""
    words = {name: headings.words(name) for name in names if not names_no_class(name)}
    shared = set.intersection(*map(set, words.values())) if len(words) > 1 else set()
    own = {name: " ".join(x for x in found if x not in shared) for name, found in words.items()}
    negatives = {name for name in words if own[name] != "no" and means_nothing(own[name])}
    if len(words) == 2:  # "no helmet" and "no entry" are things to find, so "no" does not count.
        denials = {word + "".join(found) for found in words.values() for word in ("not", "non")}
        negatives |= {name for name, found in words.items() if "".join(found) in denials}
    return negatives


def _read_words(
    sources: Sequence[Labels], kept: Collection[str], negative: Collection[str]
) -> list[str]:
    """Make "empty" and "?" speak of every class, unless they have boxes or are to be `kept`."""
    labels = [x for source in sources for found in source.images.values() for x in found]
    used = {label.name for label in labels}
    names = used.union(*(source.classes for source in sources))
    nothing = {*filter(means_nothing, names), *_negatives_by_contrast(used - {EVERY_CLASS})}
    words = {*nothing, *filter(names_no_class, names)}
    told = {name for name in names if any(_bare(name) == _bare(x) for x in negative)}
    words -= told
    boxed = {class_key(x.name) for x in labels if x.name in words and has_area(x.shape)}
    meanings = {
        word: EMPTY if word in nothing else Label(EVERY_CLASS, present=None)
        for word in words
        if class_key(word) not in boxed and class_key(word) not in kept
    } | dict.fromkeys(told, EMPTY)
    uses = Counter(label.name for label in labels if label.name in meanings and label.present)
    for source in sources if meanings else ():
        for found in source.images.values():
            found[:] = [
                meanings.get(x.name, x) for x in found if x.present or x.name not in meanings
            ]
        if source.kind != "yolo":  # There, a class's place in the list is its id.
            source.classes = [name for name in source.classes if name not in meanings]
    notes = []
    for present, meaning in ((False, "nothing here"), (None, "not known")):
        if read := [word for word in uses if meanings[word].present is present]:
            notes.append(
                f'Read as "{meaning}", and not as a class: {quoted(read)} '
                f"({sum(uses[x] for x in read)} time(s)). If one is an object, name it with "
                "--keep-tags."
            )
    if unmet := [x for x in negative if _bare(x) not in map(_bare, told)]:
        notes.append(f"No tag or folder is called {quoted(unmet)}, which --negative-tags names.")
    if boxed:
        notes.append(f"Read as a class, since it has boxes: {quoted(sorted(boxed))}.")
    return notes


def _drop_placeholders(source: Labels) -> None:
    """Beside real boxes, one of zeros says that its class is absent. Without any, it is a tag."""
    listing = [
        found for found in source.images.values() if any(is_placeholder(x.shape) for x in found)
    ]
    if listing and any(has_area(x.shape) for found in source.images.values() for x in found):
        for found in listing:
            found[:] = [
                Label(x.name, present=False) if is_placeholder(x.shape) else x for x in found
            ]


def _set_aside(source: Labels, uncertain: str | None) -> int:
    """Leave only what is present in `source.images`. Returns the number of uncertain labels."""
    count = 0
    for image, found in list(source.images.items()):
        if chances := {cached_key(x.name): x.chance for x in found if x.chance}:
            source.chances[image] = chances
        doubts = [label for label in found if label.present is None]
        absent = [label for label in found if label.present is False]
        found[:] = [label for label in found if label.present]
        count += len(doubts)
        if doubts and uncertain == "skip":
            del source.images[image]
            source.skipped.append({"file": image, "reason": "its tags are uncertain"})
            continue
        if uncertain == "yes":
            found += [label._replace(present=True) for label in doubts if label.name]
            doubts = [label for label in doubts if not label.name]
        elif uncertain == "no":
            absent, doubts = absent + doubts, []
        for said, labels in ((source.absent, absent), (source.unknown, doubts)):
            if labels:
                said[image] = {cached_key(label.name) for label in labels}
    return count


def interpret(
    sources: Sequence[Labels],
    kept: Collection[str],
    uncertain: str | None = None,
    negative: Collection[str] = (),
) -> list[str]:
    """Leave in each source's `images` what is present, and fill its `absent` and `unknown`.

    Args:
        sources: labels that are matched to the images.
        kept: names that are classes, whatever else they could mean.
        uncertain: what an uncertain label counts as; see `TagOptions`.
        negative: names that mean that nothing is there, whatever else they could mean.

    Returns:
        Notes on what was done.
    """
    kept = set(map(class_key, kept))
    notes = _respell(sources, kept) + _read_words(sources, kept, negative)
    for source in sources:
        _drop_placeholders(source)
    if count := sum(_set_aside(source, uncertain) for source in sources):
        outcome = _OUTCOMES.get(uncertain or "", "count as unknown")
        advice = "" if uncertain else " To decide otherwise, pass --uncertain yes, no or skip."
        notes.append(f"{count} uncertain value(s) {outcome}.{advice}")
    return notes


def unknown_classes(
    labels: Labels, image: str, ids: Mapping[str, int], incomplete: bool
) -> set[int]:
    """The classes that are unknown in an image, unless it is tagged with them.

    What is said of one class counts before what is said of all.

    Args:
        ids: of every class, by its key.
        incomplete: whether a class of which nothing is said is unknown.
    """
    absent, unknown = labels.absent.get(image, set()), labels.unknown.get(image, set())
    if any(label.shape and not cached_key(label.name) for label in labels.images.get(image, ())):
        incomplete = True  # An object that was given no class may be of any.
    # "Empty" beside a tag is a slip, or another file's word about other classes.
    is_empty = EVERY_CLASS in absent and not labels.images.get(image)
    if (incomplete or EVERY_CLASS in unknown) and not is_empty:
        unknown = set(ids)
    return {ids[key] for key in unknown - absent if key in ids}
