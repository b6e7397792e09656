"""What `train --from` keeps of the earlier run."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from spdl_d2 import ScoredBoxes, SpdlError, train
from spdl_d2.runs.correction_file import TagDecision, changing_corrections
from spdl_d2.runs.corrections import with_boxes
from spdl_d2.runs.folder import ModelFolder
from spdl_d2.runs.inheriting import Inheritance
from spdl_d2.structures.boxes import NO_BOXES
from spdl_d2.structures.evidence import TagEvidence
from spdl_d2.structures.records import TaggedSet
from tests.helpers import TINY, read_json, voc_xml, write, write_image
from tests.review.runs import correct

GIVEN = [5, 6, 50, 60]


def test_continuing_adds_to_the_images_tags_boxes_and_validation_set(toy, tmp_path, spdl):
    old, new, val = (tmp_path / name for name in ("old", "new", "val"))
    shutil.copytree(toy / "JPEGImages", old)
    val.mkdir()
    shutil.move(old / "011.jpg", val)
    for name in ("000", "003"):  # The second's box overrules its tag "cat".
        write(tmp_path / f"boxes/{name}.xml", voc_xml([("bird", (6, 7, 50, 60), 0)]))
    held_out = {"val": val, "val_boxes": toy / "Annotations"}
    first, second = tmp_path / "first", tmp_path / "second"
    train(old, first, tags=toy / "tags.csv", boxes=tmp_path / "boxes", settings=TINY, **held_out)

    write_image(new / "001.jpg", (96, 72))  # Another image of a name that the run has.
    shutil.copy(old / "000.jpg", new / "again.jpg")
    shutil.copy(old / "003.jpg", new)
    write(new / "tags.csv", "image,tags\n001.jpg,ant\nagain.jpg,ant\n003.jpg,bird;cat\n")
    moved = old.rename(tmp_path / "moved")
    with pytest.raises(SpdlError, match=r"9 of the 11 images .* gone.*--from-images"):
        train(new, second, from_run=first)
    assert not second.exists()

    said = spdl("train", new, "--out", second, "--from", first, "--from-images", moved)
    assert "9 more images" in said and "in round 2: " in said and "total_loss" in said
    model = ModelFolder(second)
    records = {record.name: record for record in model.records()}
    assert model.classes() == ["bird", "cat", "ant"] and len(records) == 12
    assert (records["001.jpg"].tags, records["moved/001.jpg"].tags) == ([2], [1])
    assert records["003.jpg"].tags == [0] and records["003.jpg"].verified is not None
    assert records["002.jpg"].unknown == (2,) and records["003.jpg"].unknown == ()
    again = records["again.jpg"]
    assert again.tags == [0, 2] and again.verdicts.confirmed.boxes.tolist() == [GIVEN]
    labels = model.labels()[list(records).index("again.jpg")]
    assert labels.boxes.tolist().count(GIVEN) == 1 and 2 in labels.classes
    assert read_json(second / "results.json")["stages"][-1]["mAP"] is not None


@pytest.mark.parametrize(
    ("given", "others", "incomplete", "tags", "unknown"),
    [
        ([2], [2], False, [0, 2], ()),  # The new tags are all about a new class.
        ([1], [0], False, [1], (2,)),  # They know of birds, and say that it has none.
        ([1], [0], True, [1], (0, 2)),  # The same, but a gap says nothing.
        ([2], [2], True, [0, 2], (1,)),
        ([], [0, 2], True, [0], (2,)),  # It is given without any tag.
        (None, [2], False, [0], (2,)),  # It is not given again.
    ],
)
def test_new_tags_speak_for_the_classes_that_they_use(
    toy_run, given, others, incomplete, tags, unknown
):
    earlier = Inheritance.of(ModelFolder(toy_run))
    bird = earlier.origin.records()[0]
    records = [replace(bird, name="new", image_id="new", digest="new", tags=others)]
    if given is not None:
        gaps = tuple(x for x in range(3) if incomplete and x not in given)
        records += [replace(bird, tags=given, unknown=gaps)]
    new = TaggedSet(["bird", "cat", "ant"], records)
    found = earlier.added_to(new, incomplete=incomplete)[0].records
    assert len(found) == 13 and (found[1].name, found[1].tags) == (bird.name, tags)
    assert found[1].unknown == unknown
    assert len(earlier.added_to(new, only_new=True)[0].records) == len(records)


def test_corrections_hold_until_the_files_say_something_new(toy, tmp_path):
    table = shutil.copy(toy / "tags.csv", tmp_path)
    write(tmp_path / "boxes/004.xml", voc_xml([("bird", (6, 7, 50, 60), 0)]))
    quick = [*TINY, "SPDL.ITERATIONS", 0]

    def trained(name, **options):
        train(toy / "JPEGImages", tmp_path / name, tags=table, boxes=tmp_path / "boxes", **options)
        records = ModelFolder(tmp_path / name).records()
        return [x.tags for x in records[:5]], records[4].verified.boxes.tolist()

    assert trained("a", settings=quick) == ([[0], [1], [0], [0, 1], [0]], [GIVEN])
    correct(ModelFolder(tmp_path / "a"), "004.jpg", ([1, 2, 30, 40], 1))
    with changing_corrections(ModelFolder(tmp_path / "a")) as said:
        said.tags["000.jpg"] = [TagDecision(0, "wrong", True, instead=1)]
        said.tags["001.jpg"] = [TagDecision(0, "missing", True)]
        said.tags["002.jpg"] = [TagDecision(1, "missing", False)]
        said.tags["003.jpg"] = [TagDecision(1, "wrong", False)]
    decided = [[1], [0, 1], [0], [0, 1], [1]], [[1, 2, 30, 40]]
    assert trained("b", from_run=tmp_path / "a") == decided
    assert trained("c", from_run=tmp_path / "b") == decided

    text = (toy / "tags.csv").read_text().replace("002.jpg,bird", "002.jpg,bird;cat")
    write(tmp_path / "tags.csv", text.replace("003.jpg,bird;cat", "003.jpg,bird"))
    write(tmp_path / "boxes/004.xml", voc_xml([("bird", (8, 7, 50, 60), 0)]))
    changed = [[1], [0, 1], [0, 1], [0], [0]], [[7, 6, 50, 60]]
    assert trained("d", from_run=tmp_path / "c") == changed


def test_a_tag_that_a_correction_removed_does_not_come_back(toy_run):
    earlier = Inheritance.of(ModelFolder(toy_run))
    new = TaggedSet(earlier.known.classes, earlier.origin.records())
    earlier.known.records[0] = with_boxes(earlier.known.records[0], NO_BOXES)
    corrected = earlier.added_to(new)[0].records[0]
    assert corrected.tags == [] and len(corrected.verified) == 0


def test_a_former_name_means_the_class_that_was_renamed(toy_run):
    earlier = replace(Inheritance.of(ModelFolder(toy_run)), former_names={"Kitten": 1})
    boxes = ScoredBoxes([GIVEN, GIVEN], [2, 3], [1, 1], verified=True)
    record = replace(earlier.origin.records()[0], digest="new", tags=[2, 3], verified=boxes)
    new = TaggedSet(["bird", "cat", "kitten", "owl"], [record])
    found, _ = earlier.added_to(new, only_new=True)
    assert found.classes == ["bird", "cat", "owl"]
    assert found.records[0].tags == found.records[0].verified.classes.tolist() == [1, 2]


def test_a_new_class_is_unknown_in_a_boxed_image_too(toy_run):
    earlier = Inheritance.of(ModelFolder(toy_run))
    boxed = with_boxes(earlier.known.records[0], ScoredBoxes([GIVEN], [0], [1]))
    earlier.known.records[0] = boxed
    ant = replace(earlier.origin.records()[1], name="new", image_id="new", digest="new", tags=[2])
    found = earlier.added_to(TaggedSet(["bird", "cat", "ant"], [ant]))[0].records[1]
    assert found.unknown == (2,) and found.verified is boxed.verified
    everything = np.ones((1, 3), bool)
    (believed,) = TagEvidence(everything, everything, everything, ~everything).believed([found])
    assert (believed.tags, believed.unknown) == ([0], (2,))
