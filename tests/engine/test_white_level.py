import numpy as np
from PIL import Image

from spdl_d2 import Predictor, train
from tests.helpers import TINY


def test_a_run_finds_one_white_level_and_passes_it_on(tmp_path):
    def write_images(folder, *tops):
        for index, top in enumerate(tops):
            (place := tmp_path / folder / ("bird", "cat")[index % 2]).mkdir(parents=True)
            values = np.random.default_rng(top).integers(top, size=(72, 96), dtype=np.uint16)
            Image.fromarray(values).save(place / f"{top}.png")
        return tmp_path / folder

    settings = [*TINY, "SPDL.ITERATIONS", 0]
    train(write_images("twelve_bits", 900, 4000), tmp_path / "first", settings=settings)
    dark = write_images("dark", 500, 600)
    train(dark, tmp_path / "second", from_run=tmp_path / "first", only_new=True)
    assert [Predictor(tmp_path / x).white_level for x in ("first", "second")] == [4095, 4095]
