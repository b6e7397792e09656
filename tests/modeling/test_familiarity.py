import shutil

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from spdl_d2 import Predictor, ScoredBoxes, export_onnx
from spdl_d2.engine.remembering import choose_objects
from spdl_d2.export.onnx import check
from spdl_d2.modeling.familiarity import MOST_LOOKS, Familiarity, box_looks
from spdl_d2.readers.images import read_image
from spdl_d2.runs.folder import ModelFolder


def at_cosines(*cosines):
    """Looks with these likenesses to (1, 0, 0), and none to (0, 1, 0)."""
    return torch.tensor([[x, 0, (1 - x**2) ** 0.5] for x in cosines])


def test_a_look_is_the_direction_of_the_mean_in_a_box():
    maps = torch.randn(1, 5, 4, 6)
    expected = F.normalize(maps[0, :, 1:3, 2:5].mean((1, 2)), dim=0)
    torch.testing.assert_close(box_looks(maps, torch.tensor([[2.0, 1, 5, 3]]))[0], expected)


@pytest.mark.parametrize(
    ("likeness", "images", "bar"), [(0.5, [0, 1], 0.5), (1.0, [0, 1], 0.6), (1.0, [0, 0], 0.45)]
)
def test_the_more_a_class_varies_between_images_the_more_is_familiar(likeness, images, bar):
    familiarity, new = Familiarity(3), at_cosines(1, bar, 0.825 * bar, 0.65 * bar, -1)
    assert familiarity(new).flatten().tolist() == [1] * 5
    looks = torch.tensor([[1, 0, 0], [likeness, (1 - likeness**2) ** 0.5, 0]])
    familiarity.remember(looks, torch.tensor([0, 0]), torch.tensor(images))
    assert familiarity(new).flatten().tolist() == pytest.approx([1, 1, 0.5, 0, 0], abs=0.01)


def test_a_rare_class_is_remembered_among_many_objects():
    labels = dict.fromkeys(range(2 * MOST_LOOKS), ScoredBoxes(np.ones((3, 4)), [0] * 3, [1] * 3))
    labels[-1] = ScoredBoxes(np.ones((2, 4)), [1, 1], [1, 1])
    chosen = choose_objects(labels, MOST_LOOKS)
    assert chosen.pop(-1) == [0, 1] and list(chosen.values()) == [[0]] * (MOST_LOOKS - 2)


def test_what_is_unlike_all_that_it_trained_on_gets_no_box(toy_run, tmp_path):
    """To a detector that remembers the opposite of its objects, its own are foreign."""
    run = ModelFolder(shutil.copytree(toy_run, tmp_path / "run"))
    rgb, weights = read_image(run.records()[0].file_name), run.weights()
    assert len(Predictor(run, min_score=0)(rgb[..., ::-1]))
    opposite = -weights["familiarity.looks"].sum(0).expand(MOST_LOOKS, -1)
    run.finish(weights | {"familiarity.looks": opposite})
    assert not len(Predictor(run, min_score=0)(rgb[..., ::-1]))
    file = export_onnx(run.path, tmp_path / "run.onnx", min_score=0).out
    assert not len(check.detect(check.open_session(file.read_bytes()), rgb))
