import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
from detectron2.modeling import build_model

from spdl_d2 import Predictor, ScoredBoxes, SpdlError, evaluate, export_onnx
from spdl_d2.config_files import load_config
from spdl_d2.evaluation.thresholds import thresholds_from_boxes
from spdl_d2.inference.detector import load_detector
from spdl_d2.modeling.familiarity import box_looks
from spdl_d2.modeling.inputs import InputBatch
from spdl_d2.modeling.small import LOOK_CHANNELS
from spdl_d2.readers.images import read_image
from spdl_d2.runs.folder import ModelFolder
from spdl_d2.runs.renaming import rename_class
from spdl_d2.runs.run import Run
from spdl_d2.runs.small import find_small
from spdl_d2.small.lessons import choose_side, teacher_labels
from spdl_d2.small.looks import looks_at, teacher_looks
from spdl_d2.small.scenes import Scenes
from spdl_d2.small.training import ensure_small
from tests.helpers import assert_same_model, read_json, record, write
from tests.small.conftest import QUICK, true_boxes


@pytest.fixture
def teacher(taught, tmp_path):
    ignored = shutil.ignore_patterns("small")
    return ModelFolder(shutil.copytree(taught[0], tmp_path / "run", ignore=ignored))


def test_it_learns_the_teachers_labels_and_serves_predict_and_eval(taught, toy, tmp_path, spdl):
    run, _ = taught
    kept = list((run / "evaluations").glob("*"))
    assert evaluate(run, toy / "JPEGImages", toy / "Annotations", small=True)["mAP"] > 40
    assert list((run / "evaluations").glob("*")) == kept
    image = toy / "JPEGImages/003.jpg"
    spdl("predict", run, image, "--small", "--out", tmp_path)
    scores = [x["score"] for x in read_json(tmp_path / "annotations.json")["annotations"]]
    assert scores and scores == pytest.approx(Predictor(run, small=True)(image).scores, abs=1e-3)


def test_a_frozen_copy_of_the_backbone_judges_what_is_foreign(taught, toy):
    detector = load_detector(taught[0], small=True)
    model, image = detector.model, toy / "JPEGImages/003.jpg"
    torch.manual_seed(0)
    untrained = build_model(find_small(ModelFolder(taught[0])).config()).backbone.body
    torch.testing.assert_close(model.backbone.pretrained.state_dict(), untrained.state_dict())
    maps, corners = torch.randn(1, 5, 3, 3), torch.tensor([[3.0, 9, 70, 96], [40, 40, 44, 50]])
    looks = model.looks(InputBatch({"pretrained": maps}, (96, 96), []), corners)
    torch.testing.assert_close(looks, box_looks(maps, corners / 32))
    assert len(detector.detect_file(image))
    model.familiarity.looks.neg_()
    assert not len(detector.detect_file(image))


def test_an_interrupted_training_goes_on_to_the_same_weights(teacher, tmp_path, monkeypatch):
    twin = ModelFolder(shutil.copytree(teacher.path, tmp_path / "twin"))
    whole, draw, drawn = ensure_small(twin, 64, QUICK), Scenes.__call__, []

    def stopping(scenes, step):
        if step == 3:
            raise KeyboardInterrupt
        return draw(scenes, step)

    monkeypatch.setattr(Scenes, "__call__", stopping)
    with pytest.raises(KeyboardInterrupt):
        ensure_small(teacher, 64, QUICK)
    with pytest.raises(SpdlError, match="no small detector"):
        Predictor(teacher, small=True)
    monkeypatch.setattr(Scenes, "__call__", lambda x, step: drawn.append(step) or draw(x, step))
    assert_same_model(ensure_small(teacher, 64, QUICK).path, whole.path)
    assert sorted(drawn) == [2, 3]


def test_it_belongs_to_one_model_and_is_trained_again_only_if_asked_otherwise(teacher):
    first = ensure_small(teacher, 64, QUICK).digest()
    assert ensure_small(teacher).digest() == ensure_small(teacher, 64).digest() == first
    assert ensure_small(teacher, 32, QUICK).config().INPUT.MIN_SIZE_TEST == 32
    rename_class(Run(teacher.path), 0, "robin")
    assert Predictor(teacher, small=True).classes == ["robin", "cat"]
    teacher.finish({name: x + 1 for name, x in teacher.weights().items()})
    assert find_small(teacher) is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"small": True, "size": 100}, "multiple of 32"),
        ({"small": True, "size": 0}, "multiple of 32"),
        ({"small": True, "int8": True}, "--int8"),
        ({"size": 320}, "Add --small"),
        ({"small": True, "settings": ["SPDL.MIN_STEP", 1]}, "Did you mean"),
        ({"small": True}, "Move it away"),
    ],
)
def test_what_cannot_work_is_refused_before_training(teacher, tmp_path, options, message):
    own = write(teacher.path / "small/notes.txt", "mine")
    with pytest.raises(SpdlError, match=message):
        export_onnx(teacher.path, tmp_path / "small.onnx", **options)
    assert own.exists() and not list(teacher.path.glob("small_*"))


def test_it_does_not_learn_from_a_part_of_the_images(teacher):
    records = teacher.records()
    records[2] = replace(records[2], file_name="gone.jpg")
    teacher.write_records(records, teacher.peaks())
    with pytest.raises(SpdlError, match=r"'002.jpg'.*--images"):
        ensure_small(teacher, 64, QUICK)


def test_the_teacher_labels_the_classes_of_which_an_image_says_nothing(teacher):
    teacher.write_classes(teacher.classes(), [0.03, 0.03])
    records, given = teacher.records(), teacher.labels()
    records[0] = replace(records[0], unknown=(1,))
    labels = teacher_labels(teacher, records)
    found = ScoredBoxes.from_instances(Predictor(teacher)(records[0].file_name))
    cats = found.boxes[found.classes == 1]
    assert len(cats)
    np.testing.assert_allclose(labels[0].sure().boxes, [*given[0].boxes, *cats], atol=1e-3)
    assert np.array_equal(labels[1].boxes, given[1].boxes)


@pytest.mark.parametrize(("percent", "side"), [(60, 256), (10, 320), (7, 448), (1, 640)])
def test_smaller_objects_get_a_larger_input(percent, side):
    assert choose_side([record()], [ScoredBoxes([0, 0, percent, percent], [0], [1])]) == side


def test_a_threshold_lies_between_the_hits_and_the_false_alarms():
    given = [ScoredBoxes([0, 0, 9, 9], [0], [1])]
    found = [ScoredBoxes([[0, 0, 9, 9], [20, 20, 29, 29]], [0, 1], [0.32, 0.22])]
    assert thresholds_from_boxes(found, given, 2) == [0.3, 0.3]


def colours_as_looks(record):
    """The first two channels say where the red and the blue squares are."""
    rgb = read_image(record.file_name).astype(int)
    return np.pad(rgb[..., [0, 2]] - rgb[..., [1]] > 128, [(0, 0), (0, 0), (0, LOOK_CHANNELS - 2)])


def scenes_of(teacher, *settings):
    cfg = load_config("Base-Small", ["INPUT.MIN_SIZE_TEST", 128, *settings])
    records = teacher.records()
    scenes = Scenes(cfg, records, [true_boxes(x.file_name) for x in records], colours_as_looks)
    return [scene for step in range(6) for scene in scenes(step)]


def test_a_scenes_boxes_cover_its_objects_and_nothing_else(teacher):
    for scene in scenes_of(teacher):
        pixels, targets = scene["image"].int(), scene["instances"]
        for label, channel in enumerate((0, 2)):
            shown, near = pixels[channel] - pixels[1] > 50, torch.zeros(128, 128, dtype=bool)
            boxes = targets.gt_boxes.tensor[targets.gt_classes == label].round().int()
            for x1, y1, x2, y2 in boxes.tolist():  # The edges are blurred by a few pixels.
                assert shown[y1 + 4 : max(y2 - 4, 0), x1 + 4 : max(x2 - 4, 0)].all()
                near[max(y1 - 4, 0) : y2 + 4, max(x1 - 4, 0) : x2 + 4] = True
            assert not shown[~near].any()


def test_each_cell_of_a_scene_has_the_look_of_what_it_shows(teacher):
    scenes = scenes_of(teacher)
    pixels = torch.stack([x["image"][:, 8::16, 8::16].permute(1, 2, 0) for x in scenes]).int()
    shown = pixels[..., [0, 2]] - pixels[..., [1]] > 50
    taught = torch.stack([x["looks"][..., :2] for x in scenes]) > 0
    assert (shown & taught).sum() > 0.9 * (shown | taught).sum() > 100


def test_the_teachers_looks_are_unit_vectors_that_tell_its_objects_apart(teacher):
    records = teacher.records()
    looks = list(map(teacher_looks(teacher, records), records[:8]))
    assert all(np.allclose(np.linalg.norm(x, axis=2), 1, atol=0.01) for x in looks)
    by_class = [[], []]
    for own, image in zip(looks, records, strict=False):
        boxes = true_boxes(image.file_name).scaled(1 / image.scale)
        for (x, y), label in zip(boxes.boxes.reshape(-1, 2, 2).mean(1), boxes.classes, strict=True):
            by_class[label].append(looks_at(own, x[None], y[None])[0, 0].astype(float))
    red, blue = map(np.array, by_class)
    assert min((red @ red.T).mean(), (blue @ blue.T).mean()) > (red @ blue.T).mean() + 0.2


def test_a_handed_class_is_never_mirrored(teacher, monkeypatch):
    """In the toy images that show both, the bird is left of the cat."""
    monkeypatch.setattr("spdl_d2.small.scenes._MOSAIC_ODDS", 0)

    def orders(*settings):
        targets = (x["instances"] for x in scenes_of(teacher, *settings))
        return {bool(x.gt_boxes.tensor[:, 0].diff() > 0) for x in targets if len(x) == 2}

    assert orders() == {True, False} and orders("SPDL.OBJECTS.HANDED", [1]) == {True}
