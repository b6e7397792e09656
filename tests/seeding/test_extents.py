"""Naming the prior's objects, and choosing between them and the class maps' boxes."""

import hashlib
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from spdl_d2.runs.extents import read_extents, write_extents
from spdl_d2.runs.folder import ModelFolder
from spdl_d2.seeding.extents import choose_extents
from spdl_d2.seeding.handedness import find_handed, mirror_gap
from spdl_d2.seeding.naming import Objects, named_scores, shares_of_negatives, train_namer
from spdl_d2.seeding.objects import FoundObjects, NamedObjects
from spdl_d2.structures.boxes import ScoredBoxes
from spdl_d2.structures.records import ImageRecord, TaggedSet

MARK, THING, CARRIER = [40, 40, 50, 50], [30, 30, 60, 60], [10, 10, 90, 90]
BESIDE = [60, 30, 90, 60]


def record(index, tags, **more):
    digest = hashlib.sha256(bytes([index])).hexdigest()
    return ImageRecord("", f"{index}.jpg", index, 100, 100, digest, tags, **more)


def scenes(tags, seed=0):
    """Each image has its tag's object, if any, and a clearer one that all images have."""
    random = np.random.default_rng(seed)
    kinds = random.normal(size=(4, 64))
    records = [record(index, own) for index, own in enumerate(tags)]
    looks = [kinds[[3, own[0] if own else 2]] + 0.3 * random.normal(size=(2, 64)) for own in tags]
    boxes, objectness = np.array([BESIDE, THING], float), np.array([0.85, 0.7])
    return records, [Objects(boxes, objectness, own) for own in looks]


def best_rows(records, found, namer):
    pairs = zip(records, found, strict=True)
    scores = [
        named_scores(y.objectness, namer.fits(x, y))[:, x.tags[0]] for x, y in pairs if x.tags
    ]
    return [int(own.argmax()) for own in scores]


@pytest.mark.parametrize("seed", range(3))
def test_a_tag_names_the_object_that_only_its_images_have(seed):
    records, found = scenes([[0], [1], []] * 15, seed)
    records[0] = replace(records[0], unknown=[1])
    namer = train_namer(records, found, 3)
    assert best_rows(records, found, namer) == [1] * 30
    assert shares_of_negatives(records, found, namer).tolist() == [0, 0, 0]


def test_an_object_that_the_negatives_have_too_is_found_out():
    records, found = scenes([[0], []] * 20)
    found = [Objects(*(values[:1] for values in own)) for own in found]
    assert shares_of_negatives(records, found, train_namer(records, found, 1))[0] > 0.5


def choose(maps, prior, *, given=None, asked=None, in_negatives=0.0, earlier=None):
    """One class in six like images. `prior` is rows of a box, its objectness and its fit."""
    records = [record(index, [0]) for index in range(6)]
    if given:
        records[0] = replace(records[0], verified=ScoredBoxes([given], [0], [1], verified=True))
    boxes, objectness, fits = (np.array(column, float) for column in zip(*prior, strict=True))
    by_image = dict.fromkeys(range(6), NamedObjects(boxes, objectness, {0: fits}))
    first = dict.fromkeys(range(6), ScoredBoxes([maps], [0], [1]))
    seeds, (extent,) = choose_extents(
        TaggedSet(["a"], records),
        first,
        range(6) if earlier else (),
        FoundObjects(by_image, np.array([in_negatives])),
        {"a": asked} if asked else {},
        [earlier] if earlier else [],
    )
    return seeds.get(5, first[5]).sure().boxes.tolist(), extent


def test_a_mark_gives_way_to_the_object_that_bears_it(tmp_path):
    boxes, extent = choose(MARK, [(THING, 0.8, 1)])
    assert (boxes, extent.level, extent.in_doubt) == ([THING], "whole", False)
    assert extent.examples[0][1:] == (MARK, THING)
    write_extents(ModelFolder(tmp_path), [extent])
    assert read_extents(ModelFolder(tmp_path)) == [extent]


def test_a_box_that_is_an_object_already_is_averaged_with_the_priors_and_joined_by_others():
    boxes, extent = choose([32, 32, 60, 60], [(THING, 0.8, 1), (BESIDE, 0.8, 0.9)])
    assert (boxes, extent.source) == ([[31, 31, 60, 60], BESIDE], "both")


def test_clutter_is_no_second_object_however_clear_its_outline():
    assert choose(THING, [(THING, 0.75, 1), (BESIDE, 0.85, 0.5)])[0] == [THING]


@pytest.mark.parametrize(("loose", "expected"), [(5, CARRIER), (1, THING)], ids=["table", "bird"])
def test_a_box_gives_way_to_an_object_in_it_only_if_the_prior_often_sees_the_class(loose, expected):
    tags = np.repeat(range(6), 6).tolist()  # On the other classes, the sources always agree.
    maps = [CARRIER] * loose + [THING] * (len(tags) - loose)
    first = {x: ScoredBoxes([maps[x]], [tag], [1]) for x, tag in enumerate(tags)}
    thing = np.array([THING], float), np.array([0.8])
    objects = {x: NamedObjects(*thing, {tag: np.ones(1)}) for x, tag in enumerate(tags)}
    images = TaggedSet(list("abcdef"), [record(x, [tag]) for x, tag in enumerate(tags)])
    seeds, _ = choose_extents(images, first, (), FoundObjects(objects, np.zeros(6)), {})
    assert seeds[0].boxes.tolist() == [expected]


def test_a_texture_keeps_its_box_where_the_prior_sees_nothing_clearly():
    assert choose(MARK, [(THING, 0.4, 1)])[0] == [MARK]


def test_a_part_stays_if_its_carrier_is_in_the_negatives_too():
    boxes, extent = choose(MARK, [(CARRIER, 0.8, 1)], in_negatives=0.7)
    assert (boxes, extent.level, extent.in_doubt) == ([MARK], "part", False)


def test_like_objects_side_by_side_are_members_and_not_one_group():
    boxes, extent = choose([25, 5, 95, 95], [(THING, 0.8, 1), (BESIDE, 0.8, 1)])
    assert (boxes, extent.level) == ([THING, BESIDE], "member")


WORN = [(THING, 0.8, 1), (CARRIER, 0.8, 0.3)]  # A mask, and the face that wears it.


def test_tags_leave_a_worn_object_in_doubt():
    boxes, extent = choose(THING, WORN)
    assert (boxes, extent.level, extent.in_doubt) == ([THING], "part", True)
    assert extent.examples[0][1:] == (THING, CARRIER)


@pytest.mark.parametrize("meant", [THING, CARRIER])
@pytest.mark.parametrize("continued", [False, True])
def test_one_boxed_image_settles_it(meant, continued):
    earlier = choose(THING, WORN)[1] if continued else None
    boxes, extent = choose(THING, WORN, given=meant, earlier=earlier)
    assert (boxes, extent.in_doubt) == ([meant], False)


def test_a_choice_settles_it():
    assert choose(THING, WORN, asked="whole")[0] == [CARRIER]
    assert choose(THING, WORN, asked="part")[0] == [THING]
    assert choose(MARK, [(THING, 0.8, 1)], asked="part")[0] == [MARK]
    assert choose(THING, [(THING, 0.8, 1)], asked="whole", in_negatives=0.7)[0] == [THING]


def test_a_continued_run_keeps_its_labels():
    earlier, label = choose(MARK, [(THING, 0.8, 1)])[1], [29, 29, 61, 61]
    assert choose(label, [(THING, 0.8, 1)], earlier=earlier)[0] == [label]


def test_a_class_is_handed_only_if_its_objects_face_one_way():
    left, right = np.eye(2)
    assert mirror_gap(np.array([left] * 4), np.array([right] * 4)) == 1
    assert mirror_gap(np.array([left, right] * 2), np.array([right, left] * 2)) < 0
    assert mirror_gap(np.array([left] * 4), np.array([left] * 4)) == 0


def test_a_few_objects_that_face_one_way_by_chance_do_not_make_a_class_handed(monkeypatch):
    records = sorted((record(index, [0, 1, 2]) for index in range(30)), key=lambda x: x.digest)
    # Class 0 always faces left, class 1 only in the first images, and class 2 is symmetric.
    facing = {x.name: (1, 1 if n < 5 or n % 2 else -1, 0) for n, x in enumerate(records)}
    looked_at = []

    def views(model, image, box):
        label = int(box[0])
        looked_at.append(label)
        return np.array([[*np.eye(3)[label], x * facing[image.name][label]] for x in (1, -1)])

    monkeypatch.setattr("spdl_d2.seeding.handedness._both_views", views)
    seeds = ScoredBoxes([[x, 0, 9, 9] for x in range(3)], [0, 1, 2], [1, 1, 1])
    model = SimpleNamespace(device=torch.device("cpu"))
    assert find_handed(model, records, [seeds] * 30, range(3)) == [0]
    assert looked_at.count(2) == 5
    assert find_handed(model, records[:5], [seeds] * 5, range(3)) == [0, 1]


def test_between_like_objects_the_marks_decide():
    images = TaggedSet(["a", "b"], [record(0, [0, 1])])
    alike = NamedObjects(
        np.array([THING, BESIDE], float), np.full(2, 0.8), dict.fromkeys((0, 1), np.ones(2))
    )
    marks = ScoredBoxes([MARK, [70, 40, 80, 50]], [1, 0], [1, 1])
    seeds, _ = choose_extents(images, {0: marks}, (), FoundObjects({0: alike}, np.zeros(2)), {})
    assert (seeds[0].classes.tolist(), seeds[0].boxes.tolist()) == ([0, 1], [BESIDE, THING])


def test_objects_are_scored_only_for_the_asked_classes_that_the_image_has():
    fits = {0: np.array([1, 0.5]), 1: np.ones(2)}
    objects = NamedObjects(np.array([THING, BESIDE], float), np.array([0.5, 1]), fits)
    scored = objects.scored({0, 2})
    assert scored.boxes.tolist() == [THING, BESIDE] and scored.classes.tolist() == [0, 0]
    assert scored.scores.tolist() == [0.125, 0.5]
    assert not len(objects.scored(()))
