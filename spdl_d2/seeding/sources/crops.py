"""The paper's seed boxes, Eq. 4: the proposal whose warped crop a classifier likes best."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torchvision.ops import roi_align

from ...datasets.registered import load_tagged_set
from ...errors import SpdlError
from ...modeling.inputs import read_record
from ...modeling.weights import weights_digest
from ...runs.folder import ModelFolder
from ...structures.boxes import ScoredBoxes
from ...structures.records import ImageRecord, TaggedSet
from ...utils.passes import on_main_rank
from ...utils.threads import progress, read_ahead
from .base import Context, Offer, Source
from .classifier import ClassificationNet

_CROPS_AT_ONCE = 32
_RATE_FALLS_AT = 0.75  # Of the steps; it then is a tenth.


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


class Crops(Source):
    name = "crops"

    def __init__(self, context: Context, images: TaggedSet) -> None:
        self.cfg, self.model, self.source = context.cfg, context.model, context.source
        options, self.random_seed = self.cfg.SPDL.CLASSIFIER, max(self.cfg.SEED, 0)
        training_set = load_tagged_set(options.DATASETS) if options.DATASETS else images
        self._outputs = map_classes(images.classes, training_set.classes, options.CLASS_MAP)
        self._net = net = ClassificationNet(
            detector=self.model, classes=len(training_set.classes), multi_label=options.MULTI_LABEL
        )
        net.load_state_dict(on_main_rank(lambda: self._train(net, training_set)))
        # Without the head's fresh layers, which differ from seed to seed and play no part here.
        used = [*map(weights_digest, [net.output, getattr(self.model.head, "top", net.output)])]
        pixels = [options.CROP_SIZE, str(self.model.dtype), self.model.pixel_mean.tolist()]
        self._memo = context.memo(self.name, used, pixels, self._outputs)

    def offer(self, record: ImageRecord, earlier: ScoredBoxes) -> Offer:
        every_proposal = self.source.proposals(record)
        assert every_proposal is not None
        proposals = every_proposal[: self.cfg.SPDL.CLASSIFIER.PROPOSALS]

        def find() -> ScoredBoxes:
            scores = self._score_crops(self._net, record, proposals)[:, self._outputs]
            return best_crops(scores, proposals, record.tags)

        return Offer(self._memo([record.digest, record.tags, proposals.tolist()], find))

    def _logits(self, net: ClassificationNet, records: Sequence[ImageRecord]) -> Tensor:
        if self.source.store:
            features = self.source.features(self.model, records)
            return net(*({name: x[None] for name, x in one.items()} for one in features))
        side, resize = self.cfg.SPDL.CLASSIFIER.CROP_SIZE, self.model.resize

        def warp(record: ImageRecord) -> Tensor:
            return resize.pixels(read_record(record, side, resize.white_level), (side, side))

        warped = read_ahead(warp, records)
        pixels = torch.stack([x.flip(-1) if torch.rand(()) < 0.5 else x for x in warped])
        return net(self.model.embed(pixels))

    def _train(self, net: ClassificationNet, images: TaggedSet) -> dict[str, Tensor]:
        """The trained state. It may take hours, so it continues from a checkpoint of its own."""
        options, run = self.cfg.SPDL.CLASSIFIER, ModelFolder(self.cfg.OUTPUT_DIR)
        parameters = [parameter for parameter in net.parameters() if parameter.requires_grad]
        optimizer = torch.optim.SGD(parameters, options.LR, momentum=0.9, weight_decay=0.0005)
        made_from = [weights_digest(net), images.digest(), options.dump(), self.random_seed]
        first_step = 0
        if (stored := run.classifier_checkpoint()) and stored["made_from"] == made_from:
            net.load_state_dict(stored["model"])
            optimizer.load_state_dict(stored["optimizer"])
            first_step = stored["steps"]
        net.train()
        steps = range(first_step, options.STEPS)
        for step in progress(steps, "Classification net", options.STEPS, first_step):
            torch.manual_seed(int(np.random.default_rng([self.random_seed, step]).integers(2**62)))
            has_fallen = step >= _RATE_FALLS_AT * options.STEPS
            optimizer.param_groups[0]["lr"] = options.LR / 10 if has_fallen else options.LR
            drawn = torch.randint(len(images.records), (options.BATCH,))
            batch = [images.records[index] for index in drawn]
            loss = net.loss(self._logits(net, batch), batch)
            if not loss.isfinite():
                raise SpdlError(
                    "The classification net's loss is not finite. Lower SPDL.CLASSIFIER.LR."
                )
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            if (step + 1) % self.cfg.SOLVER.CHECKPOINT_PERIOD == 0:
                state = {"model": net.state_dict(), "optimizer": optimizer.state_dict()}
                run.save_classifier_checkpoint(state | {"made_from": made_from, "steps": step + 1})
        return {name: tensor.cpu() for name, tensor in net.state_dict().items()}

    @torch.no_grad()
    def _score_crops(
        self, net: ClassificationNet, record: ImageRecord, boxes: np.ndarray
    ) -> np.ndarray:
        """(boxes, classes): log h for each box's warped crop, or for its part of the cached map."""
        if not self.cfg.SPDL.CLASSIFIER.CROP_SIZE:
            (maps,) = self.source.features(self.model, [record])
            scale = np.tile(self.model.input_size(record)[::-1], 2) / record.scale
            return net.log_probabilities(net.of_regions(maps, boxes * scale)).cpu().numpy()
        rgb = read_record(record, white_level=self.model.resize.white_level)
        pixels = self.model.resize.pixels(rgb, (record.width, record.height))
        pixels = pixels[None].to(self.model.device).float()
        scores = []
        for part in torch.tensor(boxes, device=pixels.device).split(_CROPS_AT_ONCE):
            crops = roi_align(pixels, [part], self.cfg.SPDL.CLASSIFIER.CROP_SIZE, aligned=True)
            scores.append(net.log_probabilities(net(self.model.embed(crops))))
        return torch.cat(scores).cpu().numpy()
