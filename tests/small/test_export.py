import json
import os
from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from spdl_d2 import Predictor, ScoredBoxes, SpdlError, export_onnx
from spdl_d2.export.onnx import check
from spdl_d2.export.onnx.static import padded_postprocessing
from spdl_d2.modeling.postprocessing import Postprocessing
from spdl_d2.readers.images import read_image, resize
from tests.helpers import python
from tests.strategies import box_arrays

# Each gives `outputs` for `rgb` from `file`, in a process of its own.
RUNTIMES = {
    "cv2": """
assert cv2.__version__.startswith("4.")
net = cv2.dnn.readNetFromONNX(file)
net.setInput(rgb)
outputs = net.forward(["boxes", "scores", "labels"])""",
    "openvino": """
exact = {"INFERENCE_PRECISION_HINT": "f32"}
outputs = openvino.compile_model(file, "CPU", exact)(rgb).to_tuple()""",
}


@pytest.fixture(scope="module")
def files(taught):
    run, result = taught
    static = export_onnx(run, run.parent / "static.onnx", small=True, static=True)
    return {"plain": result.out, "static": static.out}


@pytest.fixture(scope="module")
def rgb(toy):
    """Of a size from which all runtimes resize it alike: they round differently."""
    return resize(read_image(toy / "JPEGImages/003.jpg"), 96, 96).repeat(2, 0).repeat(4, 1)


def test_the_file_has_the_form_of_the_large_one(taught):
    run, result = taught
    onnx.checker.check_model(result.out)
    session = check.open_session(result.out.read_bytes())
    assert [(x.name, x.type, x.shape) for x in session.get_inputs()] == [
        ("image", "tensor(uint8)", ["height", "width", 3])
    ]
    outputs = session.run(None, {"image": np.full((9, 700, 3), 120, np.uint8)})
    assert [(x.shape[1:], x.dtype) for x in outputs] == [((4,), "f4"), ((), "f4"), ((), "i8")]
    metadata = {
        key: json.loads(x) for key, x in session.get_modelmeta().custom_metadata_map.items()
    }
    assert metadata["names"] == ["bird", "cat"] and (result.size, result.images) == (96, 1)
    assert metadata["thresholds"] == pytest.approx(Predictor(run, small=True).thresholds)
    assert (outputs[1] >= np.float32(metadata["thresholds"])[outputs[2]]).all()


@pytest.mark.parametrize("kind", ["plain", "static"])
def test_the_file_finds_what_predict_finds(taught, files, rgb, kind):
    expected = ScoredBoxes.from_instances(Predictor(taught[0], small=True)(rgb[..., ::-1]))
    found = check.detect(check.open_session(files[kind].read_bytes()), rgb)
    assert len(expected) and check.agreement([(found, expected)], 0.9, 0.02) > 0.9


def test_a_static_file_with_fewer_candidates_than_voters_is_written(taught, rgb, tmp_path):
    out = export_onnx(taught[0], tmp_path / "few.onnx", small=True, static=True, max_objects=2).out
    found = check.detect(check.open_session(out.read_bytes()), rgb)
    expected = Predictor(taught[0], small=True, max_objects=2)(rgb[..., ::-1])
    assert len(found) and check.agreement([(found, ScoredBoxes.from_instances(expected))], 0.7) == 1


def test_the_static_tolerance_allows_for_voters_that_are_no_candidates():
    """The four best boxes lie at 0, and twelve more at 16, which pull the full vote to 12."""
    boxes = torch.tensor([[0.0, 0, 100, 100]] * 4 + [[16.0, 0, 116, 100]] * 12)
    scores, options = torch.linspace(0.5, 0.499, 16)[:, None], Postprocessing(0.2, 0.5, 1, 0.6)
    full = options(scores, boxes[:, None])
    _, rows = padded_postprocessing(options, scores, boxes)
    pair = [ScoredBoxes(x.numpy(), [0], [0.5]) for x in (rows[:, :4], full.boxes)]
    assert [x.boxes[0, 0] for x in pair] == pytest.approx([0, 12], abs=0.01)
    assert [check.agreement([pair], x.iou) for x in (check.FLOAT32, check.STATIC)] == [0, 1]


def test_only_a_static_file_may_have_its_boxes_a_little_off(taught, tmp_path, monkeypatch):
    in_torch = check._detect_in_torch

    def a_tenth_wider(*arguments):
        found = in_torch(*arguments)
        boxes = found.boxes.copy()
        boxes[:, 2] += (boxes[:, 2] - boxes[:, 0]) / 10
        return replace(found, boxes=boxes)

    monkeypatch.setattr(check, "_detect_in_torch", a_tenth_wider)
    assert export_onnx(taught[0], tmp_path / "static.onnx", small=True, static=True).out.is_file()
    with pytest.raises(SpdlError, match="failed its check"):
        export_onnx(taught[0], tmp_path / "plain.onnx", small=True)


def test_the_export_warns_where_it_and_the_run_disagree(taught, tmp_path, spdl):
    """The toy run itself has learnt next to nothing, and its labels were replaced."""
    printed = spdl("export", taught[0], "--small", "--out", tmp_path / "small.onnx")
    assert "On 1 images that it did not train on" in printed and "Warning: that is" in printed


@pytest.mark.parametrize(
    ("runtime", "kind"), [("cv2", "static"), ("openvino", "static"), ("openvino", "plain")]
)
def test_other_runtimes_find_the_same(files, rgb, tmp_path, runtime, kind):
    if not (runtimes := os.environ.get("SPDL_TEST_RUNTIMES")):
        pytest.skip("SPDL_TEST_RUNTIMES does not name a folder with OpenCV 4 and OpenVINO")
    np.save(tmp_path / "rgb.npy", rgb)
    script = f"""
import numpy, {runtime}
file, rgb = {str(files[kind])!r}, numpy.load("rgb.npy"){RUNTIMES[runtime]}
numpy.savez("found.npz", *outputs)"""
    done = python("-c", script, cwd=tmp_path, PYTHONPATH=runtimes)
    assert done.returncode == 0, done.stderr
    boxes, scores, labels = np.load(tmp_path / "found.npz").values()
    found = ScoredBoxes(boxes, labels, scores)
    expected = check.detect(check.open_session(files["plain"].read_bytes()), rgb)
    assert check.agreement([(found[found.scores > 0], expected)], 0.9, 0.02) > 0.9


@given(box_arrays(min_size=1, max_size=10), st.integers(0, 99), st.sampled_from([0, 0.61]))
def test_nms_with_a_matrix_is_nms(boxes, seed, vote_iou):
    boxes, options = torch.tensor(boxes).float(), Postprocessing(0.2, 0.301, 8, vote_iou)
    scores = torch.rand(len(boxes), 3, generator=torch.Generator().manual_seed(seed))
    expected = options(scores, boxes[:, None])
    (padded,), rows = padded_postprocessing(options, scores, boxes)
    torch.testing.assert_close(padded[padded > 0], expected.scores)
    torch.testing.assert_close(
        rows[padded > 0], torch.column_stack([expected.boxes, expected.classes]), atol=1e-3, rtol=0
    )
