"""DISC's two nets as one Detectron2 model. Detection uses the prediction net alone."""

import copy
from collections.abc import Sequence
from enum import Enum, auto
from typing import Any

import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY
from detectron2.utils.events import get_event_storage
from torch import Tensor

from ...errors import SpdlError
from ...modeling.box_ops import PaddedTargets
from ...modeling.fast_rcnn.model import SpdlFastRCNN
from ...modeling.meta_arch import Input
from .conditional import ConditionalNet
from .objective import Dissimilarity, Diversities


class TrainedNet(Enum):
    CONDITIONAL = auto()
    PREDICTION = auto()


@META_ARCH_REGISTRY.register()
class SpdlDisc(SpdlFastRCNN):
    """A training input's "trained_net" says which net learns; without it, it is a Fast R-CNN.

    Args:
        epsilon: the step of loss-augmented inference.
    """

    method = "Disc"

    @configurable
    def __init__(
        self,
        *,
        conditional: ConditionalNet,
        objective: Dissimilarity,
        epsilon: float,
        **common: Any,
    ) -> None:
        super().__init__(**common)
        self.conditional, self.objective, self.epsilon = conditional, objective, epsilon

    @classmethod
    def from_config(cls, cfg: CfgNode) -> dict[str, Any]:
        if not cfg.MODEL.ROI_BOX_HEAD.CLS_AGNOSTIC_BBOX_REG:
            raise SpdlError("DISC needs MODEL.ROI_BOX_HEAD.CLS_AGNOSTIC_BBOX_REG True.")
        common, disc = super().from_config(cfg), cfg.SPDL.DISC
        shape = common["backbone"].output_shape()[cfg.MODEL.ROI_HEADS.IN_FEATURES[0]]
        return common | {
            "conditional": ConditionalNet(
                head=copy.deepcopy(common["head"]),
                channels=shape.channels,
                samples=disc.SAMPLES,
                noise=0.0 if disc.POINTWISE_CONDITIONAL else disc.NOISE,
            ),
            "objective": Dissimilarity(
                disc.GAMMA, disc.BOX_WEIGHT, disc.POINTWISE_CONDITIONAL, disc.POINTWISE_PREDICTION
            ),
            "epsilon": disc.EPSILON,
        }

    def _unweighted(self, deltas: Tensor) -> Tensor:
        """With Detectron2's weights of 5 and 10, calling all boxes background would cost least."""
        return deltas / deltas.new_tensor(self.transform.weights)

    def losses(self, batched_inputs: list[Input]) -> dict[str, Tensor]:
        trained_net = batched_inputs[0].get("trained_net")
        if trained_net is None:
            return super().losses(batched_inputs)
        rois, is_real, _ = self.sample_rois(batched_inputs)
        counts = is_real.sum(1).tolist()  # An image's real RoIs come first.
        with torch.set_grad_enabled(trained_net is TrainedNet.PREDICTION):
            features = self.input_features(batched_inputs)
            with self.autocast():
                logits, deltas = self.head(self.head.prepare_padded(features), rois)
        # No sample holds an unknown class, so finding one counts as agreeing with its background.
        logits = self.spare_unknown(logits, is_real, batched_inputs)
        probabilities, deltas = logits.softmax(2), self._unweighted(deltas[:, :, 0])

        if trained_net is TrainedNet.CONDITIONAL:
            with self.autocast():
                samples, sample_deltas = self.conditional(features, rois)
            if not samples.isfinite().all():
                raise FloatingPointError("the conditional net's scores are not finite")
        else:
            samples, sample_deltas = self._stored_samples(batched_inputs, rois)
        sample_deltas = self._unweighted(sample_deltas)

        surrogates, terms = [], []
        for row, (image, count) in enumerate(zip(batched_inputs, counts, strict=True)):
            count = max(count, 1)  # A mean over no RoIs would not be finite.
            prediction = probabilities[row, :count], deltas[row, :count]
            sampled = samples[row, :, :count], sample_deltas[row, :, :count]
            if trained_net is TrainedNet.CONDITIONAL:
                surrogate, diversities = self.objective.conditional_surrogate(
                    *sampled, *prediction, image["tags"], self.epsilon
                )
                surrogates.append(surrogate)
            else:
                diversities = self.objective.diversities(*prediction, *sampled)
            terms.append(torch.stack(diversities))
        mean = torch.stack(terms).mean(0)
        for name, value in zip(Diversities._fields, mean.tolist(), strict=True):
            get_event_storage().put_scalar(f"DIV/{name}", value)
        losses = {"loss_disc": self.objective.coefficient(Diversities(*mean))}
        return losses | ({"loss_direct": torch.stack(surrogates).mean()} if surrogates else {})

    def _stored_samples(self, inputs: Sequence[Input], rois: Tensor) -> tuple[Tensor, Tensor]:
        """The RoIs' (N, K, B) labels and (N, K, B, 4) deltas by each sample's pseudo-boxes.

        Verified boxes are part of every sample.
        """
        count, instances = self.conditional.samples, [image["instances"] for image in inputs]
        if not all(boxes.has("gt_sample") for boxes in instances):
            raise SpdlError("DISC needs a PseudoBoxMapper, which keeps each box's sample.")
        by_sample = [
            boxes[(boxes.gt_sample == index) | boxes.gt_verified]
            for boxes in instances
            for index in range(count)
        ]
        repeated = rois[:, None].expand(-1, count, -1, -1).flatten(0, 1)
        targets = PaddedTargets.from_instances(by_sample, self.device)
        labels, boxes = self.sampler.label(repeated, targets)
        deltas = self.target_deltas(repeated, boxes)
        return labels.unflatten(0, (-1, count)), deltas.unflatten(0, (-1, count))
