import numpy as np
import pytest
from PIL import Image, ImageDraw

import spdl_d2
from spdl_d2.runs.evidence import read_evidence
from spdl_d2.runs.folder import ModelFolder
from spdl_d2.runs.tag_audit import TagDoubt, read_tag_audit, write_tag_audit
from tests.helpers import TINY, tiny_prior, write

COLOURS = ["blue", "green", "red"]
WRONG = {"00.png": "red", "01.png": "blue"}


def write_squares(root):
    """48 images of a square each. The first 42 are tagged, and two of those wrongly."""
    random, rows = np.random.default_rng(0), ["image,tags"]
    (root / "JPEGImages").mkdir()
    for index in range(48):
        image = Image.fromarray(random.integers(110, 130, (72, 96, 3), dtype=np.uint8))
        name, colour, x = f"{index:02}.png", COLOURS[index % 3], random.integers(2, 40)
        ImageDraw.Draw(image).rectangle((x, 10, x + 50, 60), colour)
        image.save(root / "JPEGImages" / name)
        rows.append(f"{name},{WRONG.get(name, colour)}")
    write(root / "tags.csv", "\n".join(rows[:43]))
    return root


def train(folder, out, *settings, **options):
    images, settings = (
        folder / "JPEGImages",
        [*TINY, "SPDL.ITERATIONS", 1, "SPDL.EPOCHS", 0, *settings],
    )
    spdl_d2.train(
        images, out, tags=folder / "tags.csv", untagged=images, settings=settings, **options
    )
    return ModelFolder(out)


def test_a_run_audits_wrong_tags_leaves_them_out_and_learns_from_untagged_images(tmp_path):
    run = train(write_squares(tmp_path), tmp_path / "run")
    wrong = [(x.image, x.name) for x in read_tag_audit(run) if x.problem == "wrong"]
    assert set(wrong[:2]) == set(WRONG.items())
    assert [x.tags for x in run.records()[:2]] == [[2], [0]]  # They stay as they were given.
    assert "Training began without 2 tags" in spdl_d2.write_report(run.path).read_text()
    init = zip(run.records(), run.trained_on("W0"), strict=True)
    taught = {x.name: {COLOURS[label] for label in found.classes} for x, found in init}
    assert not any(name in taught[image] for image, name in WRONG.items())
    assert [taught[f"{x}.png"] for x in (45, 46, 47)] == [{x} for x in COLOURS]


@pytest.mark.parametrize("config", ["selfpaced", "disc"])
def test_without_evidence_an_untagged_image_is_no_negative(toy, tmp_path, config):
    write(tmp_path / "tags.csv", "image,tags\n000.jpg,bird\n001.jpg,cat\n003.jpg,bird\n")
    (tmp_path / "JPEGImages").symlink_to(toy / "JPEGImages")
    settings = "SPDL.EVIDENCE.ENABLED", False
    run = train(tmp_path, tmp_path / "run", *settings, config=config, incomplete=True)
    assert len(run.records()) == 12 and len(run.trained_on("W0")) == 3
    assert all(len(found) for found in run.trained_on("W1")) and read_tag_audit(run) is None


def test_names_in_the_audit_stay_text(tmp_path):
    run, doubts = ModelFolder(tmp_path), [TagDoubt("=a,b.jpg", "-x", "wrong", 0.5, "@y")]
    write_tag_audit(run, doubts)
    assert read_tag_audit(run) == doubts
    assert "\"'=a,b.jpg\",'-x,wrong,0.5,'@y" in (tmp_path / "tag_audit.csv").read_text()


def test_with_the_prior_the_untagged_images_are_clustered_too(tmp_path, monkeypatch):
    monkeypatch.setattr("spdl_d2.methods.evidence.beliefs._FEWEST_TO_GUESS", 100)
    with tiny_prior():
        run = train(write_squares(tmp_path), tmp_path / "run", "SPDL.ITERATIONS", 0)
    rows, labels = read_evidence(run).present[42:].nonzero()
    assert len(rows) and (labels == rows % 3).all()
