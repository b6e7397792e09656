"""One image of each class, and boxing its objects by clicks."""

import json
import shutil
import threading
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw
from playwright.sync_api import expect

from spdl_d2 import train
from spdl_d2.masks.sam import Sam
from spdl_d2.review.asking import asked_images
from spdl_d2.review.choices import around_point
from spdl_d2.review.proposing import Proposer
from spdl_d2.review.workspace import Workspace
from spdl_d2.runs.extents import ClassExtent, ExtentExample, write_extents
from spdl_d2.runs.run import Run
from spdl_d2.structures.boxes import area_xyxy
from tests.helpers import REAL_BACKBONE, TINY, record, write, write_image
from tests.masks.conftest import ColourSam
from tests.review.driving import FIRST, click, press, saved, serving, tab
from tests.review.runs import BOTH, LEFT, RIGHT, SIZE, boxes, correct, write_run
from tools.accuracy import clicks

PART, WHOLE = [130, 30, 150, 50], [105, 5, 175, 75]


def test_one_image_of_each_class_is_asked_for_until_somebody_has_boxed_it(tmp_path):
    labels = [boxes((LEFT, 0, 0.5)), boxes((LEFT, 0), (RIGHT, 2)), *[boxes((LEFT, 1))] * 2]
    labels += [boxes((LEFT, 3)), boxes((LEFT, 3), verified=True)]
    run = write_run(tmp_path, labels, ["bird", "cat", "dog", "elk"], stored={5: {"verified": True}})
    example = ExtentExample("03.png", LEFT, BOTH)
    write_extents(run, [ClassExtent("cat", "part", True, [example], "Both fit.")])
    workspace = Workspace(Run(run.path))
    asked = asked_images(workspace)
    assert list(asked) == [3, 1] and "“cat” takes in. Both fit." in asked[3]
    assert "“bird”" in asked[1] and "“dog”" in asked[1]
    correct(run, "02.png", (LEFT, 1))
    correct(run, "01.png", (LEFT, 2))  # It turns out to show no bird.
    assert list(asked_images(workspace)) == [0]


@given(st.integers(0, 999))
def test_a_clicks_choices_are_candidates_around_it_from_small_to_large(seed):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 60, (30, 2))
    candidates = np.hstack([corners, corners + random.uniform(1, 60, (30, 2))])
    point = random.uniform(0, 120, 2)
    holding = [
        x for x in candidates.tolist() if x[0] <= point[0] <= x[2] and x[1] <= point[1] <= x[3]
    ]
    choices = around_point(candidates, random.random(30), point, candidates[: seed % 3])
    shown = np.reshape(choices.boxes, (-1, 4))
    assert bool(len(shown)) == bool(holding) and all(x in holding for x in shown.tolist())
    assert (np.diff(area_xyxy(shown)) >= 0).all() and 0 <= choices.start < max(len(shown), 1)


def test_the_first_choice_is_centred_on_the_click_or_sized_like_the_boxes_so_far():
    candidates = np.array([PART, RIGHT, WHOLE, [135, 35, 195, 95]], float)
    scores, point = np.array([0.3, 0.4, 0.5, 0.9]), np.array([140, 40])
    for examples, expected in (([], WHOLE), ([[0, 0, 21, 19]], PART)):
        boxes, start = around_point(candidates, scores, point, np.reshape(examples, (-1, 4)))
        assert boxes[start].tolist() == [expected]


def test_a_trained_run_proposes_its_own_candidates(toy_run, tmp_path):
    run = Run(shutil.copytree(toy_run, tmp_path / "run"))
    (x1, y1, x2, y2), *_ = run.first.labels()[0].boxes
    proposer = Proposer(run, Workspace(run).record, threading.Lock())
    choices = proposer.at(0, np.array([x1 + x2, y1 + y2]) / 2, np.zeros((0, 4)), with_sam=False)
    (box,) = choices.boxes[choices.start]
    assert box[0] <= (x1 + x2) / 2 <= box[2] and box[1] <= (y1 + y2) / 2 <= box[3]
    assert len(proposer.alike(0, box, box[None]).boxes[0]) == 0


def test_the_scripted_clicker_counts_the_boxes_that_are_reached(run, candidates, tmp_path, capsys):
    # The left object is proposed at once, the right one a step later, and the third never.
    candidates += [(LEFT, 0.9, 0), (RIGHT, 1e-6, 1), (WHOLE, 0.9, 2)]
    write_image(tmp_path / "set/val/a.png", SIZE)
    objects = [[20, 20, 40, 40], [120, 20, 40, 40], [70, 70, 20, 20]]
    coco = {
        "images": [{"id": 1, "file_name": "a.png", "width": SIZE[0], "height": SIZE[1]}],
        "categories": [{"id": 1, "name": "bird"}],
        "annotations": [{"image_id": 1, "category_id": 1, "bbox": box} for box in objects],
    }
    write(tmp_path / "set/val.json", json.dumps(coco))
    clicks.main([str(run.path), str(tmp_path / "set")])
    *_, row, others = capsys.readouterr().out.splitlines()
    assert row.replace("|", "").split() == ["False", "3", "33.3", "66.7"]
    assert others == "Of 2 others like a first box, 0 are found by 0 proposals."


def dashed(page):
    return page.locator("#canvas rect.proposed")


def test_a_click_proposes_a_box_and_the_asked_images_end_with_an_offer(window, run, candidates):
    others = [[70, 70, 100, 98], [10, 68, 40, 98]]
    candidates += [(PART, 0.5, 1), (RIGHT, 0.9, 0), (WHOLE, 0.5, 2), (LEFT, 0.9, 0)]
    candidates += [(box, 0.9, 0) for box in others]
    with serving(run) as address, tab(window, address, "") as page:
        expect(page.locator("#image-reason")).to_contain_text("Nobody has boxed “bird” yet")
        click(page, 140, 40)
        expect(dashed(page)).to_have_attribute("x", "120")
        page.mouse.wheel(0, -100)
        expect(dashed(page)).to_have_attribute("x", "105")
        press(page, "q", "q")
        expect(dashed(page)).to_have_attribute("x", "130")
        assert saved(page, run) == [None, None]
        press(page, "w", "Enter", "l")
        expect(dashed(page)).to_have_count(2)
        click(page, 20, 80)
        press(page, "Enter")
        expected = [[*box, 0] for box in (LEFT, RIGHT, others[0])]
        assert saved(page, run) == [None, expected]
        press(page, "Enter")
        assert saved(page, run) == [expected, None]
        expect(page.locator("#notice").get_by_role("button", name="Retrain now")).to_be_visible()


def test_what_is_asked_for_follows_what_has_been_boxed(window, tmp_path, candidates):
    labels = [boxes((LEFT, label, score)) for score in (0.9, 0.8) for label in range(3)]
    run = write_run(tmp_path, labels, ["bird", "cat", "dog"])
    with serving(run) as address, tab(window, address, "") as page:
        expect(page.locator("#queue-title")).to_have_text("One of each class: 3 to box")
        press(page, "e", "2", "b", "Enter")  # The bird's image turns out to show a cat.
        expect(page.locator("#image-name")).to_have_text("03.png")
        expect(page.locator("#image-reason")).to_contain_text("Nobody has boxed “bird” yet")
        expect(page.locator("#queue-title")).to_have_text("One of each class: 2 to box")
        press(page, "n")
        expect(page.locator("#image-name")).to_have_text("02.png")


def test_a_click_in_a_box_of_the_model_proposes_one_in_its_place(window, run, candidates):
    candidates += [([22, 22, 34, 34], 0.9, 0), (LEFT, 0.5, 0)]
    with serving(run) as address, tab(window, address) as page:
        with page.expect_response("**/at"):
            click(page, 45, 45)  # The likeliest box here is the one that it has.
        expect(page.locator("#hint")).to_contain_text("Box every object")
        expect(dashed(page)).to_have_count(0)
        click(page, 28, 28)
        expect(dashed(page)).to_have_count(1)
        press(page, "Enter")
        assert saved(page, run)[1] == [[22, 22, 34, 34, 0]]


def test_sam_is_fetched_only_once_the_person_agrees(window, tmp_path, candidates, monkeypatch):
    run, fetched = write_run(tmp_path, [boxes((LEFT, 0))], names=[FIRST]), []
    image = Image.new("RGB", SIZE)
    image.paste("red", RIGHT)
    image.save(tmp_path / "images" / FIRST)
    monkeypatch.setattr(Sam, "from_config", lambda *_: fetched.append(1) or ColourSam())
    with serving(run) as address, tab(window, address) as page:
        click(page, 140, 40)
        expect(page.locator("#notice")).to_contain_text("No box was found there")
        assert not fetched
        page.locator("#notice").get_by_role("button", name="Use SAM").click()
        expect(dashed(page)).to_have_count(1)
        press(page, "Enter")
        assert saved(page, run)[1][1] == pytest.approx([*RIGHT, 0], abs=1)


def test_a_click_reaches_a_small_object_that_the_run_knows_nothing_of(toy, tmp_path):
    settings = [*TINY, *REAL_BACKBONE, "SPDL.ITERATIONS", 0, "SPDL.INIT.MIN_STEPS", 2]
    train(toy / "JPEGImages", tmp_path / "run", tags=toy / "tags.csv", settings=settings)
    scene, ball = Image.new("RGB", (800, 600), (90, 120, 80)), [500, 200, 540, 240]
    ImageDraw.Draw(scene).ellipse(ball, "orange")
    scene.save(path := tmp_path / "scene.png")
    image = replace(record(), file_name=str(path), width=800, height=600, digest="")
    proposer = Proposer(Run(tmp_path / "run"), lambda _: image, threading.Lock())
    choices = proposer.at(0, np.array([522, 217]), np.zeros((0, 4)), with_sam=False)
    assert clicks.reaches(choices, np.array(ball), 2)
