import json
import shutil

import pytest

from spdl_d2 import SpdlError
from spdl_d2.export.folder import ExportFolder
from spdl_d2.structures.boxes import NO_BOXES
from spdl_d2.utils.files import file_digest
from tests.export.conftest import FOUND, MODEL_BOXES, files_in
from tests.helpers import write

OTHER = {"deep/z.png": MODEL_BOXES}


@pytest.mark.parametrize("first", ["coco", "voc", "yolo", "label-studio", "csv"])
def test_a_second_export_leaves_nothing_of_the_first(export, tmp_path, first):
    export(first, draw=True)
    out, fresh = export("yolo", OTHER), export("yolo", OTHER, out=tmp_path / "fresh")
    assert [x.relative_to(out) for x in sorted(out.rglob("*"))] == [
        x.relative_to(fresh) for x in sorted(fresh.rglob("*"))
    ]
    assert len(files_in(tmp_path / "photos")) == 4


def test_the_same_boxes_may_lie_in_one_folder_in_several_formats(export):
    export("coco", draw=True)
    assert {"annotations.json", "boxes.csv", "drawn/b.png.jpg"} < set(files_in(export("csv")))


@pytest.mark.parametrize("second", [FOUND, OTHER])
def test_a_corrected_label_file_stops_the_next_export_before_it_changes_anything(export, second):
    out = export("yolo")
    write(out / "labels/b.txt", "0 0.5 0.5 1 1")
    before = {name: file_digest(out / name) for name in files_in(out)}
    with pytest.raises(SpdlError, match=r"b\.txt exists"):
        export("yolo", second)
    assert {name: file_digest(out / name) for name in files_in(out)} == before


def test_a_users_files_in_drawn_are_neither_replaced_nor_removed_nor_hidden(export, tmp_path):
    mine = write(tmp_path / "out/drawn/a (1).jpg", "mine")
    with pytest.raises(SpdlError, match=r"a \(1\)\.jpg exists"):
        export("coco", draw=True)
    export("coco", OTHER, draw=True)
    export("coco")
    assert [path.name for path in mine.parent.iterdir()] == [mine.name]
    assert mine.read_text() == "mine"


def test_images_that_the_user_keeps_in_the_export_stay_theirs(export, tmp_path):
    export("yolo", photos=tmp_path / "out/images")
    assert files_in(export("coco", OTHER) / "images") == sorted(FOUND)


def test_an_exports_own_images_cannot_be_the_input_of_its_replacement(export):
    out = export("yolo")
    with pytest.raises(SpdlError, match="belongs to the export"):
        export("coco", {"b.png": MODEL_BOXES}, photos=out / "images")


def test_editing_an_export_changes_no_other_file(export, tmp_path):
    export("coco")
    out = export("yolo")
    assert (out / "images/b.png").read_bytes() == (tmp_path / "photos/b.png").read_bytes()
    assert {(out / name).stat().st_nlink for name in files_in(out)} == {1}


def test_a_hard_link_in_an_export_is_replaced_and_not_written_through(export, tmp_path):
    link, original = export("yolo", {"a.png": NO_BOXES}) / "images/a.png", tmp_path / "photos/a.png"
    link.unlink()
    link.hardlink_to(original)
    export("yolo", {"a.png": MODEL_BOXES})
    assert link.read_bytes() == original.read_bytes() and not link.samefile(original)


def test_a_receipt_of_the_first_release_is_honoured(export, tmp_path):
    old = [
        write(tmp_path / "out" / name, "0 0.5 0.5 1 1\n") for name in ("labels/x.txt", "data.yaml")
    ]
    receipt = {"labels/x.txt": file_digest(old[0]), "data.yaml": file_digest(old[1])}
    write(tmp_path / "out/.spdl-export", json.dumps(receipt))
    assert files_in(export("yolo", OTHER) / "labels") == ["deep/z.txt"]


def test_a_killed_export_knows_its_own_files_again(export, tmp_path):
    with ExportFolder(tmp_path / "first") as folder, folder.replacing("some boxes"):
        folder.write_text("labels/gone.txt", "0 0.5 0.5 1 1")
        with folder.open("data.yaml"):
            shutil.copytree(tmp_path / "first", tmp_path / "out")  # What a kill would leave.
    out = export("yolo", OTHER)
    assert files_in(out / "labels") == ["deep/z.txt"]
    assert [path.name for path in out.glob(".*")] == [".spdl-export"]


def test_a_file_or_a_busy_folder_is_refused(export, tmp_path):
    file = write(tmp_path / "notes.txt", "mine")
    with pytest.raises(SpdlError, match=r"notes\.txt: it is a file"):
        export("coco", out=file)
    with pytest.raises(SpdlError, match=r"Cannot write into .*below"):
        export("coco", out=file / "below")
    with ExportFolder(tmp_path / "out"), pytest.raises(SpdlError, match="Another process"):
        export("coco")
