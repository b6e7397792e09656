import numpy as np
import pytest
from PIL import Image

COLOURS = {"red": "bird", "green": "frog", "blue": "cat"}


class ColourEncoder:
    """Takes red for a bird, green for a frog, blue for a cat, and grey for any other subject."""

    scale, source = 12.0, "a stand-in"

    def __init__(self, *_):
        pass

    def texts(self, texts):
        def vector(text):
            words = text.rstrip(".").split()
            own = [colour in words or name in words for colour, name in COLOURS.items()]
            return [*own, not any(own)]

        vectors = np.array(list(map(vector, texts)), float)
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    def images(self, records, white_level=0):
        def vector(record):
            pixels = np.asarray(Image.open(record.file_name).convert("RGB"), float)
            shown = ((pixels - pixels.mean(axis=2, keepdims=True)) > 60).mean(axis=(0, 1)) > 0.05
            own = np.append(shown, not shown.any()).astype(float)
            return own / np.linalg.norm(own)

        return np.array(list(map(vector, records)))


@pytest.fixture
def by_colour(monkeypatch):
    for module in ("tag", "train"):
        monkeypatch.setattr(f"spdl_d2.api.{module}.Encoder", ColourEncoder)
    # Here "bird" and "cat" are what is looked for, and never an everyday subject.
    monkeypatch.setattr("spdl_d2.tagging.tagger._RIVALS", "wall, sky")
