"""Naming an image's candidates, and choosing among them."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from spdl_d2.runs.extents import read_extents, what_to_box, write_extents
from spdl_d2.runs.folder import ModelFolder
from spdl_d2.seeding.choose import WEIGHTS, pick_objects, tune
from spdl_d2.seeding.cues import measure_cues
from spdl_d2.seeding.pipeline import Chooser, sample_by_class
from spdl_d2.seeding.sources.base import Offer
from spdl_d2.seeding.sources.class_maps.whole_objects import WholeObjectMaps, shows_whole_objects
from spdl_d2.structures.boxes import ScoredBoxes, are_nested, iou_xyxy
from spdl_d2.structures.records import TaggedSet
from tests.seeding.pools import BESIDE, CARRIER, MARK, THING, pool, record


def chooser(pools, tags=([0], [1]), given=None, asked=None):
    """Of 45 images, which take `tags` in turn. The first may have a `given` box."""
    records = [record(index, tags[index % len(tags)]) for index in range(45)]
    if given:
        records[0] = replace(records[0], verified=ScoredBoxes(given, 0, 1))
    by_index = {x: pools(records[x].tags) if callable(pools) else pools for x in range(45)}
    return Chooser(TaggedSet(["a", "b"], records), by_index, range(45), asked or {})


def chosen(chooser, index=4):
    return chooser.seeds(index).sure().boxes.round().tolist()


def test_the_cues_by_hand():
    group = [30, 30, 90, 60]
    found = pool([THING, BESIDE, group], prior=[0.8, 0.6, 0], class_maps=[0, 0, 1])
    cues = measure_cues(found, 0, {"prior": 1, "class_maps": 0.4}, np.ones(3))
    # Each of the two has an IoU of a half with the group.
    assert cues["objectness"] == pytest.approx([0.8 + 0.1, 0.6 + 0.1, 0.2 + 0.4])
    assert cues["singleness"] == pytest.approx([1, 1, 1 - 0.7])
    assert cues["size"] == pytest.approx([0.5**0.5, 0.5**0.5, 1])


@pytest.mark.parametrize("seed", range(3))
def test_a_tag_names_the_object_that_only_its_images_have(seed):
    random = np.random.default_rng(seed)
    kinds = random.normal(size=(4, 64))

    def scene(tags):
        looks = kinds[[3, tags[0] if tags else 2]] + 0.3 * random.normal(size=(2, 64))
        return pool([BESIDE, THING], looks, prior=[0.85, 0.7])

    found = chooser(scene, tags=([0], [1], []))
    assert [chosen(found, x) for x in range(45) if x % 3 < 2] == [[THING]] * 30


def test_a_mark_gives_way_to_the_object_that_bears_it():
    assert chosen(chooser(pool([MARK, THING], prior=[0, 0.8], class_maps=[1, 0]))) == [THING]


def test_a_further_object_counts_by_its_own_clarity_and_not_by_its_size():
    def sure(boxes, scores):
        return WEIGHTS.choose(pool(boxes, prior=scores), 0, np.ones(2)).sure().boxes.tolist()

    calf = [92, 92, 99, 99]
    assert sure([CARRIER, calf], [0.8, 0.7]) == [CARRIER, calf]
    assert sure([THING, BESIDE], [0.5, 0.45]) == [THING]


def test_like_objects_side_by_side_are_members_and_not_one_group():
    both = pool([THING, BESIDE, [30, 30, 90, 60]], prior=[0.8, 0.8, 0.5], class_maps=[0, 0, 1])
    assert sorted(chosen(chooser(both))) == [THING, BESIDE]


def test_an_object_that_the_negatives_show_too_is_never_a_label():
    flawed = pool([MARK, CARRIER], allowed=[1, 0.02], prior=[0, 1], unlike_negatives=[0.3, 0])
    assert chooser(flawed).seeds(4).boxes.tolist() == [MARK]


@pytest.mark.parametrize("meant", [THING, CARRIER])
def test_one_boxed_image_settles_which_source_is_right(meant):
    tuned = [0.6 * (box == meant) for box in (THING, CARRIER)]
    found = chooser(pool([THING, CARRIER], prior=[0, 0.9], tuned_prior=tuned), given=meant)
    assert chosen(found) == [meant]
    assert found.extents()[0].reason == "The given boxes settled it."


def test_a_source_is_trusted_by_the_square_of_its_iou_with_the_given_boxes():
    half = [30, 30, 45, 60]
    boxed = pool([THING, half], prior=[0, 1], class_maps=[1, 0]), ScoredBoxes(THING, 1, 1)
    ((label, weights),) = tune(WEIGHTS, [boxed]).items()
    ratios = [weights.trust[x] / WEIGHTS.trust[x] for x in ("prior", "class_maps")]
    assert label == 1 and ratios[0] / ratios[1] == pytest.approx(0.25)


@pytest.mark.parametrize(("asked", "meant"), [("part", THING), ("whole", CARRIER)])
def test_tags_leave_a_worn_object_in_doubt_and_a_choice_settles_it(asked, meant, tmp_path):
    worn = pool([THING, CARRIER], prior=[0.7, 0.7], class_maps=[1, 0])
    write_extents(ModelFolder(tmp_path), chooser(worn).extents())
    extent, _ = read_extents(ModelFolder(tmp_path))
    assert extent.in_doubt and extent.examples[0][1:] == (THING, CARRIER)
    assert f"a: {extent.examples[0].image}." in what_to_box(ModelFolder(tmp_path))
    settled = chooser(worn, asked={"a": asked})
    assert chosen(settled) == [meant] and not settled.extents()[0].in_doubt


@pytest.mark.parametrize(
    ("score", "tags", "reason"),
    [(0.9, ([0], [1]), ""), (0.2, ([0], [1]), "No clear"), (0.9, ([0],), "Nearly every")],
)
def test_why_a_class_is_in_doubt(score, tags, reason):
    extent = chooser(pool([THING], prior=[score]), tags).extents()[0]
    assert extent.in_doubt == bool(reason) and extent.reason.startswith(reason)


def test_the_extents_that_release_0_3_stored_open(tmp_path):
    entry = {"name": "a", "level": "member", "in_doubt": True, "reason": "So.", "source": "both"}
    entry["examples"] = [["1.jpg", MARK, THING]]
    ModelFolder(tmp_path).write("extents.json", {"classes": [entry]})
    (extent,) = read_extents(ModelFolder(tmp_path))
    assert (extent.level, extent.reason, extent.examples[0].whole) == ("member", "So.", THING)


@pytest.mark.parametrize("seed", range(20))
def test_picked_objects_are_ranked_and_apart_and_the_best_is_sure(seed):
    random = np.random.default_rng(seed)
    corners, scores = random.uniform(0, 70, (30, 2)), random.uniform(size=30)
    boxes = np.hstack([corners, corners + random.uniform(5, 30, (30, 2))])
    found = pick_objects(boxes, scores, 2, scores >= 0.6 * scores.max())
    assert not found.ignore[0] and (np.diff(found.scores) <= 0).all()
    assert (found.ignore == (found.scores < 0.6 * scores.max())).all()
    assert not np.triu(are_nested(found.boxes), 1).any()
    assert iou_xyxy(found.boxes[:1], boxes[[scores.argmax()]]) > 0.6


def test_a_sample_has_the_boxed_images_and_a_few_of_each_kind():
    records = [record(index, ([0], [1], [])[index % 3]) for index in range(30)]
    records[27] = replace(records[27], verified=ScoredBoxes(THING, 0, 1))
    sample = sample_by_class(TaggedSet(["a", "b"], records), np.random.default_rng(0), 2)
    assert sample[0] == 27 and np.bincount(np.array(sample) % 3).tolist() == [2, 2, 2]


def offering(boxes, asked=None, **fields):
    """A source that offers these boxes for each tag, and notes the tags in `asked`."""

    def offer(record, earlier):
        (asked if asked is not None else []).extend(record.tags)
        parts = [
            ScoredBoxes(boxes, [x] * len(boxes), [1] * len(boxes), **fields) for x in record.tags
        ]
        return Offer(ScoredBoxes.join(parts))

    return SimpleNamespace(offer=offer)


def test_maps_show_whole_objects_if_their_blobs_are_the_prior_s_objects():
    records = [record(0, [0]), record(1, [])]
    assert shows_whole_objects(offering([THING]), offering([BESIDE, THING]), records)
    assert not shows_whole_objects(offering([MARK]), offering([BESIDE, THING]), records)


@pytest.mark.parametrize(("objects", "zooms"), [([THING], False), ([THING, BESIDE], True)])
def test_only_a_blob_that_is_not_one_object_is_zoomed(objects, zooms):
    asked, herd = [], [30, 30, 90, 60]
    zoomed = offering([THING, BESIDE], asked, ignore=[False, True])
    earlier = ScoredBoxes(objects, [0] * len(objects), [0.9] * len(objects))
    found = WholeObjectMaps(offering([herd]), zoomed).offer(record(0, [0]), earlier).boxes
    assert asked == [0] * zooms and not found.ignore.any()
    assert found.boxes.tolist() == ([THING, BESIDE] if zooms else [herd])
    assert found.scores.tolist() == pytest.approx([1, 0.3] if zooms else [0.3])
