"""Scenes of pasted objects, whose boxes are exact although nobody drew them.

The objects are drawn at random, or cut out of photos within boxes that were learnt from tags.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from spdl_d2.errors import SpdlError
from spdl_d2.readers.images import read_image
from spdl_d2.structures.boxes import inside_xyxy

from .drawn_objects import Random, colour, draw_object, paint, print_mask, smooth_noise
from .long_objects import draw_long_object

SIDE = 252  # Of a scene: 18 patches.
_CUT_OUT_ODDS = 0.35
_LEAST_VISIBLE = 0.45  # An object of which less shows is ignored.
_LEAST_PIXELS = 30
_MOST_TRIES = 10_000  # At finding a window that shows no object.


@dataclass(frozen=True)
class Photo:
    """A photo, and the (N, 4) xyxy boxes in pixels that a run from tags gave it."""

    path: Path
    boxes: np.ndarray


@dataclass(frozen=True)
class Scene:
    """
    Attributes:
        rgb: (SIDE, SIDE, 3) uint8.
        owners: (SIDE, SIDE) uint8, the object that each pixel shows, counted from 1.
        boxes: (N, 4) xyxy in pixels, around what is visible of each object.
        ignore: (N,), True for an object that is mostly hidden.
    """

    rgb: np.ndarray
    owners: np.ndarray
    boxes: np.ndarray
    ignore: np.ndarray


class ScenePainter:
    """
    Args:
        photos: for backgrounds and textures.
        cut_outs: objects as (H, W, 4) uint8 RGBA.
    """

    def __init__(
        self, photos: Sequence[Photo], cut_outs: Sequence[np.ndarray], random: Random
    ) -> None:
        self._photos = [(read_image(str(photo.path)), photo.boxes) for photo in photos]
        self._cut_outs, self._random = cut_outs, random

    def _piece(
        self, width: int, height: int, shares: tuple[float, float] = (0.1, 0.6)
    ) -> np.ndarray:
        """A window of some photo that shows none of its objects, at this size."""
        random = self._random
        for _ in range(_MOST_TRIES):
            rgb, boxes = self._photos[random.integers(len(self._photos))]
            size = np.array(rgb.shape[1::-1])
            sides = np.maximum(size * random.uniform(*shares) * random.uniform(0.7, 1, 2), 8)
            corner = random.uniform(0, size - sides)
            x1, y1, x2, y2 = window = np.append(corner, corner + sides).astype(int)
            shown = inside_xyxy(window[None], boxes).sum(), inside_xyxy(boxes, window[None]).sum()
            if shown[0] < 0.15 and shown[1] < 0.3:
                return cv2.resize(rgb[y1:y2, x1:x2], (width, height), interpolation=cv2.INTER_CUBIC)
        raise SpdlError("The objects fill these photos. Add some that show more background.")

    def _object(self, cut_out_odds: float = _CUT_OUT_ODDS) -> np.ndarray:
        random = self._random
        if random.random() >= cut_out_odds or not self._cut_outs:
            return draw_object(random, self._piece)
        rgba = self._cut_outs[int(random.integers(len(self._cut_outs)))]
        return (rgba[:, :: random.choice([-1, 1])] / [1, 1, 1, 255]).astype(np.float32)

    def _upright(self) -> np.ndarray:
        """The taller of two objects, since most that stand in rows are taller than wide."""
        return max(self._object(0.2), self._object(0.2), key=lambda x: x.shape[0] / x.shape[1])

    def _background(self) -> np.ndarray:
        random = self._random
        canvas = self._piece(SIDE, SIDE, (0.25, 1)).astype(np.float32)
        if random.random() < 0.2:  # A wall, a table or a slide.
            paint(canvas, np.full((SIDE, SIDE), random.uniform(0.75, 1)), colour(random))
        return canvas

    # A layout gives each object with its centre, its longer side and its angle.

    def _apart(self, canvas: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, float, float]]:
        random = self._random
        count = random.choice([1, 1, 1, 2, 2, 3, 4])
        for _ in range(count):
            side = SIDE * np.exp(random.uniform(np.log(0.14), np.log(1.0 / count**0.3)))
            margin = min(0.4 * side, 0.45 * SIDE)
            centre = random.uniform(margin, SIDE - margin, 2)
            if random.random() < 0.25:  # What holds an object up is no part of it.
                foot = centre + SIDE * np.array([random.normal(0, 0.1), 1])
                top, bottom = (point.astype(int).tolist() for point in (centre, foot))
                shade = [random.uniform(30, 200)] * 3
                cv2.line(canvas, top, bottom, shade, max(int(side * random.uniform(0.03, 0.1)), 1))
            yield self._object(), centre, side, random.normal(0, random.choice([0.05, 0.05, 0.4]))

    def _rows(self, canvas: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, float, float]]:
        """Like objects side by side, as on a shelf."""
        random, sprite = self._random, self._upright()
        height, slope = SIDE * random.uniform(0.25, 0.95), random.normal(0, 0.06)
        floor = random.uniform(height * 0.95, SIDE * 1.03)
        if random.random() < 0.6:
            for top in (floor - 0.03 * SIDE, floor - height - SIDE * random.uniform(0.15, 0.4)):
                rows = np.arange(SIDE)[:, None] - slope * (np.arange(SIDE) - SIDE / 2)
                board = (rows > top) & (rows < top + SIDE * random.uniform(0.08, 0.25))
                paint(canvas, board.astype(np.float32), colour(random))
                if 0 < top < 0.85 * SIDE:
                    corner = np.array([random.uniform(0, 0.7), top / SIDE + 0.05])
                    box = np.append(corner, corner + random.uniform((0.1, 0.03), (0.3, 0.07)))
                    paint(canvas, print_mask(random, SIDE, SIDE, box), colour(random))
        placed, left, change_odds = (
            [],
            -height * random.uniform(0, 0.4),
            random.choice([0, 0.3, 0.8]),
        )
        while left < SIDE:
            if random.random() < change_odds:
                sprite = self._upright()
            scale = min(height / sprite.shape[0], 0.9 * SIDE / sprite.shape[1])
            scale *= random.uniform(0.93, 1.05)
            width, x = scale * sprite.shape[1], left + scale * sprite.shape[1] / 2
            centre = np.array([x, floor + slope * (x - SIDE / 2) - scale * sprite.shape[0] / 2])
            if random.random() < 0.9:
                placed.append(
                    (sprite, centre, scale * max(sprite.shape), random.normal(slope, 0.025))
                )
            left += width * random.choice([0.8, 0.95, 1.0, 1.03, 1.1, 1.3])
        yield from (placed[index] for index in random.permutation(len(placed)))

    def _crowd(self, canvas: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, float, float]]:
        """Like objects that touch and hide each other, as in a herd or a heap."""
        random = self._random
        kinds = [self._object(0.5) for _ in range(random.choice([1, 1, 2, 3]))]
        side = SIDE * np.exp(random.uniform(np.log(0.09), np.log(0.55)))
        turn, centres = random.choice([0.1, 0.1, 2.0]), [random.uniform(0.25, 0.75, 2) * SIDE]
        for _ in range(random.integers(2, 4 + int(2 * (SIDE / side) ** 1.3))):
            direction = random.normal(size=2)
            step = side * random.uniform(0.55, 1.6) * direction / np.linalg.norm(direction)
            centre = centres[random.integers(len(centres))] + step
            if np.linalg.norm(np.array(centres) - centre, axis=1).min() > 0.5 * side:
                centres.append(centre)
        for centre in centres:
            sprite = kinds[random.integers(len(kinds))][:, :: random.choice([-1, 1])]
            yield sprite, centre, side * random.uniform(0.75, 1.25), random.normal(0, turn)

    def _strewn(self, canvas: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, float, float]]:
        """Long objects that lie at any angle, and may cross."""
        random = self._random
        if random.random() < 0.3:
            canvas[:] = random.choice([250, random.uniform(30, 250)])
        count = random.choice([1, 1, 2, 3, 5])
        for _ in range(count):
            side = SIDE * np.exp(random.uniform(np.log(0.25), np.log(1.25 / count**0.4)))
            margin = min(0.4 * side, 0.48 * SIDE)
            angle = np.pi / 2 * random.integers(4) + random.normal(0, random.choice([0.1, 1, 1]))
            is_long = random.random() < 0.85
            sprite = draw_long_object(random, self._piece) if is_long else self._object()
            yield sprite, random.uniform(margin, SIDE - margin, 2), side / (2 - is_long), angle

    def _warp(
        self, sprite: np.ndarray, centre: np.ndarray, side: float, angle: float
    ) -> np.ndarray:
        """The object in its place, as (SIDE, SIDE, 4), seen a little from the side."""
        height, width = sprite.shape[:2]
        size = np.maximum(np.round(np.array([width, height]) * side / max(width, height)), 3)
        sprite = cv2.resize(sprite, size.astype(int).tolist(), interpolation=cv2.INTER_AREA)
        corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * size
        moved = corners - size / 2 + self._random.normal(0, 0.025, (4, 2)) * size
        turn = np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
        ends = (points.astype(np.float32) for points in (corners, moved @ turn + centre))
        # Or the colour outside the outline would bleed in.
        sprite[..., :3] = sprite[..., :3] * sprite[..., 3:]
        return cv2.warpPerspective(sprite, cv2.getPerspectiveTransform(*ends), (SIDE, SIDE))

    def _photograph(self, canvas: np.ndarray) -> np.ndarray:
        """Light, haze, blur, noise and compression, the same for objects and background."""
        random = self._random
        canvas *= np.exp(0.15 * smooth_noise(random, SIDE, SIDE, 3) - 0.1)[..., None]
        paint(canvas, np.full((SIDE, SIDE), random.uniform(0, 0.75) ** 3), colour(random) / 2 + 50)
        if random.random() < 0.08:
            canvas[:] = canvas.mean(axis=2, keepdims=True)
        side = round(SIDE * random.choice([1, 1, 0.75, 0.6, 0.4, 0.28]))
        canvas = cv2.resize(canvas, (side, side), interpolation=cv2.INTER_AREA).astype(np.float32)
        canvas += random.uniform(0, 6) * random.standard_normal(canvas.shape, np.float32)
        quality = [cv2.IMWRITE_JPEG_QUALITY, int(random.integers(45, 96))]
        encoded = cv2.imencode(".jpg", canvas.clip(0, 255).astype(np.uint8), quality)[1]
        decoded = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
        return cv2.resize(decoded, (SIDE, SIDE), interpolation=cv2.INTER_CUBIC)

    def __call__(self) -> Scene:
        random, canvas = self._random, self._background()
        layouts = (self._apart, self._rows, self._crowd, self._strewn)
        layout = layouts[random.choice(len(layouts), p=(0.32, 0.27, 0.19, 0.22))]
        owners, areas = np.zeros((SIDE, SIDE), np.uint8), []
        shadow, shadow_shift = random.choice([0, 0.3, 0.6]), random.integers(-5, 6, 2)
        for sprite, centre, side, angle in list(layout(canvas)):
            placed = self._warp(sprite, centre, side, angle)
            opacity = placed[..., 3]
            cast = np.roll(cv2.blur(opacity, (11, 11)), shadow_shift, (0, 1))
            canvas *= ((1 - shadow * cast) * (1 - opacity))[..., None]
            canvas += placed[..., :3] * random.uniform(0.8, 1.1)
            areas.append(sprite[..., 3].sum() * (side / max(sprite.shape)) ** 2)
            owners[opacity > 0.5] = len(areas)
        boxes, ignore = np.zeros((len(areas), 4), np.float32), np.ones(len(areas), bool)
        for index, area in enumerate(areas):
            visible = (owners == index + 1).astype(np.uint8)
            x, y, width, height = cv2.boundingRect(visible)
            boxes[index] = x, y, x + width, y + height
            ignore[index] = visible.sum() < max(_LEAST_VISIBLE * area, _LEAST_PIXELS)
        return Scene(self._photograph(canvas), owners, boxes, ignore)
