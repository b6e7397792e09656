from tests.helpers import python, read_json


def test_the_default_recipe_learns_from_real_images(real_data, tmp_path):
    """With the real backbone, on a coarser grid and for fewer steps."""
    settings = "SPDL.PATCHES 192 SPDL.FIRST_BOXES.ZOOM_PATCHES 144 SPDL.FIRST_BOXES.STEPS 300 "
    settings += "SPDL.INIT.MIN_STEPS 120 SPDL.MIN_STEPS 20 SPDL.ITERATIONS 2"
    result = python(
        *("tools/train_net.py", "--config-file", "configs/sp_voc07.yaml"),
        *(*settings.split(), "OUTPUT_DIR", tmp_path),
        DETECTRON2_DATASETS=real_data / "voc07_small",
        timeout=600,
    )
    assert result.returncode == 0 and "Traceback" not in result.stderr, result.stderr
    results = read_json(tmp_path / "results.json")
    assert results["proposal_recall"] > 90
    assert results["stages"][-1]["mAP"] > 50
    assert results["stages"][-1]["CorLoc"] > 70
    assert len(results["stages"][-1]["AP"]) == 5
