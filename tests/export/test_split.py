import shutil

import numpy as np
import pytest
from PIL import Image

from spdl_d2.export.labelled import LabelledImage, LabelledSet
from spdl_d2.export.split import validation_stems
from spdl_d2.structures.boxes import ScoredBoxes


def held_out(stems, folder=None, label_of=lambda stem: 0):
    def image(stem):
        boxes = ScoredBoxes([[0, 0, 1, 1]], [label_of(stem)], [1])
        return LabelledImage(f"{stem}.jpg", stem, 1, 1, boxes, folder and folder / f"{stem}.jpg")

    return validation_stems(LabelledSet(["a", "b"], lambda: map(image, stems)))


@pytest.mark.parametrize(("count", "validation"), [(1, 0), (2, 1), (100, 20)])
def test_a_fifth_is_held_out_whatever_the_order(count, validation):
    stems = [f"{index:03}" for index in range(count)]
    assert len(held_out(stems)) == validation and held_out(stems[::-1]) == held_out(stems)


def test_copies_stay_on_one_side_even_if_they_were_resized(tmp_path):
    random = np.random.default_rng(0)
    for index in range(20):
        coarse = Image.fromarray(random.integers(256, size=(9, 12, 3), dtype=np.uint8))
        image = coarse.resize((400, 300), Image.Resampling.BICUBIC)
        image.save(tmp_path / f"{index}.jpg")
        image.resize((250, 187)).save(tmp_path / f"{index} small.jpg", quality=50)
        shutil.copy(tmp_path / f"{index}.jpg", tmp_path / f"{index} copy.jpg")
    held = held_out([path.stem for path in tmp_path.iterdir()], tmp_path)
    assert (len(held), len({stem.split()[0] for stem in held})) == (12, 4)


@pytest.mark.parametrize("pattern", ["v{}_{:06}", "v{}/frame{}", "v{}_mp4-{}_jpg.rf.0a"])
def test_frames_that_were_saved_as_images_stay_on_one_side(pattern):
    held = held_out([pattern.format(video, frame) for video in range(10) for frame in range(8)])
    assert (len(held), len({stem[:2] for stem in held})) == (16, 2)


def test_no_class_is_held_out_whole_for_being_named_like_a_video():
    stems = [f"{name}_{index:06}" for name in ("cat", "dog") for index in range(50)]
    held = held_out(stems, label_of=lambda stem: stem.startswith("dog"))
    assert len(held) == 20 and {stem[:3] for stem in held} == {"cat", "dog"}


def write_scene(folder, name, frames, seed):
    """A fixed camera's pictures of something bright that walks by."""
    coarse = np.random.default_rng(seed).integers(40, 140, size=(9, 12, 3), dtype=np.uint8)
    for frame in range(frames):
        image = Image.fromarray(coarse).resize((240, 180), Image.Resampling.BICUBIC)
        left = 200 * frame // frames
        image.paste("white", (left, 70, left + 40, 110))
        image.save(folder / f"{name(frame)}.jpg")


def test_the_numbered_pictures_of_one_scene_stay_on_one_side(tmp_path):
    for scene in range(10):
        write_scene(tmp_path, lambda frame, scene=scene: f"IMG_{8 * scene + frame}", 8, scene)
    held = held_out([path.stem for path in tmp_path.iterdir()], tmp_path)
    assert (len(held), len({int(stem[4:]) // 8 for stem in held})) == (16, 2)


def test_of_one_long_series_the_end_is_held_out(tmp_path):
    write_scene(tmp_path, str, 30, 0)
    held = held_out([path.stem for path in tmp_path.iterdir()], tmp_path)
    assert sorted(map(int, held)) == list(range(24, 30))
