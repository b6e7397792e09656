"""Random long, thin and jointed objects, whose ends and limbs differ in shape and material.

Each piece would pass for a compact object. Here only the whole is one.
"""

import cv2
import numpy as np

from .drawn_objects import PhotoPiece, Random, colour, paint, smooth_noise

_SIDE = 256  # Of the square on which an object is drawn, along its width.
_POINTS = 48  # Along a limb.


def _material(random: Random, piece: PhotoPiece) -> np.ndarray:
    """(_SIDE, _SIDE, 3): bare metal, paint, or a texture."""
    kind = random.random()
    if kind < 0.15:
        return piece(_SIDE, _SIDE).astype(np.float32)
    base = np.full(3, random.uniform(40, 210)) if kind < 0.55 else colour(random)
    gleam = random.uniform(0, 0.25) * smooth_noise(
        random, _SIDE, _SIDE, int(random.integers(4, 30))
    )
    return (base * (1 + gleam[..., None])).astype(np.float32)


def _stroke(points: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """(_SIDE, _SIDE) from 0 to 1: a line of varying width through (N, 2) points in fractions."""
    along = np.gradient(points, axis=0)
    across = along[:, ::-1] * [1, -1] / np.linalg.norm(along, axis=1, keepdims=True)
    sides = points + across * radii[:, None], (points - across * radii[:, None])[::-1]
    mask = np.zeros((_SIDE, _SIDE), np.uint8)
    outline = np.round(16 * _SIDE * np.vstack(sides)).astype(np.int32)
    cv2.fillPoly(mask, [outline], (255,), cv2.LINE_AA, shift=4)
    return mask.astype(np.float32) / 255


def _limb(random: Random, start: float, stop: float, slope: float, radius: float) -> np.ndarray:
    """A stretch of a line through the middle of the square, with rounded ends."""
    x = np.linspace(start, stop, _POINTS)
    bend = random.normal(0, random.choice([0, 0, 0.15])) * (x - start) * (x - stop) / (stop - start)
    profile = np.interp(x, np.linspace(start, stop, 4), np.exp(random.normal(0, 0.2, 4)))
    rounding = np.sqrt(1 - np.linspace(-0.995, 0.995, _POINTS) ** random.choice([6, 20, 60]))
    return _stroke(np.c_[x, 0.5 + slope * (x - 0.35) + bend], radius * profile * rounding)


def _end(random: Random, x: float, radius: float) -> np.ndarray:
    """A crosspiece, a hook, a ring or a fork around that point of the axis."""
    if random.random() < 0.5:
        reach = random.uniform(0.06, 0.24) * np.array([-1, random.choice([0.1, 1, 1])])
        y = np.linspace(reach[0], reach[1], _POINTS)
        first, last = random.uniform(0.015, 0.065, 2)
        radii = np.linspace(first, last, _POINTS)
        return _stroke(np.c_[x + random.normal(0, 1) * y**2, 0.5 + y], radii)
    gap, size = random.choice([0, 0.6, 1.0]), min(radius * random.uniform(1.3, 2.5), 0.085)
    angles = np.linspace(gap, 2 * np.pi - gap, _POINTS) + np.pi * (x < 0.5) + random.normal(0, 0.4)
    ring = np.c_[x + size * np.cos(angles), 0.5 + size * np.sin(angles)]
    return _stroke(ring, np.full(_POINTS, size * random.uniform(0.3, 0.7)))


def draw_long_object(random: Random, piece: PhotoPiece) -> np.ndarray:
    """(H, W, 4) float32: RGB from 0 to 255, and opacity from 0 to 1."""
    radius, kind = float(np.exp(random.uniform(np.log(0.012), np.log(0.06)))), random.random()
    body = _material(random, piece)
    grip = _material(random, piece) if random.random() < 0.75 else body
    grip_start, grip_radius = random.uniform(0.4, 0.7), max(radius * random.uniform(1, 1.8), 0.03)
    # Two limbs cross at a joint.
    slopes = np.array([-1, 1]) * random.uniform(0.07, 0.4) if kind < 0.3 else np.zeros(1)
    pieces = [(_limb(random, 0.14, 0.88, slope, radius), body) for slope in slopes]
    if kind >= 0.55:
        head = _material(random, piece) if random.random() < 0.5 else body
        pieces += [(_end(random, x, radius), head) for x in (0.15, 0.85)[: 1 + (kind > 0.88)]]
    if kind <= 0.88:
        pieces += [(_limb(random, grip_start, 0.97, x, grip_radius), grip) for x in slopes]
    canvas, opacity = body.copy(), np.zeros((_SIDE, _SIDE), np.float32)
    for mask, material in pieces:
        roundness = 1 - random.uniform(0, 1) * (1 - cv2.blur(mask, (7, 7)))
        paint(canvas, mask, material * roundness[..., None])
        opacity = np.maximum(opacity, mask)
    x, y, width, height = cv2.boundingRect((opacity > 0).astype(np.uint8))
    return np.dstack([canvas.clip(0, 255), opacity])[y : y + height, x : x + width]
