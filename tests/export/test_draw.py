import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageColor

from spdl_d2.inference.draw import class_colour, draw_boxes, place_captions
from spdl_d2.structures.boxes import ScoredBoxes
from tests.strategies import box_arrays


@given(box_arrays(min_size=1), st.integers(1, 45), st.integers(1, 12))
def test_captions_stay_inside_the_image_and_off_each_other(boxes, width, height):
    places = place_captions(boxes, [(width, height)] * len(boxes), (40, 40))
    assert (places[0] is not None) == (width <= 40)
    covered, shown = np.zeros((40, 40), int), [x for x in places if x is not None]
    for x1, y1, x2, y2 in shown:
        covered[y1:y2, x1:x2] += 1
    assert (covered == 1).sum() == len(shown) * width * height


def test_boxes_on_one_spot_all_get_a_caption():
    places = place_captions(np.array([[80, 0, 100, 50]] * 3), [(40, 10)] * 3, (100, 100))
    assert np.array(places).tolist() == [[60, 0, 100, 10], [60, 40, 100, 50], [60, 50, 100, 60]]


def test_a_caption_shows_the_track_and_a_box_to_ignore_is_grey(monkeypatch):
    captions = []
    monkeypatch.setattr(
        "PIL.ImageDraw.ImageDraw.text", lambda _, at, text, *style: captions.append(text)
    )
    boxes = [[0, 30, 40, 59], [100, 30, 140, 59]]
    found = ScoredBoxes(boxes, [0, 0], [0.9, 0.5], {"track_id": [7, 0]}, ignore=[False, True])
    drawn = draw_boxes(np.zeros((60, 200, 3), np.uint8), found, ["fox"])
    assert captions == ["fox #7 0.90", "fox (ignored)"]
    assert [len(set(drawn.getpixel((x, 59)))) == 1 for x in (20, 120)] == [False, True]


def test_a_name_longer_than_the_image_is_shortened_and_the_original_is_untouched():
    rgb = np.zeros((60, 90, 3), np.uint8)
    drawn = np.asarray(draw_boxes(rgb, ScoredBoxes([[70, 40, 89, 59]], [0], [0.5]), ["long" * 30]))
    caption_rows = (drawn[:40] == ImageColor.getrgb(class_colour(0))).all(axis=2)
    assert 60 < caption_rows.any(axis=0).sum() <= 90 and not rgb.any()
