"""The page in a real browser, against a real server. Only the training is a stand-in."""

import threading
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
from playwright.sync_api import expect

from spdl_d2.review.server import open_server
from spdl_d2.review.workspace import Workspace
from spdl_d2.runs.corrections import read_box_lists
from tests.review.browser import MARKUP, chromium
from tests.review.runs import LEFT, RIGHT, boxes, write_run

FIRST = "<b>a & b.png"
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def window():
    with chromium() as context:
        yield context


@pytest.fixture
def run(tmp_path):
    names = [FIRST, *(f"{index}.png" for index in range(4))]
    return write_run(tmp_path, [boxes((LEFT, 0))] * 5, ["bird", MARKUP], names=names)


@contextmanager
def serving(run, retrain=None, port=0):
    with open_server(Workspace(run, retrain), port) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.05,))
        thread.start()
        try:
            yield server.port
        finally:
            server.shutdown()
            thread.join()


@contextmanager
def tab(window, port):
    """It fails if the page raises an error, shows an alert, or asks anyone but its server."""
    page, trouble, address = window.new_page(), [], f"http://127.0.0.1:{port}/"
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("dialog", lambda dialog: trouble.append(dialog.message))
    page.on("request", lambda x: x.url.startswith(address) or trouble.append(x.url))
    page.goto(address)
    expect(page.locator("#image-name")).not_to_be_empty()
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


def saved(page, run):
    """The first image's rows of x1, y1, x2, y2 and class on disk, or None."""
    expect(page.locator("#saved")).not_to_contain_text("Saving")
    items = read_box_lists(run).get(FIRST)
    return items and np.round([[*item["box"], item["label"]] for item in items]).tolist()


def test_correcting_with_the_mouse(window, run):
    with serving(run) as port, tab(window, port) as page:
        expect(page.locator("#image-name")).to_have_text(FIRST)
        drag(page, 40, 40, 45, 50)
        assert saved(page, run) == [[25, 30, 65, 70, 0]]
        drag(page, 65, 70, 80, 90)  # A corner,
        drag(page, 25, 50, 10, 55)  # and then a side.
        drag(page, 160, 60, 120, 20)
        page.get_by_role("button", name=MARKUP).click()
        assert saved(page, run) == [[10, 30, 80, 90, 0], [*RIGHT, 1]]

        point_at(page, 100, 10)
        for _ in range(6):
            page.mouse.wheel(0, -100)
        page.wait_for_function("() => document.getElementById('canvas').viewBox.baseVal.width < 45")
        drag(page, 98, 8, 101, 11)
        assert saved(page, run)[2] == [98, 8, 101, 11, 1]
        page.get_by_role("button", name="Delete").click()
        assert len(saved(page, run)) == 2
        page.get_by_role("button", name="Mark as empty").click()
        assert saved(page, run) == []
        page.get_by_role("button", name="Undo").click()
        assert len(saved(page, run)) == 2
        page.reload()
        expect(page.locator("#canvas rect.box")).to_have_count(2)


def test_correcting_with_the_keyboard_and_retraining(window, run, retrain):
    with serving(run, retrain) as port, tab(window, port) as page:
        press(page, "s", "ArrowRight", "Shift+ArrowDown", "2")
        assert saved(page, run) == [[21, 20, 61, 61, 1]]
        press(page, "Delete", "b")
        assert saved(page, run) == [[88, 38, 112, 62, 1]]
        press(page, "n", *["Control+z"] * 5)  # Undo goes back to the image, and to no correction.
        assert saved(page, run) is None
        press(page, *["Enter"] * 4)
        assert saved(page, run) == [[*LEFT, 0]]
        expect(page.locator("#tally")).to_have_text("4 of 5 corrected")

        page.get_by_role("button", name="Retrain").click()
        expect(page.locator("#result-title")).to_have_text("Too close to tell: mAP 100.0 → 0.0")
        expect(page.locator("#result-folder")).to_have_text(str(run.path / "retrained/1"))
        expect(page.locator("#result figure")).to_have_count(3)
        press(page, "Escape")
        expect(page.locator("#canvas rect.box")).to_have_attribute("x", str(RIGHT[0]))


def test_changes_survive_a_second_tab_and_a_stopped_server(window, run):
    with ExitStack() as first_server:
        port = first_server.enter_context(serving(run))
        with tab(window, port) as page:
            with tab(window, port) as second:
                press(second, "b")
                expect(page.locator("#canvas rect.box")).to_have_count(2)
            first_server.close()
            press(page, "e")
            expect(page.locator("#saved")).to_contain_text("Not saved")
            with serving(run, port=port):
                expect(page.locator("#saved")).to_have_text("All changes saved")
                assert saved(page, run) == []
