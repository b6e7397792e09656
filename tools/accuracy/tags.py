"""Tags as people have them, made from a set's true boxes, and how well the audit mends them."""

import csv
from pathlib import Path
from typing import Any

import numpy as np

from spdl_d2.structures.evidence import class_mask
from spdl_d2.structures.records import TaggedSet

Tags = dict[str, set[str]]  # Class names, by the image's name.
_WRONG_SHARE = 0.1
_TAGGED_SHARE = 0.2
_UNRELATED, _UNRELATED_TO_VOC = ("voc",), ("wildlife", "tools")
_LIST_LENGTH = 2  # The audit is read to this many times the number of the faults of a kind.


def _objects(coco: dict[str, Any]) -> dict[str, list[tuple[float, str]]]:
    """The area and class of each image's objects."""
    classes = {item["id"]: item["name"] for item in coco["categories"]}
    objects: dict[int, list[tuple[float, str]]] = {image["id"]: [] for image in coco["images"]}
    for item in coco["annotations"]:
        if not item["iscrowd"]:
            area = item["bbox"][2] * item["bbox"][3]
            objects[item["image_id"]].append((area, classes[item["category_id"]]))
    return {image["file_name"]: objects[image["id"]] for image in coco["images"]}


def true_tags(coco: dict[str, Any]) -> Tags:
    return {image: {name for _, name in own} for image, own in _objects(coco).items()}


def main_subjects(coco: dict[str, Any]) -> Tags:
    """The class of each image's largest object."""
    return {image: {max(own)[1]} if own else set() for image, own in _objects(coco).items()}


def with_wrong_tags(tags: Tags, coco: dict[str, Any], seed: int) -> Tags:
    """In a tenth of the tagged images, a class that is not there replaces the tags."""
    random, truth = np.random.default_rng(seed), true_tags(coco)
    classes = {item["name"] for item in coco["categories"]}
    eligible = [image for image, own in tags.items() if own and classes - truth[image]]
    count = round(_WRONG_SHARE * sum(map(bool, tags.values())))
    return tags | {
        image: {str(random.choice(sorted(classes - truth[image])))}
        for image in random.permutation(eligible)[:count].tolist()
    }


def a_fifth(tags: Tags, seed: int) -> Tags:
    images = np.random.default_rng(seed).permutation(list(tags)).tolist()
    return {image: tags[image] for image in sorted(images[: round(_TAGGED_SHARE * len(tags))])}


def link_unrelated(data: Path, folder: Path, seed: int) -> Path:
    """Link half as many training images of other sets into `folder` as the set `data` has."""
    sets = _UNRELATED_TO_VOC if data.name == "voc" else _UNRELATED
    photos = [path for name in sets for path in sorted((data.parent / name / "train").iterdir())]
    count = len(list((data / "train").iterdir())) // 2
    folder.mkdir(parents=True, exist_ok=True)
    for index in np.random.default_rng(seed).permutation(len(photos))[:count]:
        if not (link := folder / f"{index}{photos[index].suffix}").exists():
            link.symlink_to(photos[index].resolve())
    return folder


def write_tags(path: Path, tags: Tags) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        rows = ([image, ";".join(sorted(own))] for image, own in tags.items())
        csv.writer(file).writerows([["image", "tags"], *rows])
    return path


def model_tag_figures(images: TaggedSet, truth: Tags) -> dict[str, float]:
    """How right a model's tags are, in per cent. An image that `truth` lacks is unrelated."""
    records, count = images.records, len(images.classes)
    true = np.array([[name in truth.get(x.name, ()) for name in images.classes] for x in records])
    tagged = class_mask(images.tags, count)
    absent = ~tagged & ~class_mask([x.unknown for x in records], count)
    unrelated = np.array([x.name not in truth for x in records])
    shares = {
        "tag_precision": true[tagged],
        "tag_recall": tagged[true],
        "tags_called_absent": absent[true],
        "unrelated_tagged": tagged[unrelated].any(axis=1),
        "unrelated_negative": absent[unrelated].all(axis=1),
    }
    return {key: 100 * float(x.mean()) for key, x in shares.items() if len(x)}


def audit_figures(audit: Path, given: Tags, truth: Tags) -> dict[str, float]:
    """The shares of the wrong and of the missing tags that are in a list twice their number."""
    if not audit.is_file():
        return {}
    with audit.open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    figures = {}
    for problem, has, lacks in (("wrong", given, truth), ("missing", truth, given)):
        if faults := {(image, name) for image in given for name in has[image] - lacks[image]}:
            listed = [(row["image"], row["class"]) for row in rows if row["problem"] == problem]
            found = faults.intersection(listed[: _LIST_LENGTH * len(faults)])
            figures[f"{problem}_found"] = 100 * len(found) / len(faults)
    return figures
