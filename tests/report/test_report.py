import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.helpers import TINY, write

HOSTILE = "<img src=x onerror=alert(1)> & 猫"


def test_the_page_stands_alone_in_a_browser_and_keeps_text_as_text(toy, tmp_path, spdl):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("no Chromium on the PATH")
    tags = write(tmp_path / "t.csv", (toy / "tags.csv").read_text().replace("cat", HOSTILE))
    spdl("train", toy / "JPEGImages", "--tags", tags, "--out", tmp_path / "run", *TINY)
    spdl("report", tmp_path / "run")
    address, events = (tmp_path / "run/report.html").as_uri(), []
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        for kind in ("request", "dialog", "pageerror"):
            page.on(kind, lambda event: events.append(getattr(event, "url", event)))
        page.goto(address)
        assert events == [address]
        assert page.get_by_role("cell", name=HOSTILE).count() == 1
        assert page.locator("h2").count() == 5
        assert page.locator("svg").count() == 2
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) >= 21 and set(widths) == {96}
        frame = page.locator(".frame:has(.box)").first
        outer, inner = frame.bounding_box(), frame.locator(".box").first.bounding_box()
        assert outer["width"] / outer["height"] == pytest.approx(96 / 72, 0.01)
        assert 0 < inner["width"] <= outer["width"] + 1
        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
