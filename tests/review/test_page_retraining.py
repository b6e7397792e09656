"""What is said on the page, in a real browser, reaches a model that is really trained."""

import shutil
import threading
import zipfile
from functools import partial

import numpy as np
from playwright.sync_api import expect

from spdl_d2.export.onnx.tracing import is_our_file
from spdl_d2.review import retraining
from spdl_d2.runs.correction_file import load_corrections
from spdl_d2.runs.extents import ClassExtent, ExtentExample, write_extents
from spdl_d2.runs.run import Run
from spdl_d2.runs.tag_audit import TagDoubt, write_tag_audit
from spdl_d2.structures.boxes import iou_xyxy
from tests.review.driving import drag, press, saved, serving, tab
from tests.review.runs import correct
from tests.small.conftest import QUICK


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


def test_the_small_detector_is_trained_stopped_continued_and_downloaded(
    window, toy_run, tmp_path, monkeypatch
):
    run = Run(shutil.copytree(toy_run, tmp_path / "run"))
    train = partial(retraining.ensure_small, size=96, settings=QUICK)
    shares, has_cancelled = [], threading.Event()

    def waiting_halfway(model, images, on_step):
        def report(share):
            shares.append(share)
            assert share < 0.5 or has_cancelled.wait(120)
            on_step(share)

        return train(model, images=images, on_step=report)

    monkeypatch.setattr(retraining, "ensure_small", waiting_halfway)
    with serving(run.first) as address, tab(window, address) as page:
        assert page.request.get(f"{address}downloads/model.onnx?small").status == 409
        page.get_by_role("link", name="Models").click()
        page.get_by_role("button", name="Train a small detector").click()
        expect(page.locator("#retraining-bar")).to_have_js_property("value", 0.25, timeout=120_000)
        page.get_by_role("button", name="Cancel").click()
        expect(page.locator("#retraining-step")).to_have_text("Stopping")
        has_cancelled.set()
        expect(page.locator("#notice")).to_contain_text("was stopped")
        expect(page.locator("#retrain")).to_have_text("Retrain")
        page.get_by_role("button", name="Train a small detector").click()
        expect(page.locator("#notice")).to_contain_text("of model 0 is ready", timeout=120_000)
        assert shares == [0.25, 0.5, 0.75, 1]
        with page.expect_download(timeout=120_000) as download:
            page.get_by_role("button", name="Download the small detector").click()
        assert download.value.suggested_filename == "model-0-small.onnx"
        assert is_our_file(download.value.path())
        expect(page.locator("#notice")).to_contain_text("that it did not train on")


def test_every_kind_of_answer_reaches_the_retrained_model(window, toy_run, tmp_path):
    run = Run(shutil.copytree(toy_run, tmp_path / "run"))
    untagged = next(x for x in run.first.records() if list(x.tags) == [1])
    write_tag_audit(run.first, [TagDoubt(untagged.name, "bird", "missing", 0.9)])
    example = ExtentExample("000.jpg", [1, 2, 9, 9], [1, 2, 30, 40])
    write_extents(run.first, [ClassExtent("bird", "part", True, [example])])
    with serving(run.first) as address, tab(window, address, "#editor/11") as page:
        page.get_by_role("link", name="Crops").click()
        page.locator(".crop").first.click()
        press(page, "Delete")
        page.get_by_role("link", name="Tags").click()
        expect(page.locator("#tag-title")).to_have_text("Add “bird”?")
        press(page, "y")
        page.locator("#tabs").get_by_role("link", name="Classes").click()
        page.get_by_role("button", name="The whole").click()
        page.get_by_label("The name of bird").fill("owl")
        press(page, "Enter")
        page.get_by_label("A new class").fill("fox")
        press(page, "Enter")
        expect(page.locator("#class-rows tr")).to_have_count(3)
        page.get_by_role("link", name="Correct").click()
        expect(page.locator("#accept")).to_be_visible()
        expect(page.locator("#accept")).to_be_enabled()
        press(page, "e", "3")
        drag(page, 10, 10, 40, 40)
        press(page, "Enter")
        assert saved(page, run.first, "011.jpg") == [[[10, 10, 40, 40, 2]], None]
        page.locator("#retrain").click()
        expect(page.locator("#notice")).to_contain_text("Model 1 is ready", timeout=120_000)

    model = run.current()
    assert model.classes() == ["owl", "cat", "fox"]
    assert model.config().SPDL.OBJECTS.EXTENTS == [["owl", "whole"]]
    labels = dict(zip((x.name for x in model.records()), model.labels(), strict=True))
    assert 0 in labels[untagged.name].classes
    assert labels["011.jpg"].classes.tolist() == [2]
    ((name, (rejected,)),) = load_corrections(model).verdicts.items()
    there = iou_xyxy(labels[name].boxes, np.array([rejected.box]))[:, 0] >= 0.5
    assert rejected.label not in labels[name].classes[there]
