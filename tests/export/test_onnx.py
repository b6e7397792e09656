import csv
import itertools
import json
import math
import runpy
import shutil
import sys
from contextlib import nullcontext

import cv2
import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from spdl_d2 import ScoredBoxes, SpdlError, export_onnx
from spdl_d2.export.onnx import check, tracing
from spdl_d2.export.onnx.graph import DetectionGraph
from spdl_d2.export.onnx.grid import grid_proposals
from spdl_d2.export.onnx.loops import close_loops
from spdl_d2.export.onnx.tracing import quantize, trace
from spdl_d2.inference.detector import load_detector
from spdl_d2.modeling.inputs import InputResize
from spdl_d2.modeling.meta_arch import SpdlDetector
from spdl_d2.modeling.two_stage import model as two_stage
from spdl_d2.modeling.two_stage import zooming
from spdl_d2.readers.images import read_image
from spdl_d2.structures.boxes import NO_BOXES, iou_xyxy
from tests.export.conftest import STORED_RUN
from tests.helpers import ROOT, tiny_model, write

IMAGE = STORED_RUN.parent / "picture.png"
EXAMPLE = ROOT / "examples/onnx_detect.py"


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """The stored run of the first release."""
    return export_onnx(STORED_RUN, tmp_path_factory.mktemp("onnx") / "toy.onnx").out


@pytest.fixture(scope="module")
def session(exported):
    return check.open_session(exported.read_bytes())


def test_the_file_has_the_promised_form(exported, session):
    onnx.checker.check_model(exported)
    (image,) = session.get_inputs()
    assert (image.name, image.type) == ("image", "tensor(uint8)")
    assert image.shape == ["height", "width", 3]
    assert [output.name for output in session.get_outputs()] == ["boxes", "scores", "labels"]
    assert json.loads(session.get_modelmeta().custom_metadata_map["names"]) == ["bird", "cat"]
    assert {node.domain for node in onnx.load(exported).graph.node} == {""}


def test_it_finds_what_the_run_finds_with_the_same_proposals(session, monkeypatch):
    def grid(rgb, width, height):
        return grid_proposals().numpy() * np.float32([width, height] * 2)

    monkeypatch.setattr("spdl_d2.proposals.selective_search.selective_search", grid)
    detector = load_detector(STORED_RUN, "cpu")
    detector.model.top_k = None
    rgb = np.ascontiguousarray(read_image(IMAGE)[:, :70])
    expected = ScoredBoxes.from_instances(detector.detect_array(rgb))
    expected = expected[expected.scores >= np.array([0.25, 0.2])[expected.classes]]
    found = check.detect(session, rgb)
    assert len(expected) > 3 and check.agreement([(found, expected)], 0.9, 0.005) > 0.9


@pytest.mark.parametrize("shape", [(1, 1), (2, 900), (700, 3), (1500, 2000)])
def test_it_takes_any_size(session, shape):
    rgb = np.random.default_rng(0).integers(256, size=(*shape, 3), dtype=np.uint8)
    found = check.detect(session, rgb)
    assert (found.boxes >= 0).all() and (found.boxes <= shape[::-1] * 2).all()
    assert (np.diff(found.scores) <= 0).all()


@given(st.integers(1, 9000), st.integers(1, 9000), st.sampled_from([0, 48, 576]))
def test_the_graph_resizes_to_the_same_size_as_the_detector(width, height, patches):
    resize = InputResize(unit=14, patches=patches, short_side=600, long_side=1000, bgr=False)
    rows, columns = resize.size_for(torch.empty(3, height, width, device="meta"))
    assert (columns, rows) == resize.input_size(width, height)


def test_the_grid_has_a_box_near_almost_any_sizeable_object():
    random = np.random.default_rng(0)
    sides = random.uniform(0.2, 1, (500, 2))
    corners = random.uniform(0, 1 - sides)
    overlaps = iou_xyxy(np.hstack([corners, corners + sides]), grid_proposals().numpy())
    assert (overlaps.max(axis=1) > 0.5).mean() > 0.97


def test_agreement_weighs_detections_by_score():
    first = ScoredBoxes([[0, 0, 10, 10], [20, 20, 30, 30]], [0, 0], [0.9, 0.1])
    second = ScoredBoxes([[0, 0, 10, 9], [20, 20, 30, 30]], [0, 1], [0.7, 0.3])
    assert check.agreement([(first, second)], 0.5) == pytest.approx(0.8)
    assert check.agreement([(first, second)], 0.5, score=0.1) == 0
    assert check.agreement([(first, NO_BOXES)], 0.5) == 0


@pytest.fixture
def example(exported, monkeypatch):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["", *map(str, [exported, *arguments])])
        runpy.run_path(str(EXAMPLE), run_name="__main__")

    return run


def test_the_example_prints_the_detections(example, session, capsys):
    example(IMAGE)
    names = [line.split("\t")[1] for line in capsys.readouterr().out.splitlines()]
    labels = check.detect(session, read_image(IMAGE)).classes
    assert names == [["bird", "cat"][label] for label in labels] != []


def test_the_example_writes_a_folders_boxes_and_goes_on_after_a_bad_file(
    example, session, tmp_path, capsys
):
    folder, out = tmp_path / "photos", tmp_path / "boxes.csv"
    for name in ("bad.jpg", "notes.txt", ".hidden/a.png", "день/notes.txt"):
        write(folder / name, "no image")
    for name in ("=a, b.PNG", "день/c.png"):
        shutil.copy(IMAGE, folder / name)
    with pytest.raises(SystemExit, match="1 of the images could not be read"):
        example(folder, "--csv", out)
    assert "bad.jpg" in capsys.readouterr().err
    written, found = out.read_text("utf-8"), check.detect(session, read_image(IMAGE))
    rows = list(csv.DictReader(written.splitlines()))
    assert [row["image"] for row in rows[:: len(found)]] == ["'=a, b.PNG", "день/c.png"]
    boxes = [[float(row[key]) for key in ("xmin", "ymin", "xmax", "ymax")] for row in rows]
    np.testing.assert_allclose(boxes, np.tile(found.boxes, (2, 1)), atol=0.01)
    with pytest.raises(SystemExit, match="exists"):
        example(IMAGE, "--csv", out)
    assert out.read_text("utf-8") == written


def test_the_example_reads_images_as_the_run_does(tmp_path):
    read_rgb = runpy.run_path(str(EXAMPLE))["read_rgb"]
    values = np.random.default_rng(0).integers(1024, size=(6, 9, 4), dtype=np.uint16)
    values[..., 3] *= 64
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    for suffix in ("png", "tif"):
        cv2.imwrite(str(tmp_path / f"colour.{suffix}"), values[..., :3] * 4)
        cv2.imwrite(str(tmp_path / f"full.{suffix}"), values[..., :3] * 64)
        Image.fromarray(values[..., 0]).save(tmp_path / f"turned.{suffix}", exif=turned)
        Image.fromarray(values.astype(np.uint8)).save(tmp_path / f"clear.{suffix}", exif=turned)
    cv2.imwrite(str(tmp_path / "deep_and_clear.png"), values)
    Image.fromarray(values[..., 0] / np.float32(1023)).save(tmp_path / "float.tif")
    Image.fromarray(values[..., 0].astype(np.int32)).save(tmp_path / "integers.tif")
    (tmp_path / "ten.pgm").write_bytes(b"P5 9 6 1023 " + values[..., 0].astype(">u2").tobytes())
    for suffix in ("jpg", "heic"):
        Image.fromarray(values[..., :3].astype(np.uint8)).save(
            tmp_path / f"a.{suffix}", exif=turned
        )
    for path, white_level in itertools.product(tmp_path.iterdir(), [0, 1023]):
        expected = read_image(path, white_level=white_level)
        np.testing.assert_allclose(read_rgb(path, white_level), expected, atol=1, err_msg=path.name)
    assert read_rgb(tmp_path / "colour.png", 0)[0, 0, 0] == round(
        int(values[0, 0, 2]) * 4 * 255 / 4095
    )


def test_int8_replaces_an_earlier_export_and_may_find_nothing(exported, tmp_path, spdl):
    out = shutil.copy(exported, tmp_path / "toy.onnx")
    shutil.copy(IMAGE, tmp_path / "000.jpg")
    options = ["--int8", "--min-score", 1, "--max-objects", 7, "--images", tmp_path]
    assert "On 1 training images" in spdl("export", STORED_RUN, "--out", out, *options)
    assert sum(node.op_type == "MatMulInteger" for node in onnx.load(out).graph.node) == 2 * 4
    session = check.open_session(out.read_bytes())
    assert session.get_modelmeta().custom_metadata_map["max_objects"] == "7"
    outputs = session.run(None, {"image": read_image(IMAGE)})
    assert [output.shape for output in outputs] == [(0, 4), (0,), (0,)]


def test_a_backbone_that_antialiases_its_position_embeddings_is_exported_exactly():
    model = load_detector(STORED_RUN, "cpu").model
    model.backbone.registers = torch.nn.Parameter(torch.zeros(1, 4, 64))
    model.backbone.leading_tokens += 4
    torch.manual_seed(0)
    torch.nn.init.normal_(model.backbone.positions)
    graph, rgb = DetectionGraph(model, [0, 0]), read_image(IMAGE)[:, :50].copy()
    outputs = check.open_session(close_loops(trace(graph)).SerializeToString()).run(
        None, {"image": rgb}
    )
    with torch.no_grad():
        expected = graph(torch.from_numpy(rgb))
    np.testing.assert_allclose(outputs[1][:5], expected.scores[:5], atol=0.002)


def test_a_model_that_traces_wrongly_is_caught_and_nothing_is_written(tmp_path, monkeypatch):
    embed = SpdlDetector.embed

    def embed_with_a_branch(model, pixels):  # Tracing keeps only the branch that it took.
        return embed(model, pixels if pixels.shape[3] > pixels.shape[2] else 255 - pixels)

    monkeypatch.setattr(SpdlDetector, "embed", embed_with_a_branch)
    with pytest.raises(SpdlError, match="failed its check"):
        export_onnx(STORED_RUN, tmp_path / "toy.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "message"), [("a.onnx", "not an export"), ("a.pth", "end in")])
def test_someone_elses_file_is_not_replaced(tmp_path, name, message):
    with pytest.raises(SpdlError, match=message):
        export_onnx(STORED_RUN, write(tmp_path / name, "my own model"))
    assert (tmp_path / name).read_text() == "my own model"


def two_stage_model(*settings):
    model = tiny_model(*settings, config="default").eval()
    for layer in model.head.modules():  # Untrained, it would give all boxes the same score.
        if isinstance(layer, torch.nn.Linear):
            torch.nn.init.normal_(layer.weight, std=0.1)
    return model


def exported_exactly(graph, images):
    content = close_loops(trace(graph)).SerializeToString()
    check.check(content, graph, images, check.Tolerance(iou=0.99, score=1e-4, share=0.99))
    return check.open_session(content)


def images_of_odd_sizes():
    return [*check.made_up_images(), read_image(IMAGE)[:3], read_image(IMAGE)[:40, :40].copy()]


def test_the_two_stage_detector_is_exported_exactly_with_tiles():
    graph = DetectionGraph(two_stage_model("SPDL.TILES.PATCHES", 12), [0.01, 0.01])
    images = images_of_odd_sizes()
    assert graph.grid is None and len(check.detect(exported_exactly(graph, images), images[0]))


def test_the_file_refines_edges_even_if_the_traced_image_had_no_box_to_refine(monkeypatch):
    model, images = two_stage_model(), images_of_odd_sizes()
    graph, refined = DetectionGraph(model, [0.01, 0.01]), []
    monkeypatch.setattr(two_stage, "_LEAST_REFINED_SCORE", 1)
    with torch.no_grad():
        unrefined = [graph(torch.tensor(rgb)) for rgb in images]
    best = [x.scores.max().item() for x in unrefined]
    monkeypatch.setattr(two_stage, "_LEAST_REFINED_SCORE", np.median(best))
    monkeypatch.setattr(tracing, "_TRACED_IMAGE", (14, 700, 3))  # Its boxes are small, and unsure.
    model.edges.register_forward_hook(lambda _, inputs, boxes: refined.append(int(boxes.numel())))
    session = exported_exactly(graph, images)
    assert [size > 0 for size in refined] == [False, True, True]  # Two images have none either.
    surest = np.argmax(best)
    before = unrefined[surest].boxes[:1].numpy()
    assert 0.4 < iou_xyxy(check.detect(session, images[surest]).boxes[:1], before).item() < 0.98


@pytest.mark.parametrize("least_score", [0, 1], ids=["with windows", "without"])
def test_the_file_of_a_detector_that_zooms_zooms_too(monkeypatch, least_score):
    monkeypatch.setattr(zooming, "_LEAST_SCORE", least_score)
    monkeypatch.setattr(zooming, "_SMALL_SIDE", 10)
    model, *others = (
        two_stage_model(
            "SPDL.DENSE.ZOOMS", zooms, "SPDL.DENSE.PIECE_PENALTY", penalty, "SPDL.PATCHES", 300
        )
        for zooms, penalty in ((3, 0.5), (3, 0.0), (0, 0.5))
    )
    graph = DetectionGraph(model, [0, 0])
    traced = trace(graph)
    exported = close_loops(traced)
    onnx.checker.check_model(exported)
    weights = sum(x.numel() for x in model.state_dict().values())
    assert sum(math.prod(x.dims) for x in exported.graph.initializer) < 1.02 * weights
    content, tolerance = exported.SerializeToString(), check.Tolerance(0.9, 0.02, 0.9)
    for rgb in check.made_up_images():
        check.check(content, graph, [rgb], tolerance)
        for other in others:
            with nullcontext() if least_score else pytest.raises(check.Mismatch, match="only"):
                check.check(content, DetectionGraph(other, [0, 0]), [rgb], tolerance)
    if not least_score:  # In int8 too, the windows share the whole image's backbone.
        small = close_loops(quantize(traced))
        (loop,) = (x for x in small.graph.node if x.op_type == "Loop")
        assert sum(x.op_type == "MatMulInteger" for x in loop.attribute[0].g.node) == 2 * 4
        assert sum(math.prod(x.dims) for x in small.graph.initializer) < 1.02 * weights
        check.check(small.SerializeToString(), graph, check.made_up_images(), check.ROUNDED)
