"""DISC's two nets as one Detectron2 model. Detection uses the prediction net alone."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode, configurable
from detectron2.modeling import META_ARCH_REGISTRY
from detectron2.utils.events import get_event_storage
from torch import Tensor

from ...boxes import Regions
from ...errors import SpdlError
from ...modeling.conditional import ConditionalNet
from ...modeling.fast_rcnn import Input, SpdlFastRCNN
from ...modeling.sampling import split_targets
from ...modeling.scorer import Scorer
from .objective import Dissimilarity, Diversities, draw_samples


@META_ARCH_REGISTRY.register()
class SpdlDisc(SpdlFastRCNN):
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
        self.phase = "init"  # Or "conditional", or "prediction": the hook sets it.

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

    def _unweighted(self, offsets: Tensor) -> Tensor:
        """With Detectron2's weights of 5 and 10, calling all boxes background would cost least."""
        return offsets / offsets.new_tensor(self.transform.weights)

    def losses(self, batched_inputs: list[Input]) -> dict[str, Tensor]:
        if self.phase == "init":
            return super().losses(batched_inputs)
        rois, conditional = self.sample_rois(batched_inputs), self.phase == "conditional"
        with torch.set_grad_enabled(not conditional):
            maps = [self.feature_maps(image) for image in batched_inputs]
            with self.autocast():
                logits, offsets = self.head(maps, [boxes.to(self.device) for boxes in rois])
        sizes = [len(boxes) for boxes in rois]
        predictions = zip(
            logits.softmax(1).split(sizes),
            self._unweighted(offsets[:, 0]).split(sizes),
            strict=True,
        )
        surrogates, terms = [], []
        for image, features, boxes, prediction in zip(
            batched_inputs, maps, rois, predictions, strict=True
        ):
            if conditional:
                with self.autocast():
                    scores, moves = self.conditional(features, boxes.to(self.device))
                if not scores.isfinite().all():
                    raise FloatingPointError("the conditional net's scores are not finite")
                surrogate, diversities = self.objective.conditional_surrogate(
                    scores, self._unweighted(moves), *prediction, image["tags"], self.epsilon
                )
                surrogates.append(surrogate)
            else:
                diversities = self.objective.diversities(*prediction, *self._samples(image, boxes))
            terms.append(torch.stack(diversities))
        mean = Diversities(*torch.stack(terms).mean(0))
        self.last_diversities = {name: term.item() for name, term in mean._asdict().items()}
        get_event_storage().put_scalars(**{f"DIV/{k}": x for k, x in self.last_diversities.items()})
        losses = {"loss_disc": self.objective.coefficient(mean)}
        return losses | ({"loss_direct": torch.stack(surrogates).mean()} if conditional else {})

    def _samples(self, image: Input, rois: Tensor) -> tuple[Tensor, Tensor]:
        """The RoIs' labels (K, B) and offsets (K, B, 4) by each sample's stored pseudo-boxes."""
        objects = split_targets(image["instances"])[0]
        samples = [
            objects[objects.gt_sample == index] if len(objects) else objects
            for index in range(self.conditional.samples)
        ]
        labels, targets = zip(*(self.sampler.label(rois, x) for x in samples), strict=True)
        offsets = torch.stack([self.transform.get_deltas(rois, boxes) for boxes in targets])
        return torch.stack(labels).to(self.device), self._unweighted(offsets).to(self.device)

    def sample(
        self, scorer: Scorer, boxes: np.ndarray, tags: Sequence[int], noise: torch.Generator
    ) -> list[tuple[Regions, np.ndarray]]:
        """K samples over `boxes`: each one's scores and regressed boxes, and its labelling."""
        with self.autocast():
            scores, offsets = self.conditional(scorer.maps, scorer.to_frame(boxes), noise)
        regions = [
            scorer.regions(x, y[:, None], boxes) for x, y in zip(scores, offsets, strict=True)
        ]
        return list(zip(regions, draw_samples(scores, tags).cpu().numpy(), strict=True))
