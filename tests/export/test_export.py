import numpy as np
import pytest
import supervision as sv
from pycocotools.coco import COCO

from spdl_d2 import ScoredBoxes, SpdlError
from spdl_d2.boxes import NO_BOXES
from spdl_d2.data.folder import open_images
from spdl_d2.export.folder import export_boxes
from tests.helpers import write, write_image

CLASSES = ['<b> & "c"', "no", "海 獅"]
FOUND = [ScoredBoxes([[0, 0, 32, 24], [3, 5, 20, 11]], [2, 0], [0.75, 0.5]), NO_BOXES]


@pytest.fixture
def export(tmp_path):
    def export(kind, names=("a (1).jpg", "b.png"), found=FOUND):
        for name in names:
            write_image(tmp_path / "images" / name)
        records, _ = open_images(tmp_path / "images", names)
        export_boxes(tmp_path / "out", kind, records, found, CLASSES)
        return tmp_path / "out"

    return export


def test_pycocotools_reads_the_same_boxes(export):
    coco = COCO(export("coco") / "annotations.json")
    read = [(coco.cats[x["category_id"]]["name"], x["bbox"], x["score"]) for x in coco.imgToAnns[1]]
    assert read == [(CLASSES[2], [0, 0, 32, 24], 0.75), (CLASSES[0], [3, 5, 17, 6], 0.5)]
    assert [image["file_name"] for image in coco.imgs.values()] == ["a (1).jpg", "b.png"]


@pytest.mark.parametrize("kind", ["coco", "voc", "yolo"])
def test_supervision_reads_the_same_boxes(export, tmp_path, kind):
    out, images = export(kind), str(tmp_path / "images")
    if kind == "coco":
        dataset = sv.DetectionDataset.from_coco(images, str(out / "annotations.json"))
    elif kind == "yolo":
        dataset = sv.DetectionDataset.from_yolo(images, str(out / "labels"), str(out / "data.yaml"))
    else:
        dataset = sv.DetectionDataset.from_pascal_voc(images, str(out / "Annotations"))
    first, second = (found for _, found in sorted(dataset.annotations.items()))
    np.testing.assert_allclose(first.xyxy, FOUND[0].boxes, atol=0.01)
    assert [dataset.classes[label] for label in first.class_id] == [CLASSES[2], CLASSES[0]]
    assert len(second) == 0


def test_images_with_one_name_get_a_file_each(export):
    out = export("yolo", ("x/a.jpg", "y/a.jpg", "y/a.png"), [NO_BOXES] * 3)
    files = sorted(str(path.relative_to(out / "labels")) for path in out.rglob("a.*"))
    assert files == ["x/a.txt", "y/a.jpg.txt", "y/a.png.txt"]


def test_our_own_export_is_replaced_but_not_one_that_was_corrected(export):
    export("yolo", found=FOUND[::-1])
    corrected = write(export("yolo") / "labels/b.txt", "0 0.5 0.5 1 1")
    with pytest.raises(SpdlError, match=r"b\.txt exists"):
        export("yolo")
    assert corrected.read_text() == "0 0.5 0.5 1 1"
