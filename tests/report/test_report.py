import re
import shutil

import pytest
from bs4 import BeautifulSoup

from spdl_d2 import write_report
from spdl_d2.runs.extents import ClassExtent, write_extents
from spdl_d2.runs.folder import ModelFolder
from spdl_d2.runs.tag_audit import TagDoubt, write_tag_audit
from tests.evaluation.test_record import record_example
from tests.helpers import ROOT, write_image
from tests.review.browser import MARKUP, chromium
from tests.review.runs import BOTH, LEFT, RIGHT, SIZE, WHOLE, boxes, correct, write_run

CLASSES = ["bird", MARKUP, "dog"]
HEALTHY = [boxes((LEFT, 0)), boxes((RIGHT, 1)), boxes((LEFT, 2)), boxes()]


def read_report(run, **options):
    return BeautifulSoup(write_report(run.path, **options).read_text(), "html.parser")


def verdicts(page):
    rows = [row.find_all("td") for row in page.table.find_all("tr")[1:]]
    return [(cells[0].text, cells[1].text) for cells in rows]


def warnings(page):
    return [item.b.text.rstrip(":.") for item in page.select(".advice")]


def gallery(page, heading):
    return page.find("h3", string=heading).find_next(class_="gallery")


def test_without_true_boxes_no_class_is_called_good(tmp_path):
    page = read_report(write_run(tmp_path, HEALTHY, [*CLASSES, "unused"]))
    assert verdicts(page) == [("unused", "No images")] + [(x, "Not known") for x in CLASSES]
    assert page.table.text.count("a verdict takes true boxes") == 3
    assert not warnings(page) and "has not been measured" in page.body.text
    opening, details = page.body.text.split("How training went")
    assert not re.search("W0|CorLoc", opening) and "mAP" not in details


def test_what_gives_failure_away_is_told_with_what_to_do(tmp_path):
    labels = [boxes((WHOLE, 0)), boxes((BOTH, 1)), boxes((LEFT, 2))]
    seeds = {1: boxes((LEFT, 1), (RIGHT, 1), candidate=True)}
    page = read_report(write_run(tmp_path, labels, CLASSES, seeds))
    assert warnings(page) == ["Boxes fill most of the image", "One box for a crowd", "No negatives"]
    assert [word for _, word in verdicts(page)] == ["Check the boxes"] * 2 + ["Not known"]
    fills, crowd, _ = (item.text for item in page.select(".advice"))
    assert "bird" in fills and MARKUP in crowd and "spdl review" in crowd


def test_seed_boxes_that_disagree_with_the_labels_are_a_warning(tmp_path):
    page = read_report(write_run(tmp_path, HEALTHY, CLASSES, {0: boxes((RIGHT, 0))}))
    assert warnings(page) == ["Unsure where the boxes go"]
    assert verdicts(page)[0] == ("bird", "Check the boxes")


def test_an_evaluation_gives_the_verdicts_and_the_worst_mistakes(tmp_path):
    run = write_run(tmp_path, HEALTHY, CLASSES)
    record_example(run)
    page = read_report(run)
    assert verdicts(page) == [("bird", "Fair"), (MARKUP, "Fair"), ("dog", "Not known")]
    assert "Finds 1 of 3, with 3 false alarms." in page.table.text
    assert page.select_one(".headline b").text == "48.3"
    assert warnings(page) == ["Room to improve"] and "Box one image of each" in page.body.text
    assert page.find("h2", string="The score threshold").find_next(class_="row").svg
    assert "trained on 3 of these images" in page.body.text
    assert len(gallery(page, "Misses").select(".true.marked")) == 2
    assert "dog 0.95: on background" in gallery(page, "False alarms").figcaption.text


def test_the_advice_counts_the_boxed_images_that_a_class_has_had(tmp_path):
    labels = [*[boxes((LEFT, 0), verified=True)] * 5, *HEALTHY]
    run = write_run(tmp_path, labels, CLASSES, stored={x: {"verified": True} for x in range(5)})
    record_example(run)
    advice = read_report(run).select_one(".advice").text
    assert "so far (bird 5)" in advice and "as many again, and one of each other class" in advice


def test_an_untagged_find_shows_its_stored_box(tmp_path):
    stored = {3: {"scores": {"1": 0.8}, "top_boxes": {"1": RIGHT}}}
    page = read_report(write_run(tmp_path, HEALTHY, CLASSES, stored=stored))
    (box,) = gallery(page, "Not tagged, but found").select(".box")
    assert box["style"] == "left: 60.0%; top: 20.0%; width: 20.0%; height: 40.0%"


def test_the_audit_and_the_extents_are_shown(tmp_path):
    run = write_run(tmp_path, HEALTHY, CLASSES, stored={0: {"top_boxes": {"2": RIGHT}}})
    rows = [("00.png", "bird", "wrong", 0.9, "dog"), ("00.png", "dog", "missing", 0.8)]
    write_tag_audit(run, [TagDoubt(*row) for row in rows])
    write_extents(run, [ClassExtent("bird", "whole"), ClassExtent("dog", "part", True, (), MARKUP)])
    page = read_report(run)
    assert "Tagged bird; dog?" in gallery(page, "Tagged, but not seen").figcaption.text
    assert len(gallery(page, "Not tagged, but found").select(".box")) == 1
    first = [cell.text for cell in page.select(".extents td")[:3]]
    assert first == ["dog", "a part of an object In doubt", MARKUP]


def test_corrections_give_a_verdict_and_the_rest_are_ranked_by_their_scores(tmp_path):
    labels = [*[boxes((LEFT, 0))] * 5, boxes((LEFT, 1)), boxes((LEFT, 2))]
    run = write_run(tmp_path, labels, CLASSES, stored={6: {"scores": {"2": 0.8}}})
    for index in range(5):
        correct(run, f"{index:02}.png", (RIGHT if index else LEFT, 0))
    page = read_report(run)
    assert verdicts(page) == [("bird", "Poor"), ("dog", "Not known"), (MARKUP, "Not known")]
    assert "found 1 of 5, and 4 of its boxes were wrong" in page.table.text


def test_a_format_1_run_detects_that_box_in_its_moved_images(tmp_path):
    run = ModelFolder(shutil.copytree(ROOT / "tests/stored/format1/run", tmp_path / "run"))
    assert "image not found" in read_report(run).body.text
    for record in run.records():
        write_image(tmp_path / "moved" / record.name, (96, 72))
    page = read_report(run, images=tmp_path / "moved")
    found = gallery(page, "Not tagged, but found")
    assert len(found.select(".box")) == len(found.select("figure")) > 0
    assert "image not found" not in page.body.text


def test_unscored_stages_and_unused_corrections(tmp_path):
    run = write_run(tmp_path, HEALTHY, CLASSES)
    (last,) = run.read("results.json")["stages"]
    scored = last | {"mAP": 80.0, "AP75": 30.0, "AP": {"bird": 80.0}}
    run.write("results.json", {"stages": [last | {"name": "unscored"}, scored]})
    correct(run, "00.png", (RIGHT, 0))
    page = read_report(run)
    assert verdicts(page)[-1] == ("bird", "Good")
    assert [x.text for x in page.select(".headline b")] == ["80.0", "30.0"]
    assert warnings(page) == ["Corrections that this model has not learnt from"]
    assert len(page.select(".box.true")) == 1


def test_the_page_stands_alone_in_a_browser_and_keeps_text_as_text(tmp_path):
    run = write_run(tmp_path, HEALTHY, CLASSES)
    record_example(run)
    address, events = write_report(run.path).as_uri(), []
    with chromium() as window:
        page = window.new_page()
        for kind in ("request", "dialog", "pageerror"):
            page.on(kind, lambda event: events.append(getattr(event, "url", event)))
        page.goto(address)
        assert events == [address]
        assert page.get_by_role("link", name=MARKUP).count() == 1
        assert set(page.evaluate("[...document.images].map(x => x.naturalWidth)")) == {SIZE[0]}
        frame = page.locator(".frame").first
        outer, inner = frame.bounding_box(), frame.locator(".true").first.bounding_box()
        assert outer["width"] >= 300 and outer["width"] / outer["height"] == pytest.approx(2, 0.01)
        assert (inner["x"] - outer["x"]) / outer["width"] == pytest.approx(LEFT[0] / SIZE[0], 0.02)
        page.set_viewport_size({"width": 375, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
