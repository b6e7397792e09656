"""The plugin's scoring of a registered data set, as one of Detectron2's evaluators."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from detectron2.evaluation import DatasetEvaluator
from detectron2.utils import comm

from ..datasets.registered import load_tagged_set
from ..errors import SpdlError
from ..structures.boxes import ScoredBoxes
from ..structures.records import TaggedSet
from ..utils.passes import all_gather
from .datasets import score_dataset


class DetectionEvaluator(DatasetEvaluator):
    """Scores the images that it is shown of the set `name`, as a run scores its stages.

    Args:
        out: the folder for COCO's and the VOC server's files of detections.
    """

    def __init__(self, name: str, out: Path) -> None:
        self._name, self._out = name, out
        self.reset()

    def reset(self) -> None:
        self._found: dict[str, ScoredBoxes] = {}

    def process(self, inputs: Sequence[dict[str, Any]], outputs: Sequence[dict[str, Any]]) -> None:
        for image, output in zip(inputs, outputs, strict=True):
            self._found[str(image["image_id"])] = ScoredBoxes.from_instances(output["instances"])

    def evaluate(self) -> dict[str, dict[str, float]]:
        """On the main rank, {"bbox": {"AP50", "AP75", "AP50-CLASS", ...}}, and COCO's own there."""
        found = {key: boxes for shard in all_gather(self._found) for key, boxes in shard.items()}
        if not comm.is_main_process():
            return {}
        whole = load_tagged_set((self._name,))
        seen = [record for record in whole.records if str(record.image_id) in found]
        if not seen:
            raise SpdlError(f"The evaluator was shown no image of the data set '{self._name}'.")
        detections = [found[str(record.image_id)] for record in seen]
        scores = score_dataset(self._name, TaggedSet(whole.classes, seen), detections, self._out)
        if scores["mAP"] is None:  # The set has no true boxes.
            return {}
        by_class = {f"AP50-{name}": value for name, value in scores["AP"].items()}
        means = {"AP50": scores["mAP"], "AP75": scores["AP75"]}
        return {"bbox": scores.get("COCO", {}) | means | by_class}
