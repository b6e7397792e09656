"""The page in a real browser, against a real server."""

import shutil
import threading
import zipfile
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect

from spdl_d2.api.review import page_writers
from spdl_d2.review import retraining
from spdl_d2.review.server import open_server
from spdl_d2.review.workspace import Workspace
from spdl_d2.runs.correction_file import load_corrections
from spdl_d2.runs.extents import ClassExtent, ExtentExample, write_extents
from spdl_d2.runs.run import Run
from spdl_d2.runs.tag_audit import TagDoubt, write_tag_audit
from tests.review.browser import MARKUP, chromium
from tests.review.runs import BOTH, LEFT, RIGHT, boxes, correct, write_run

FIRST = "<b>a & b.png"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def window():
    with chromium() as context:
        yield context


@pytest.fixture
def run(tmp_path):
    names = [FIRST, *(f"{index}.png" for index in range(1, 5))]
    labels = [boxes((LEFT, 0, 0.9 - index / 10)) for index in range(5)]
    return write_run(tmp_path, labels, ["bird", MARKUP], names=names)


@contextmanager
def serving(model, port=0):
    """Yields the page's address."""
    run = Run(model.path)
    with open_server(Workspace(run), page_writers(run), port) as (server, address):
        thread = threading.Thread(target=server.serve_forever, args=(0.05,))
        thread.start()
        try:
            yield address
        finally:
            server.shutdown()
            thread.join()


@contextmanager
def tab(window, address, place="#editor/0"):
    """It fails if the page raises an error, shows an alert, or asks anyone but its server."""
    page, trouble = window.new_page(), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("dialog", lambda dialog: trouble.append(dialog.message))
    page.on("request", lambda x: x.url.startswith(address) or trouble.append(x.url))
    page.goto(address + place)
    expect(page.locator("#accept")).to_be_enabled()
    yield page
    page.close()
    assert not trouble


def point_at(page, x, y):
    """Move the mouse to a pixel of the image."""
    script = (
        "(canvas, [x, y]) => new DOMPoint(x, y).matrixTransform(canvas.getScreenCTM()).toJSON()"
    )
    point = page.locator("#canvas").evaluate(script, [x, y])
    page.mouse.move(point["x"], point["y"])


def drag(page, x1, y1, x2, y2):
    point_at(page, x1, y1)
    page.mouse.down()
    point_at(page, x2, y2)
    page.mouse.up()


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def saved(page, run, name=FIRST):
    """An image's correction and draft on disk, each as rows of x1, y1, x2, y2 and class."""
    expect(page.locator("#saved")).to_have_text("All saved")
    work = load_corrections(run).work(name)
    return [x and np.round([[*item["box"], item["label"]] for item in x]).tolist() for x in work]


def test_correcting_with_the_mouse(window, run):
    with serving(run) as address, tab(window, address) as page:
        expect(page.locator("#image-name")).to_have_text(FIRST)
        drag(page, 40, 40, 40, 40)
        assert saved(page, run) == [None, None]
        drag(page, 40, 40, 45, 50)
        drag(page, 65, 70, 80, 90)  # A corner,
        drag(page, 25, 50, 10, 55)  # and then a side.
        drag(page, 160, 60, 120, 20)
        page.locator("#class-list").get_by_role("button", name=MARKUP).click()  # Of the next box.
        drag(page, 170, 70, 190, 90)
        drawn = [[10, 30, 80, 90, 0], [*RIGHT, 0], [170, 70, 190, 90, 1]]
        assert saved(page, run) == [None, drawn]

        press(page, "h")
        expect(page.locator("#canvas-sign")).to_contain_text("hidden")
        drag(page, 90, 5, 110, 15)
        expect(page.locator("#canvas rect.box")).to_have_count(3)
        page.locator("#accept").dblclick()
        expect(page.locator("#image-name")).not_to_have_text(FIRST)
        assert saved(page, run) == [drawn, None] and len(load_corrections(run).images) == 1

        page.locator("#previous").click()
        expect(page.locator("#image-state")).to_have_text("Done")
        press(page, "r")
        assert saved(page, run) == [None, None]
        page.locator("#notice").get_by_role("button", name="Undo").click()
        assert saved(page, run) == [drawn, None]


def test_correcting_with_the_keyboard_and_coming_back(window, run):
    with serving(run) as address, tab(window, address, "#editor/2") as page:
        press(page, "s", *["ArrowRight"] * 4, "2")
        assert saved(page, run, "2.png") == [None, [[24, 20, 64, 60, 1]]]
        press(page, "Control+z", "Control+z")  # All of the arrows were one step.
        assert saved(page, run, "2.png") == [None, None]
        press(page, "Delete", "b")  # The box was still selected.
        assert saved(page, run, "2.png") == [None, [[88, 38, 112, 62, 0]]]
        page.locator("#queue button:not([aria-current=true])").first.click()
        expect(page.locator("#image-name")).not_to_have_text("2.png")
        press(page, "Control+z")
        expect(page.locator("#notice")).to_contain_text("on another image, 2.png")
        assert saved(page, run, "2.png")[1]
        with page.expect_response("**/api/place"):
            press(page, "Control+z")
        assert saved(page, run, "2.png") == [None, []]
    with serving(run) as address, tab(window, address, "") as page:
        expect(page.locator("#image-name")).to_have_text("2.png")
        expect(page.locator("#image-state")).to_have_text("Draft")


def test_changes_survive_a_second_window_and_a_lost_answer(window, run):
    with ExitStack() as first_server:
        address = first_server.enter_context(serving(run))
        with tab(window, address) as page:
            point_at(page, 120, 20)
            page.mouse.down()
            point_at(page, 160, 60)
            with tab(window, address) as second:
                press(second, "b")
                saved(second, run)
            page.mouse.up()
            assert sorted(saved(page, run)[1]) == [[*LEFT, 0], [88, 38, 112, 62, 0], [*RIGHT, 0]]

            def save_and_die(route):
                route.fetch()
                first_server.close()
                route.abort()

            page.route("**/api/work/*", save_and_die, times=1)
            press(page, "e")
            expect(page.locator("#saved")).to_contain_text("Not saved")
            drag(page, 120, 20, 160, 60)
            with serving(run, int(address.split(":")[2].split("/")[0])):
                assert saved(page, run) == [None, [[*RIGHT, 0]]]


def test_the_gallery_the_crops_the_tags_and_the_classes(window, run):
    doubts = [TagDoubt("1.png", "bird", "wrong", 0.9), TagDoubt("2.png", MARKUP, "missing", 0.8)]
    write_tag_audit(run, doubts)
    write_extents(run, [ClassExtent("bird", "part", True, [ExtentExample(FIRST, LEFT, BOTH)])])
    with serving(run) as address, tab(window, address) as page:
        page.get_by_role("link", name="Crops").click()
        expect(page.locator(".crop").first).to_contain_text("4.png")  # The least sure.
        page.locator(".crop").first.click()
        press(page, "Delete")
        expect(page.locator(".crop")).to_have_count(4)
        page.locator(".crop").first.click()
        press(page, "2")
        expect(page.locator(".crop")).to_have_count(3)

        page.get_by_role("link", name="Tags").click()
        expect(page.locator("#tag-title")).to_have_text("Remove “bird”?")
        press(page, "y", "n")
        expect(page.locator("#tags-open")).to_be_empty()

        page.locator("#tabs").get_by_role("link", name="Classes").click()
        page.get_by_role("button", name="The whole").click()
        expect(page.locator(".extent")).to_contain_text("your choice")
        page.get_by_label("The name of bird").fill("owl")
        press(page, "Enter")
        page.get_by_label("A new class").fill("fox")
        press(page, "Enter")
        expect(page.locator("#class-rows tr")).to_have_count(3)

        page.get_by_role("link", name="Gallery").click()
        expect(page.locator("#gallery-grid .thumbnail")).to_have_count(5)
        page.locator("#gallery-filters [name=label]").select_option(label=MARKUP)
        expect(page.locator("#gallery-count")).to_have_text("1 of 5 images")
        page.locator("#gallery-grid .thumbnail").click()
        expect(page.locator("#image-name")).to_have_text("3.png")
        expect(page.locator("#canvas text")).to_have_text(MARKUP)

    said = load_corrections(run)
    assert said.classes == ["owl", MARKUP, "fox"] and said.extents == {0: "whole"}
    assert {name: x.to for name, (x,) in said.verdicts.items()} == {"4.png": None, "3.png": 1}
    assert {name: x.accepted for name, (x,) in said.tags.items()} == {"1.png": True, "2.png": False}
    assert not said.images


def test_retraining_and_using_the_model(window, toy, toy_run, tmp_path, monkeypatch):
    run = Run(shutil.copytree(toy_run, tmp_path / "run"))
    for index in range(1, 5):
        correct(run.first, f"00{index}.jpg", ([1, 2, 30, 40], index % 2))
    has_drawn, train = threading.Event(), retraining.train_next_model
    monkeypatch.setattr(retraining, "train_next_model", lambda *x: has_drawn.wait(30) and train(*x))
    with serving(run.first) as address, tab(window, address) as page:
        page.get_by_role("button", name="Retrain").click()
        expect(page.get_by_role("button", name="Cancel")).to_be_visible()
        press(page, "b")
        _, draft = saved(page, run.first, "000.jpg")
        has_drawn.set()
        expect(page.locator("#notice")).to_contain_text("Model 1 is ready", timeout=120_000)
        expect(page.locator("#image-name")).to_have_text("000.jpg")
        expect(page.locator("#canvas rect.box")).to_have_count(len(draft))
        assert saved(page, run.first, "000.jpg") == [None, draft]
        assert sum(x.verified is not None for x in run.current().records()) == 4

        page.get_by_role("button", name="See how it did").click()
        expect(page.locator("#verdict-summary")).to_contain_text("cross-validation on 4 images")
        expect(page.locator("#scores td:first-child")).to_have_text(["All classes", "bird", "cat"])
        page.locator("#photo-file").set_input_files(toy / "JPEGImages/005.jpg")
        expect(page.locator("#photo-title")).to_contain_text("Model 1 finds")
        page.get_by_role("button", name="Close").click()
        with page.expect_download() as labels:
            page.get_by_role("button", name="Download the labels").click()
        assert "annotations.json" in zipfile.ZipFile(labels.value.path()).namelist()
        assert "model 1" in page.request.get(f"{address}report").text()
        page.get_by_role("button", name="Make current").click()
        expect(page.locator("#use-title")).to_have_text("Use model 0")
        assert run.current().number == 0
