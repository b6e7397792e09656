import pytest

from spdl_d2 import SpdlError
from spdl_d2.api.train import training_config
from spdl_d2.config_effects import unused_settings
from spdl_d2.config_files import find_config, load_config, read_config_values
from spdl_d2.engine.validation import validate
from spdl_d2.runs.folder import ModelFolder
from tests.helpers import ROOT, write


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["SPDL.ITERATION", "2"], "Did you mean SPDL.ITERATIONS"),
        (["SPDL.ITERATIONS", "many"], "needs a value like 4"),
        (["SPDL.ITERATIONS"], "pairs"),
        (["SPDL.ITERATIONS", "-1"], "0 or more"),
        (["SPDL.FIRST_RATIO", "1.5"], "1 at most"),
        (["SOLVER.WEIGHT_DECAY", "-0.1"], "0 or more"),
        (["MODEL.DEVICE", "gpu"], "no such device"),
        (["MODEL.DEVICE", "cuda:99"], "no such device"),
        (["INPUT.RANDOM_FLIP", "both"], "choose from horizontal"),
        (["MODEL.MASK_ON", "True"], "does not support.*accurate"),
        (["MODEL.ROI_BOX_HEAD.BBOX_REG_LOSS_TYPE", "giou"], "does not support"),
        (["TEST.AUG.ENABLED", "True"], "does not support"),
        (["SPDL.PROTOCOL", "spl"], "choose from .*mil"),
        (["MODEL.META_ARCHITECTURE", "GeneralizedRCNN"], "choose from SpdlFastRCNN"),
    ],
)
def test_bad_settings_say_what_to_do(settings, message):
    with pytest.raises(SpdlError, match=message):
        validate(load_config("sp_voc07", settings))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SPDL:\n  PACE: 1", r"SPDL\.PACE in .*mine\.yaml"),
        pytest.param("SEED: " + "[" * 2000 + "]" * 2000, "nested too deeply", id="deep"),
        ("_BASE_: mine.yaml", "its own _BASE_"),
        ("SPDL: [", r"Cannot read the config .*mine\.yaml"),
        ("SEED: !!python/object/apply:os.getpid []", "Cannot read the config"),
    ],
)
def test_bad_files_are_named(tmp_path, text, message):
    with pytest.raises(SpdlError, match=message):
        load_config(str(write(tmp_path / "mine.yaml", text)))


def test_values_are_read_as_people_type_them_and_survive_storing(tmp_path):
    cfg = load_config(
        "sp_voc07", ["SPDL.EPOCHS", "2", "OUTPUT_DIR", "2024", "SPDL.DISC.SNAP", "false"]
    )
    write(tmp_path / "config.yaml", cfg.dump() + "MY_PROJECT:\n  WIDTH: 7\n")
    stored = ModelFolder(tmp_path).config()
    assert stored.MY_PROJECT.WIDTH == 7
    assert (stored.SPDL.EPOCHS, stored.OUTPUT_DIR, stored.SPDL.DISC.SNAP) == (2.0, "2024", False)


@pytest.mark.parametrize(
    ("key", "value", "without", "with_effect"),
    [
        ("SOLVER.MAX_ITER", 5, "default", None),
        ("SPDL.DENSE.ZOOMS", 2, "selfpaced", "default"),
        ("SPDL.RELABEL.OBJECT_SHARE", 0.1, "disc", "fast"),
        ("SPDL.DISC.SAMPLES", 2, "default", "disc"),
    ],
)
def test_a_key_that_the_recipe_has_no_use_for_is_named(key, value, without, with_effect):
    (warning,) = unused_settings(load_config(without, [key, value]))
    assert warning.startswith(f"{key} has no effect")
    assert not with_effect or unused_settings(load_config(with_effect, [key, value])) == []


def test_the_defaults_are_the_default_recipes():
    assert not any(
        key.startswith("SPDL.") and not key.startswith("SPDL.CLASSIFIER.")
        for key in read_config_values(find_config("default"))
    )


@pytest.mark.parametrize(
    ("benchmark", "method"),
    [
        ("disc_voc07", "disc"),
        ("sp_voc07", "selfpaced"),
        ("sp_voc07_two_stage", "default"),
        ("sp_voc07_masks", "accurate"),
    ],
)
def test_own_images_get_a_benchmarks_method_without_its_seeding(benchmark, method, tmp_path):
    assert load_config(benchmark).SPDL.FIRST_BOXES.FIRST_SHARE == 0.02
    assert load_config(benchmark, own_images=True).SPDL == load_config(method).SPDL
    mine = f"_BASE_: {find_config(benchmark)}\nSPDL:\n  FIRST_BOXES:\n    FIRST_SHARE: 0.1"
    cfg = load_config(str(write(tmp_path / "mine.yaml", mine)), own_images=True)
    assert cfg.SPDL.FIRST_BOXES.FIRST_SHARE == 0.1


@pytest.mark.parametrize(
    ("settings", "model"),
    [
        ({"SPDL.ITERATIONS": 1}, "SpdlTwoStage"),
        ({"DATASETS.PROPOSAL_FILES_TRAIN": ["mine.pkl"]}, "SpdlFastRCNN"),
        ({"MODEL.ROI_HEADS.NAME": "SpdlPretrainedHead"}, "SpdlFastRCNN"),
        ({"SPDL.INIT.FROM_RUN": str(ROOT / "tests/stored/format1/run")}, "SpdlFastRCNN"),
    ],
)
def test_settings_that_need_the_fast_rcnn_get_it_without_a_config(settings, model):
    assert model == training_config("run", None, settings, None).MODEL.META_ARCHITECTURE
