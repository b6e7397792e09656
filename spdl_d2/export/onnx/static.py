"""Detection in which no shape depends on what is found, for runtimes such as OpenCV 4's.

Those have no NMS either, so it is done with a matrix of overlaps: Cluster-NMS (Zheng et al., 2020).
Conditions are floats of 0 or 1, since OpenCV 4 has no other type, and no tensor
with which it computes has a single dimension.
"""

import torch
from torch import Tensor

from ...modeling.inputs import InputBatch
from ...modeling.postprocessing import Postprocessing
from .graph import DetectionGraph, GraphOutputs

_CANDIDATES_PER_ROW = 4  # Of the outputs: so many of the best boxes go into NMS.
_NMS_PASSES = 6  # It is exact unless more boxes than this, in a chain, each overlap the next.
_EPSILON = 1e-9


def _best(scores: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Of (1, N) scores, the (1, `count`) best, and their (`count`,) indices."""
    best, indices = scores.topk(count, dim=1)
    return best, indices.reshape(count)


def _overlaps(rows: Tensor) -> Tensor:
    """The (N, N) IoUs of (N, 5) boxes with their classes, and 0 where the classes differ."""
    left, top, right, bottom, classes = rows.split(1, dim=1)
    width = (torch.minimum(right, right.T) - torch.maximum(left, left.T)).relu()
    height = (torch.minimum(bottom, bottom.T) - torch.maximum(top, top.T)).relu()
    shared, areas = width * height, (right - left) * (bottom - top) + _EPSILON
    return shared / (areas + areas.T - shared) * (classes == classes.T).float()


def padded_postprocessing(
    options: Postprocessing, scores: Tensor, boxes: Tensor
) -> tuple[Tensor, Tensor]:
    """What `options` makes of (R, K) scores and (R, 4) boxes.

    Returns:
        (1, N) scores, best first and padded with 0, and (N, 5) boxes with their classes.
    """
    regions, class_count = map(int, scores.shape)
    count = min(_CANDIDATES_PER_ROW * options.limit, regions * class_count)
    scores, places = _best(scores.reshape(1, regions * class_count), count)
    scores, places = scores * (scores > options.min_score).float(), places.float().reshape(count, 1)
    cells = ((places + 0.5) / class_count).floor()
    rows = torch.cat([boxes[cells.long().reshape(count)], places - cells * class_count], dim=1)

    # Tied to the scores, so that the triangle below is not stored in the file.
    overlaps, ranks = _overlaps(rows), 0 * scores + torch.arange(count).float()[None]
    suppresses = (overlaps > options.nms_iou).float() * (ranks > ranks.T).float()
    kept = 0 * scores + 1
    for _ in range(_NMS_PASSES):
        kept = (1 - kept @ suppresses).relu()
    best, chosen = _best(scores * kept, min(options.limit, count))
    if not options.vote_iou:
        return best, rows[chosen]
    votes = (overlaps[chosen] > options.vote_iou).float() * scores
    voted = votes @ rows[:, :4] / (votes.sum(1, keepdim=True) + _EPSILON)
    return best, torch.cat([voted, rows[chosen][:, 4:]], dim=1)


def _far_corner(pixels: Tensor) -> Tensor:
    """`far_corner` of (3, H, W) pixels. They are counted, as OpenCV 4 cannot ask for a shape."""
    row, column = pixels[:1, :1], pixels[:1, :, :1]
    width, height = ((0 * x.float() + 1).sum((1, 2), keepdim=True) for x in (row, column))
    return torch.cat([width, height, width, height], dim=2).reshape(1, 4)


class StaticGraph(DetectionGraph):
    """That of a small detector. Its outputs always have the same length, and end in zeros."""

    def forward(self, image: Tensor) -> GraphOutputs:
        model, pixels = self.model, self.model.resize.in_channel_order(image)
        size = model.resize.size_for(pixels)
        resized = model.resize.resample(pixels, size)[None]
        batch = InputBatch(model.embed(resized), size, [lambda: pixels])
        (found,) = model.find_regions(batch)
        cells, class_count = map(int, found.scores.shape[1:])
        scores, rows = padded_postprocessing(
            model.postprocessing,
            model.familiar_scores(batch, found).reshape(cells, class_count),
            found.boxes.reshape(cells, 4),
        )
        count, to_pixels = int(scores.shape[1]), _far_corner(pixels) / size[0]

        def outputs(scores: Tensor, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            boxes, classes = (rows * (scores.T > 0).float()).split(4, dim=1)
            return boxes * to_pixels, scores.reshape(count), classes.long().reshape(count)

        every = outputs(scores, rows)
        thresholds = self.thresholds[:, None][every[2]].T
        passed, order = _best(scores * (scores >= thresholds).float(), count)
        return GraphOutputs(*outputs(passed, rows[order]), resized, *every)
