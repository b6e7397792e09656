"""The paper's seed boxes, Eq. 4: the proposal whose warped crop a classifier likes best."""

from collections.abc import Sequence

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.evaluation import inference_context
from torch import Tensor
from torchvision.ops import roi_align

from ..boxes import ScoredBoxes
from ..data.images import read_image
from ..data.records import ImageRecord, TaggedSet
from ..data.registered import load_tagged_set
from ..errors import SpdlError
from ..modeling.classifier import ClassificationNet
from ..modeling.fast_rcnn import SpdlFastRCNN
from ..modeling.source import ImageSource
from ..modeling.weights import weights_digest
from ..utils.cache import Cache
from ..utils.files import value_digest
from ..utils.passes import gather_shards, map_network, my_shard, on_main_rank
from ..utils.threads import progress

_CROPS_AT_ONCE = 32


def best_crops(scores: np.ndarray, proposals: np.ndarray, tags: Sequence[int]) -> ScoredBoxes:
    """Eq. 4. `scores` is log h, (proposals, classes), in which near-certain crops still differ."""
    columns = np.array(tags, int)
    rows = scores[:, columns].argmax(axis=0)
    return ScoredBoxes(proposals[rows], columns, np.exp(scores[rows, columns]))


def map_classes(
    wanted: Sequence[str], known: Sequence[str], renamed: Sequence[Sequence[str]]
) -> list[int]:
    """The classifier's output for each of the detector's classes (the paper's footnote 2)."""
    theirs = {ours: name for name, ours in renamed}
    names = [theirs.get(name, name) for name in wanted]
    if missing := [name for name in names if name not in known]:
        raise SpdlError(
            f"The classification net has no class {missing}. Map one of its classes to each in "
            "SPDL.CLASSIFIER.CLASS_MAP."
        )
    return [known.index(name) for name in names]


class CropSeeder:
    def __init__(
        self, cfg: CfgNode, model: SpdlFastRCNN, source: ImageSource, cache: Cache
    ) -> None:
        self._model, self._source, self._cache = model, source, cache
        self._options, self._seed = cfg.SPDL.CLASSIFIER, max(cfg.SEED, 0)

    def __call__(self, images: TaggedSet) -> list[ScoredBoxes]:
        options = self._options
        lessons = load_tagged_set(options.DATASETS) if options.DATASETS else images
        outputs = map_classes(images.classes, lessons.classes, options.CLASS_MAP)
        net = ClassificationNet(
            detector=self._model, classes=len(lessons.classes), multi_label=options.MULTI_LABEL
        )
        net.load_state_dict(on_main_rank(lambda: self._train(net, lessons.records)))
        # Without the head's fresh layers, which differ from seed to seed and play no part here.
        used = [self._model.backbone, net.output, getattr(self._model.head, "top", net.output)]
        settings = [*map(weights_digest, used), options.CROP_SIZE, outputs, str(self._model.dtype)]
        stored = self._cache.namespace("crop_boxes", [*settings, self._model.pixel_mean.tolist()])

        def first_boxes(record: ImageRecord) -> ScoredBoxes:
            proposals = self._source.proposals(record)[: options.PROPOSALS]
            key = value_digest([record.digest, record.tags, proposals.tolist()])

            def compute() -> dict[str, np.ndarray]:
                scores = self._score_crops(net, record, proposals)[:, outputs]
                return best_crops(scores, proposals, record.tags).as_arrays()

            return ScoredBoxes.from_arrays(stored.fetch(key, compute))

        shard = my_shard(images.records)
        with inference_context(net):
            return gather_shards(map_network(first_boxes, shard, "Seed boxes", self._model.device))

    def _logits(self, net: ClassificationNet, records: Sequence[ImageRecord]) -> Tensor:
        if self._source.features:
            maps = [
                self._model.feature_maps({"features": self._source.features(x)}) for x in records
            ]
            return torch.cat([net({name: x[None] for name, x in one.items()}) for one in maps])
        side, framing = self._options.CROP_SIZE, self._model.framing
        warped = [framing.pixels(read_image(x.file_name, side), (side, side)) for x in records]
        pixels = torch.stack([x.flip(-1) if torch.rand(()) < 0.5 else x for x in warped])
        return net(self._model.embed(pixels))

    def _train(self, net: ClassificationNet, records: Sequence[ImageRecord]) -> dict[str, Tensor]:
        options = self._options
        torch.manual_seed(self._seed)
        parameters = [parameter for parameter in net.parameters() if parameter.requires_grad]
        optimizer = torch.optim.SGD(parameters, options.LR, momentum=0.9, weight_decay=0.0005)
        net.train()
        for step in progress(range(options.STEPS), "Classification net", options.STEPS):
            optimizer.param_groups[0]["lr"] = options.LR / (
                1 if 4 * step < 3 * options.STEPS else 10
            )
            batch = [records[index] for index in torch.randint(len(records), (options.BATCH,))]
            loss = net.loss(self._logits(net, batch), [record.tags for record in batch])
            if not loss.isfinite():
                raise SpdlError(
                    "The classification net's loss is not finite. Lower SPDL.CLASSIFIER.LR."
                )
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        return {name: tensor.cpu() for name, tensor in net.state_dict().items()}

    @torch.no_grad()
    def _score_crops(
        self, net: ClassificationNet, record: ImageRecord, boxes: np.ndarray
    ) -> np.ndarray:
        size = record.width, record.height
        pixels = self._model.framing.pixels(read_image(record.file_name), size)
        pixels = pixels[None].to(self._model.device).float()
        scores = []
        for part in torch.tensor(boxes, device=pixels.device).split(_CROPS_AT_ONCE):
            crops = roi_align(pixels, [part], self._options.CROP_SIZE, aligned=True)
            scores.append(net.log_probabilities(net(self._model.embed(crops))))
        return torch.cat(scores).cpu().numpy()
