"""The DatasetMapper that turns an image and its pseudo-ground truth into the model's input."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode, configurable
from detectron2.data import transforms as T
from detectron2.structures import Boxes, BoxMode, Instances

from ..modeling.inputs import InputResize
from ..modeling.stock import detector_class
from ..readers.images import displayed_size, read_image

_FLIPS = (T.RandomFlip, T.HFlipTransform, T.VFlipTransform, T.NoOpTransform)
_FLIPPED_AXES = {T.HFlipTransform: -1, T.VFlipTransform: -2}
_DETECTRON2_MIN_SIZE_TRAIN = (800,)
_USUAL_STRIDES = {"build_spdl_dinov2_backbone": 14, "build_spdl_convnet_backbone": 16}
_RESNET_STRIDE = 32
_DEFAULTS = {"score": 1.0, "iscrowd": 0, "verified": False, "sample": 0}


def _configured_augmentations(cfg: CfgNode) -> list[T.Augmentation]:
    options, augmentations = cfg.INPUT, []
    if options.CROP.ENABLED:
        augmentations.append(T.RandomCrop(options.CROP.TYPE, options.CROP.SIZE))
    # Left at Detectron2's default, the training size follows INPUT.MIN_SIZE_TEST.
    in_pixels = not cfg.SPDL.PATCHES or detector_class(cfg).is_stock
    if in_pixels and tuple(options.MIN_SIZE_TRAIN) != _DETECTRON2_MIN_SIZE_TRAIN:
        sizes = options.MIN_SIZE_TRAIN, options.MAX_SIZE_TRAIN, options.MIN_SIZE_TRAIN_SAMPLING
        augmentations.append(T.ResizeShortestEdge(*sizes))
    if options.RANDOM_FLIP == "vertical":
        augmentations.append(T.RandomFlip(horizontal=False, vertical=True))
    elif options.RANDOM_FLIP == "horizontal" and not cfg.SPDL.MIRRORED_MEMBERS:
        augmentations.append(T.RandomFlip())
    return augmentations


def _transform_boxes(boxes: Any, transforms: T.TransformList, size: tuple[int, int]) -> Boxes:
    moved = transforms.apply_box(np.asarray(boxes, np.float32).reshape(-1, 4))
    clipped = moved.clip(0, np.array([size[1], size[0]] * 2))
    return Boxes(torch.from_numpy(clipped.astype(np.float32)))


def _targets(
    annotations: Sequence[dict[str, Any]], transforms: T.TransformList, size: tuple[int, int]
) -> Instances:
    def column(key: str, dtype: torch.dtype) -> torch.Tensor:
        return torch.tensor([{**_DEFAULTS, **item}[key] for item in annotations], dtype=dtype)

    boxes = [BoxMode.convert(x["bbox"], x["bbox_mode"], BoxMode.XYXY_ABS) for x in annotations]
    targets = Instances(
        size,
        gt_boxes=_transform_boxes(boxes, transforms, size),
        gt_classes=column("category_id", torch.int64),
        gt_scores=column("score", torch.float32),
        gt_ignore=column("iscrowd", torch.bool),
        gt_verified=column("verified", torch.bool),
        gt_sample=column("sample", torch.int64),
    )
    visible = targets.gt_boxes.nonempty()
    return targets if visible.all() else targets[visible]


class PseudoBoxMapper:
    """Like Detectron2's `DatasetMapper`, but it can use a frozen backbone's cached features.

    Build it as `PseudoBoxMapper(cfg, is_train, augmentations=[...])`, and give it to
    `SelfPacedLoader`. As long as all augmentations are flips, it flips the features and reads no
    image. With any other augmentation it gives pixels, and the backbone runs at every step.

    Args:
        is_train: False leaves out the annotations.
        augmentations: Detectron2's, applied in order. Unless one of them resizes the image, it is
            then resized as `resize` says.
        resize: the input size for dataset dicts that do not bring their own.
    """

    @configurable
    def __init__(
        self,
        is_train: bool,
        *,
        augmentations: Sequence[T.Augmentation | T.Transform],
        resize: InputResize,
    ) -> None:
        self.is_train, self.augmentations, self.resize = is_train, list(augmentations), resize
        self.uses_features = all(isinstance(step, _FLIPS) for step in self.augmentations)

    @classmethod
    def from_config(cls, cfg: CfgNode, is_train: bool = True) -> dict[str, Any]:
        stride = _USUAL_STRIDES.get(cfg.MODEL.BACKBONE.NAME, _RESNET_STRIDE)
        resize = InputResize.from_config(cfg, stride)
        return {
            "is_train": is_train,
            "augmentations": _configured_augmentations(cfg) if is_train else [],
            "resize": replace(resize, unit=1, patches=0)
            if detector_class(cfg).is_stock
            else resize,
        }

    def __call__(self, dataset_dict: dict[str, Any]) -> dict[str, Any]:
        """
        Args:
            dataset_dict: one image in Detectron2's standard format. It may also hold "features",
                the backbone's (C, H, W) maps by name; "resize", the model's `InputResize`;
                "flip", True to flip the image before the augmentations; and "handed", True to
                leave out those augmentations that are flips.

        Returns:
            The model's input: "image" (3, H, W) or "features", "input_size" (H, W), "proposals"
            if the dict has any, and in training "instances". Beside `gt_boxes` and `gt_classes`
            those have `gt_scores`, `gt_ignore`, `gt_verified` and DISC's `gt_sample`.
        """
        entry = dict(dataset_dict)
        if "width" not in entry:
            entry["width"], entry["height"] = displayed_size(entry["file_name"])
        resize, features = entry.pop("resize", self.resize), entry.pop("features", None)
        forced_flip = [T.RandomFlip(prob=1.0)] if entry.pop("flip", False) else []
        skipped = _FLIPS if entry.pop("handed", False) else ()
        steps = [step for step in self.augmentations if not isinstance(step, skipped)]
        augment = T.AugmentationList([*forced_flip, *steps])
        if features is not None and self.uses_features:
            entry["features"], size, transforms = _flip_features(features, entry, resize, augment)
        else:
            entry["image"], size, transforms = _augment_pixels(entry, resize, augment)
        entry["input_size"] = size

        if "proposal_boxes" in entry:
            mode = entry.pop("proposal_bbox_mode")
            boxes = BoxMode.convert(entry.pop("proposal_boxes"), mode, BoxMode.XYXY_ABS)
            entry["proposals"] = Instances(
                size,
                proposal_boxes=_transform_boxes(boxes, transforms, size),
                objectness_logits=torch.tensor(entry.pop("proposal_objectness_logits")),
            )
        annotations = entry.pop("annotations", [])
        if self.is_train:
            entry["instances"] = _targets(annotations, transforms, size)
        return entry


def _flip_features(
    features: dict[str, torch.Tensor],
    entry: dict[str, Any],
    resize: InputResize,
    augment: T.AugmentationList,
) -> tuple[dict[str, torch.Tensor], tuple[int, int], T.TransformList]:
    """The flipped features, the input's height and width, and what happened to its boxes."""
    width, height = resize.input_size(entry["width"], entry["height"])
    blank = np.broadcast_to(np.uint8(0), (height, width, 3))  # A flip only asks for the size.
    flips = augment(T.AugInput(blank))
    for flip in flips.transforms:
        if axis := _FLIPPED_AXES.get(type(flip)):
            features = {name: maps.flip(axis) for name, maps in features.items()}
    to_input = T.ResizeTransform(entry["height"], entry["width"], height, width)
    return features, (height, width), T.TransformList([to_input, flips])


def _augment_pixels(
    entry: dict[str, Any], resize: InputResize, augment: T.AugmentationList
) -> tuple[torch.Tensor, tuple[int, int], T.TransformList]:
    """The augmented pixels, their height and width, and what happened to the image's boxes."""
    side = resize.decode_side(entry["width"], entry["height"])
    rgb = read_image(entry["file_name"], side, resize.white_level)
    decoding = T.ResizeTransform(entry["height"], entry["width"], *rgb.shape[:2])
    augmented = T.AugInput(rgb)
    steps = augment(augmented)
    rgb = np.ascontiguousarray(augmented.image, np.uint8)
    already_resized = any(isinstance(step, T.ResizeTransform) for step in steps.transforms)
    pixels = resize.pixels(rgb, (rgb.shape[1], rgb.shape[0]) if already_resized else None)
    size = pixels.shape[1], pixels.shape[2]
    to_input = T.ResizeTransform(*rgb.shape[:2], *size)
    return pixels, size, T.TransformList([decoding, steps, to_input])
