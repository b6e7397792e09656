"""No command overwrites a file that it did not write."""

import pytest

import spdl_d2
from spdl_d2 import SpdlError
from spdl_d2.config_files import default_config
from spdl_d2.runs.beginning import begin
from spdl_d2.runs.folder import ModelFolder
from tests.helpers import ROOT, TINY, write


@pytest.mark.parametrize(
    "files",
    [
        {"run.json": '{"epochs": 3}', "labels.json": "[]"},
        {"run.json": '{"format": 1}'},
        {"run.json": "not JSON"},
        {"corrections.json": "{}"},
        {"evaluations/mine.json": "{}"},
        {"tag_audit.csv": "mine"},
    ],
)
def test_a_folder_with_files_of_a_runs_names_is_refused(tmp_path, files):
    for name, text in files.items():
        write(tmp_path / name, text)
    with pytest.raises(SpdlError, match="would be overwritten"):
        begin(ModelFolder(tmp_path), default_config(), {})
    assert {name: (tmp_path / name).read_text() for name in files} == files


def test_the_config_that_a_run_is_made_from_is_not_overwritten(toy, tmp_path):
    config = write(
        tmp_path / "config.yaml", text := f"_BASE_: {ROOT}/configs/default.yaml  # Mine.\n"
    )
    with pytest.raises(SpdlError, match=r"config\.yaml would be overwritten"):
        spdl_d2.train(toy / "JPEGImages", tmp_path, config=config, settings=TINY)
    assert config.read_text() == text


def test_the_dump_of_default_setup_and_a_failed_attempt_are_no_obstacle(tmp_path):
    cfg, folder = default_config(), ModelFolder(tmp_path)
    write(tmp_path / "config.yaml", cfg.dump())
    cfg.MODEL.ROI_HEADS.NUM_CLASSES = 2
    begin(folder, cfg, {"the images": "a"})
    write(tmp_path / "top_boxes/W0.json", "{}")
    begin(folder, cfg, {"the images": "b"})
    assert sorted(x.name for x in tmp_path.iterdir()) == ["config.yaml", "run.json"]
    assert folder.inputs() == {"the images": "b"}


def test_a_report_replaces_only_a_report(toy_run, tmp_path):
    page = spdl_d2.write_report(toy_run, out=tmp_path)
    assert spdl_d2.write_report(toy_run, out=page) == page
    write(page, "<title>Mine</title>")
    with pytest.raises(SpdlError, match="is not a report"):
        spdl_d2.write_report(toy_run, out=tmp_path)
    assert page.read_text() == "<title>Mine</title>"


def test_proposals_replace_only_proposals_of_ours(toy, tmp_path):
    for _ in range(2):
        assert spdl_d2.write_proposals(toy / "JPEGImages", tmp_path / "boxes.pkl").images == 12
    mine = write(tmp_path / "boxes.pkl", "mine")
    with pytest.raises(SpdlError, match="did not write it"):
        spdl_d2.write_proposals(toy / "JPEGImages", mine)
    assert mine.read_text() == "mine"
