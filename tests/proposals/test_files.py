import os
import pickle

import numpy as np
import pytest
from detectron2.data import load_proposals_into_dataset
from detectron2.structures import BoxMode
from scipy.io import savemat

from spdl_d2 import SelfPacedTrainer, SpdlError
from spdl_d2.proposals.files import read_proposals, write_proposals
from tests.helpers import read_json, toy_config, write

BOXES = np.array([[index, 0, index + 5, 9] for index in range(30)], np.float32)


def test_detectron2_reads_our_file_in_our_order(tmp_path):
    write_proposals(tmp_path / "p.pkl", {"a/b": BOXES})
    (record,) = load_proposals_into_dataset([{"image_id": "a/b"}], str(tmp_path / "p.pkl"))
    np.testing.assert_array_equal(record["proposal_boxes"], BOXES)
    np.testing.assert_array_equal(read_proposals(tmp_path / "p.pkl", [])["a/b"], BOXES)


@pytest.mark.parametrize("protocol", [2, 4, 5])
def test_other_peoples_pickles(tmp_path, protocol):
    content = {
        "indexes": [np.int64(7), 8],
        "boxes": [np.array([[1, 1, 2, 2], [5, 5, 1, 1], [0, 0, 3, 3]]), np.zeros((0, 4))],
        "scores": [np.array([0.0, 1, 0]), np.zeros(0)],
        "bbox_mode": BoxMode.XYWH_ABS,
    }
    read = read_proposals(write(tmp_path / "p.pkl", pickle.dumps(content, protocol)), [])
    assert read["7"].tolist() == [[5, 5, 6, 6], [1, 1, 3, 3], [0, 0, 3, 3]]


@pytest.mark.parametrize("scores", [{}, {"scores": None}, {"objectness_logits": [[]]}])
def test_a_file_without_scores_keeps_its_order(tmp_path, scores):
    content = {"ids": ["a"], "boxes": [BOXES[::-1].copy()], **scores}
    read = read_proposals(write(tmp_path / "p.pkl", pickle.dumps(content)), [])
    np.testing.assert_array_equal(read["a"], BOXES[::-1])


def test_swapped_corners_are_put_in_order(tmp_path):
    write_proposals(tmp_path / "p.pkl", {"a": BOXES[:, [2, 1, 0, 3]]})
    np.testing.assert_array_equal(read_proposals(tmp_path / "p.pkl", [])["a"], BOXES)


@pytest.mark.parametrize(
    "listed", [np.array(["009", "002", "001"], object), ["x/9.jpg", "2.jpg", "1.jpg"], [9, 2, 1]]
)
def test_a_mat_file_that_lists_its_images_is_matched_by_them(tmp_path, listed):
    cells = np.empty(3, object)
    cells[:] = [np.array([[1, 1, side, side]]) for side in (90, 20, 10)]
    savemat(tmp_path / "p.mat", {"boxes": cells, "images": listed})
    read = read_proposals(tmp_path / "p.mat", ["001", "002"])
    assert (read["001"][0, 3], read["002"][0, 3]) == (10, 20)
    with pytest.raises(SpdlError, match="lists other images"):
        read_proposals(tmp_path / "p.mat", ["a", "b", "c"])


def test_a_pickle_runs_no_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(SpdlError, match=r"p\.pkl.*only arrays"):
        read_proposals(write(tmp_path / "p.pkl", pickle.dumps({"ids": Trap()})), [])
    assert not (tmp_path / "ran").exists()


def test_fast_rcnns_cells_are_one_based_and_row_first(tmp_path):
    cells = np.empty((1, 2), object)
    cells[0, 0], cells[0, 1] = np.uint16([[1, 11, 5, 30]]), np.uint16([[2, 2, 3, 3], [1, 1, 9, 9]])
    savemat(tmp_path / "p.mat", {"boxes": cells})
    assert read_proposals(tmp_path / "p.mat", ["a", "b"])["a"].tolist() == [[10, 0, 30, 5]]
    with pytest.raises(SpdlError, match="2 images and the data set has 1"):
        read_proposals(tmp_path / "p.mat", ["a"])


def test_fast_rcnns_demo_file_spans_its_image(real_data):
    boxes = read_proposals(real_data / "matlab_proposals/000004_boxes.mat", ["4"])["4"]
    assert [*boxes.min(0)[:2], *boxes.max(0)[2:]] == [0, 0, 500, 406]


def test_training_takes_the_users_file_and_names_an_image_that_it_lacks(toy, tmp_path):
    path, proposals = tmp_path / "p.pkl", {f"{index:03}": BOXES[3:4] for index in range(11)}
    settings = ["DATASETS.PROPOSAL_FILES_TRAIN", [str(path)], "SPDL.FIRST_BOXES.METHOD", "crops"]
    write_proposals(path, proposals | {"004": BOXES[:0]})
    with pytest.raises(SpdlError, match=r"p\.pkl has no proposals for .*004\.jpg"):
        SelfPacedTrainer(toy_config(toy, tmp_path / "run", *settings)).train()
    write_proposals(path, proposals)
    SelfPacedTrainer(toy_config(toy, tmp_path / "run", *settings)).train()
    first = read_json(tmp_path / "run/pseudo_boxes/W0.json")["annotations"]
    assert {tuple(item["bbox"]) for item in first} == {(3, 0, 5, 9)}
