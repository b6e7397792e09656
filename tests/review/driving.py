"""Serving a run, and working its page as a person does."""

import threading
from contextlib import contextmanager

import numpy as np
from playwright.sync_api import expect

from spdl_d2.api.review import page_writers
from spdl_d2.review.server import open_server
from spdl_d2.review.workspace import Workspace
from spdl_d2.runs.correction_file import load_corrections
from spdl_d2.runs.run import Run

FIRST = "<b>a & b.png"
expect.set_options(timeout=30_000)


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


def port_of(address):
    return int(address.split(":")[2].split("/")[0])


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


def click(page, x, y):
    drag(page, x, y, x, y)


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def saved(page, run, name=FIRST):
    """An image's correction and draft on disk, each as rows of x1, y1, x2, y2 and class."""
    expect(page.locator("#saved")).to_have_text("All saved")
    work = load_corrections(run).work(name)
    return [x and np.round([[*item["box"], item["label"]] for item in x]).tolist() for x in work]
