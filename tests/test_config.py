import pytest

from spdl_d2 import SpdlError
from spdl_d2.config_files import load_config, load_stored_config
from spdl_d2.engine.validation import validate
from tests.helpers import write


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["SPDL.ITERATION", "2"], "Did you mean SPDL.ITERATIONS"),
        (["SPDL.ITERATIONS", "many"], "needs a value like 4"),
        (["SPDL.ITERATIONS"], "pairs"),
        (["SPDL.ITERATIONS", "-1"], "0 or more"),
        (["SPDL.FIRST_RATIO", "1.5"], "1 at most"),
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
    stored = load_stored_config(
        write(tmp_path / "c.yaml", cfg.dump() + "FROM_ANOTHER_VERSION: 1\n")
    )
    assert (stored.SPDL.EPOCHS, stored.OUTPUT_DIR, stored.SPDL.DISC.SNAP) == (2.0, "2024", False)
