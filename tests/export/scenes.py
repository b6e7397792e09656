"""Images and clips of bright squares, and a stand-in detector that boxes them."""

import threading
from fractions import Fraction

import av
import numpy as np
import torch
from scipy import ndimage

from spdl_d2.readers.images import read_image
from spdl_d2.structures.boxes import ScoredBoxes


class BrightSpots:
    """A square's score is its brightness."""

    device, classes, thresholds = torch.device("cpu"), ["spot"], [0.7]

    def __init__(self):
        self.calls, self.before_call, self._mutex = 0, {}, threading.Lock()

    def __call__(self, image):
        with self._mutex:
            self.calls += 1
            self.before_call.pop(self.calls, lambda: None)()
        green = (image if isinstance(image, np.ndarray) else read_image(image))[..., 1]
        spots = ndimage.find_objects(ndimage.label(green > 128)[0])
        boxes = [[x.start, y.start, x.stop, y.stop] for y, x in spots]
        scores = [green[spot].mean() / 255 for spot in spots]
        return ScoredBoxes(boxes, [0] * len(boxes), scores).to_instances(*green.shape)


def scene(index):
    """64 x 48, with a square that moves 2 pixels a step."""
    pixels = np.zeros((48, 64, 3), np.uint8)
    pixels[8:24, 2 * index : 2 * index + 16] = 255
    return pixels


def write_clip(path, frames=None, codec="mpeg4", pixels="yuv420p", set_up=None):
    """10 frames a second. `set_up` gets the container and the stream before the first one."""
    frames = frames or [scene(index) for index in range(20)]
    height, width = frames[0].shape[:2]
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(
            codec, Fraction(10), width=width, height=height, pix_fmt=pixels
        )
        if set_up:
            set_up(container, stream)
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())
    return path
