import numpy as np
import pytest

from spdl_d2.engine.mask_labels import mask_labels
from spdl_d2.masks.candidates import measure_candidates
from spdl_d2.masks.prompts import GRID, Answer, propose_masks
from spdl_d2.masks.sam import Masks
from spdl_d2.masks.selection import choose_objects
from spdl_d2.structures.boxes import NO_BOXES, ScoredBoxes, iou_xyxy
from spdl_d2.structures.records import ImageRecord


def paint(*boxes, side=GRID):
    """1 in each box, given in sixteenths of the image."""
    plane = np.zeros((side, side), np.float32)
    for x1, y1, x2, y2 in np.array(boxes) * side // 16:
        plane[y1:y2, x1:x2] = 1
    return plane


def answers(*masks):
    """Each mask is a list of boxes. SAM trusts them all alike."""
    logits = np.stack([2 * paint(*boxes, side=128) - 1 for boxes in masks])
    return Masks(logits[:, None], np.full((len(masks), 1), 0.9))


def features_of(*planes):
    """Each plane's region looks like nothing else, and so does the background."""
    return np.stack([*planes, 1 - np.max(planes, axis=0)])


def objects(found):
    main = found.without_candidates().sure()
    return sorted(zip(main.classes.tolist(), (16 * main.boxes).round(1).tolist(), strict=True))


def seed(box, label=0):
    return ScoredBoxes(np.array(box) / 16, label, 1)


def test_a_crowd_under_one_seed_box_becomes_its_members(colour_sam):
    crowd = [[x, y, x + 2, y + 2] for x in (2, 6, 10) for y in (3, 9)]
    rgb = np.uint8(200 * paint(*crowd, [13, 13, 15, 15], side=128))[..., None].repeat(3, axis=2)
    class_maps, seeds = paint(*crowd)[None], seed([2, 3, 12, 11], 3)
    masks = propose_masks(colour_sam, colour_sam.embed(rgb), seeds, class_maps, 48)
    candidates = measure_candidates(masks, features_of(paint(*crowd)))
    found = choose_objects(candidates, class_maps, [3], seeds, NO_BOXES)
    assert objects(found) == [(3, x) for x in crowd]


def test_a_lone_object_takes_few_points_and_the_limit_holds(colour_sam):
    lone = paint([4, 4, 12, 12])
    image = colour_sam.embed(np.uint8(200 * lone)[..., None].repeat(3, axis=2))
    seeds = seed([4, 4, 12, 12])
    assert len(propose_masks(colour_sam, image, seeds, lone[None], 48).logits) <= 1 + 8
    everywhere = np.ones((1, GRID, GRID), np.float32)
    for limit in (0, 6):
        assert len(propose_masks(colour_sam, image, seeds, everywhere, limit).logits) == 1 + limit


def test_the_whole_object_beats_its_part_and_its_surroundings():
    head, body, scene = [6, 2, 10, 5], [4, 5, 12, 14], [1, 1, 15, 15]
    candidates = measure_candidates(
        answers([head], [body], [head, body], [scene]), features_of(paint(head), paint(body))
    )
    class_map = paint(head) + 0.8 * paint(body)
    found = choose_objects(candidates, class_map[None], [0], seed([3, 2, 13, 15]), NO_BOXES)
    assert objects(found) == [(0, [4, 2, 12, 14])]


def test_one_mask_is_not_given_two_classes_and_a_tag_without_a_mask_keeps_its_seeds():
    thing = [2, 2, 8, 8]
    candidates = measure_candidates(answers([thing]), features_of(paint(thing)))
    seeds = ScoredBoxes.join([seed([2, 2, 9, 9], 0), seed([1, 1, 12, 12], 1)])
    class_maps = np.stack([paint(thing), 0.9 * paint(thing)])
    found = choose_objects(candidates, class_maps, [0, 1], seeds, NO_BOXES)
    assert objects(found) == [(0, thing), (1, [1, 1, 12, 12])]


@pytest.mark.parametrize(("named_as", "takes_whole"), [(0, True), (1, False)])
def test_the_priors_object_of_the_class_lifts_a_mask_from_the_part(named_as, takes_whole):
    wheel, bicycle = [2, 8, 7, 13], [2, 4, 14, 13]
    candidates = measure_candidates(answers([wheel], [bicycle]), features_of(paint(bicycle)))
    class_map = 0.4 * paint(bicycle) + 0.6 * paint(wheel)
    named = ScoredBoxes(np.array(bicycle) / 16, named_as, 0.4)
    found = choose_objects(candidates, class_map[None], [0], seed(wheel), named)
    assert objects(found) == [(0, bicycle if takes_whole else wheel)]


def test_a_thing_within_an_objects_box_is_no_second_object_though_their_masks_are_apart():
    horse, saddle = [[2, 8, 14, 14], [11, 2, 14, 8]], [5, 4, 9, 8]
    candidates = measure_candidates(
        answers(horse, [saddle]), features_of(paint(*horse), paint(saddle))
    )
    class_maps = paint(*horse, saddle)[None]
    found = choose_objects(candidates, class_maps, [0], seed([2, 2, 14, 14]), NO_BOXES)
    assert objects(found.with_fields(ignore=False)) == [(0, [2, 2, 14, 14])]


def test_the_plates_do_not_replace_a_table_that_sam_cannot_outline():
    table, plate = [1, 6, 15, 14], [6, 8, 9, 10]
    candidates = measure_candidates(answers([plate]), features_of(paint(plate)))
    class_map = paint(table) - 0.2 * paint(plate)
    found = choose_objects(candidates, class_map[None], [0], seed(table), NO_BOXES)
    assert objects(found) == [(0, table)]


def test_empty_or_distrusted_masks_are_no_candidates():
    logits = np.stack([-np.ones((128, 128), np.float32), paint([0, 0, 8, 8], side=128)])
    assert (
        measure_candidates(Masks(logits[None], np.array([[0.9, 0.1]])), np.ones((2, 4, 4))) is None
    )


@pytest.mark.parametrize(
    ("verified", "seed_box", "boxed_classes", "quality", "moves"),
    [
        (False, [0, 0, 9, 9], [1], 0.9, True),
        (True, [0, 0, 9, 9], [], 0.9, False),
        (False, [30, 30, 130, 130], [], 0.9, False),
        (False, [0, 0, 9, 9], [0], 0.9, False),
        (False, [0, 0, 9, 9], [], 0.5, False),
    ],
)
def test_when_a_label_is_tightened(verified, seed_box, boxed_classes, quality, moves):
    record = ImageRecord("a.jpg", "a.jpg", "a", 160, 160, "")
    labels = ScoredBoxes([30, 30, 130, 130], 0, 0.8, verified=verified)
    tight = np.array([40, 40, 120, 120])
    fit = iou_xyxy(labels.boxes, tight[None])[0, 0]
    answer = Answer(2 * paint([4, 4, 12, 12]) - 1, tight / 160, quality, fit)
    masked = mask_labels(record, labels, [answer], ScoredBoxes(seed_box, 0, 1), boxed_classes)
    assert masked.boxes[0].tolist() == (tight if moves else labels.boxes[0]).tolist()
    assert masked.masks[0]["size"] == [160, 160]
