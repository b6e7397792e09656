"""Cutting an object out of a photo, given a rough box and the backbone's features."""

import cv2
import numpy as np
from torch import Tensor
from torch.nn import functional as F

from spdl_d2.modeling.inputs import crop_window

_SIDE = 176  # The longer side, in pixels, of the window in which the outline is found.
_MARGIN = 0.15
_TEMPERATURE = 0.07
_SURELY_OUT, _LIKELY_IN, _SURELY_IN = 0.2, 0.55, 0.9
_LEAST_FILL = 0.2  # Of the window. A smaller mask has lost most of its object.


def _inside_odds(features: Tensor, box: np.ndarray) -> np.ndarray:
    """(H, W): how many of the patches that look like each patch lie in the box."""
    rows, columns = features.shape[1:]
    x, y = np.meshgrid((np.arange(columns) + 0.5) / columns, (np.arange(rows) + 0.5) / rows)
    odds = ((x > box[0]) & (x < box[2]) & (y > box[1]) & (y < box[3])).ravel().astype(np.float32)
    tokens = F.normalize(features.flatten(1).T.float(), dim=1)
    likeness = (tokens @ tokens.T / _TEMPERATURE).fill_diagonal_(0).softmax(1).numpy()
    for _ in range(6):
        odds = likeness @ odds
    return (odds / odds.max()).reshape(rows, columns)


def cut_out(rgb: np.ndarray, features: Tensor, box: np.ndarray) -> np.ndarray | None:
    """The object as (H, W, 4) uint8 RGBA, or None if it has no clear outline.

    Args:
        rgb: (H, W, 3) uint8.
        features: (C, rows, columns).
        box: xyxy in fractions of the image.
    """
    margin = _MARGIN * (box[2:] - box[:2])
    window = (box + np.append(-margin, margin)).clip(0, 1)
    odds = cv2.resize(_inside_odds(features, box), rgb.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    rgb, odds = (crop_window(x, window)[1] for x in (rgb, odds))
    scale = _SIDE / max(odds.shape)
    rgb, odds = (cv2.resize(x, None, None, scale, scale, cv2.INTER_AREA) for x in (rgb, odds))
    states = np.array([cv2.GC_BGD, cv2.GC_PR_BGD, cv2.GC_PR_FGD, cv2.GC_FGD], np.uint8)
    mask = states[np.digitize(odds, (_SURELY_OUT, _LIKELY_IN, _SURELY_IN))]
    if not _LEAST_FILL < (odds > _LIKELY_IN).mean() < 1 - _LEAST_FILL:
        return None
    cv2.grabCut(
        rgb, mask, (0, 0, 1, 1), np.zeros((1, 65)), np.zeros((1, 65)), 1, cv2.GC_INIT_WITH_MASK
    )
    inside = cv2.medianBlur(np.isin(mask, states[2:]).astype(np.uint8), 3)
    _, parts, stats, _ = cv2.connectedComponentsWithStats(inside)
    if len(stats) < 2 or stats[1:, cv2.CC_STAT_AREA].max() < _LEAST_FILL * inside.size:
        return None
    largest = 1 + stats[1:, cv2.CC_STAT_AREA].argmax()
    x, y, width, height = stats[largest, :4]
    opacity = cv2.GaussianBlur(255 * (parts == largest).astype(np.uint8), (3, 3), 0)
    return np.dstack([rgb, opacity])[y : y + height, x : x + width]
