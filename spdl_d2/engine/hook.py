"""The hook that owns the protocol: Init, then mine, select and train, iteration after iteration."""

import logging
import time
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.engine import HookBase
from detectron2.utils import comm
from torch.nn.parallel import DistributedDataParallel

from ..boxes import NO_BOXES, ScoredBoxes
from ..data.mapper import PseudoBoxMapper
from ..errors import SpdlError
from ..methods.selfpaced.algorithm import Selection, pace
from ..methods.selfpaced.init_set import cap_class
from ..methods.selfpaced.protocols import Round, ScoredImage, build_protocol
from ..modeling.fast_rcnn import SpdlFastRCNN
from ..modeling.scorer import Scorer
from ..utils.packing import pack, unpack
from ..utils.passes import on_main_rank
from ..utils.threads import progress
from .datasets import Images, each_image
from .journal import Journal, Survey, stage_table
from .loader import SelfPacedLoader
from .run_folder import FIRST_BOXES, INIT_MODEL, RunFolder
from .schedule import learning_rate_factor, steps_for
from .start import make_first_boxes

logger = logging.getLogger(__name__)
_DEPARTURE = (
    "The protocol 'per_class' departs from the paper's Algorithm 1. It keeps every class, paces "
    "within each, and chooses among the seed boxes, because from strong seed boxes Algorithm 1 "
    "lowers accuracy. To run the paper's own, use configs/ablations/sp.yaml."
)
_ORDER, _SELECTION, _STEP, MINING = range(4)  # Independent streams of randomness.


class SelfPacedHook(HookBase):
    """Trains a `SpdlFastRCNN` from tags in any trainer whose loader is a `SelfPacedLoader`.

    It sets the learning rate itself. By default it shares the trainer's `max_iter` evenly among
    Init and the iterations. With `share_max_iter=False` each lasts as long as its set asks, and
    the trainer must step for as long as `advance()` is true.
    """

    def __init__(self, cfg: CfgNode, *, share_max_iter: bool = True) -> None:
        self.cfg, self._share_max_iter = cfg, share_max_iter
        self.protocol = build_protocol(cfg)
        self.run = RunFolder(cfg.OUTPUT_DIR)
        self.images: Images | None = None
        self.iteration = 0  # Init is iteration 0.
        self.step = self.steps = 0  # Steps begun, of this iteration's length.
        self.selection: Selection = {}
        self.results: dict[str, Any] = {"stages": []}
        self._stage_began = time.perf_counter()

    @property
    def last_iteration(self) -> int:
        return self.cfg.SPDL.ITERATIONS + self.cfg.SPDL.EXTRA_ITERATIONS

    @property
    def done(self) -> bool:
        return self.iteration > self.last_iteration

    def state_dict(self) -> dict[str, Any]:
        return {
            "position": [self.iteration, self.step, self.steps],
            "members": list(self.selection),
            "boxes": pack(list(self.selection.values())),
            "results": self.results,
            "seconds": time.perf_counter() - self._stage_began,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.iteration, self.step, self.steps = state["position"]
        self.selection = dict(zip(state["members"], unpack(state["boxes"]), strict=True))
        self.results = state["results"]
        self._stage_began = time.perf_counter() - state["seconds"]

    def before_train(self) -> None:
        model = self.trainer.model
        self.model = model.module if isinstance(model, DistributedDataParallel) else model
        if not isinstance(self.trainer.data_loader, SelfPacedLoader) or not isinstance(
            self.model, SpdlFastRCNN
        ):
            raise SpdlError(
                "SelfPacedHook needs a trainer with a SpdlFastRCNN and a SelfPacedLoader."
            )
        self.data = self.images or Images(self.cfg)
        if len(self.data.classes) != self.cfg.MODEL.ROI_HEADS.NUM_CLASSES:
            raise SpdlError(f"Set MODEL.ROI_HEADS.NUM_CLASSES to {len(self.data.classes)}.")
        self._explain()
        began = time.perf_counter()
        self.data.prepare(self.model)
        prepared = time.perf_counter()
        self._stage_began += prepared - began
        self.members = records = self.data.train.records
        if self.cfg.SPDL.MIRRORED_MEMBERS:
            self.members = records + [replace(record, flipped=True) for record in records]
        self._tagged = [index for index, record in enumerate(self.members) if record.tags]
        if comm.is_main_process():
            self._journal = Journal(self.cfg, self.data, self.members)
        if self.selection:
            logger.info(f"Continuing at step {self.step} of {self._title()}.")
            self._adopt_first_boxes(
                on_main_rank(lambda: unpack(self.run.load(FIRST_BOXES)["boxes"]))
            )
            if not self.done:
                self._open_stream()
            return
        self._adopt_first_boxes(make_first_boxes(self.cfg, self.model, self.data))
        self.results |= on_main_rank(lambda: self._journal.describe_start(self.first_boxes))
        self._stage_began = time.perf_counter()
        self.results["preparation_seconds"] = {
            "proposals_and_features": prepared - began,
            "first_boxes": self._stage_began - prepared,
        }
        self._begin(self._init_set())

    def before_step(self) -> None:
        if not self.advance():
            raise SpdlError("The trainer went on after the last iteration; was MAX_ITER changed?")
        torch.manual_seed(self._seed(_STEP, self.step, comm.get_rank()))
        factor = learning_rate_factor(self.cfg.SPDL.SOLVER, self.iteration, self.step, self.steps)
        for group in self.trainer.optimizer.param_groups:
            group["lr"] = group.setdefault("initial_lr", group["lr"]) * factor
        self.step += 1

    def after_step(self) -> None:
        self._bar.update()

    def after_train(self) -> None:
        # Detectron2 calls this after a failure too, but then `iter` has not reached `max_iter`.
        if self._share_max_iter and self.trainer.iter >= self.trainer.max_iter:
            self.advance()

    def advance(self) -> bool:
        """If this iteration's steps are spent, score it and start the next. False at the end."""
        while not self.done and self.step >= self.steps:
            self._bar.close()
            if self.iteration == 0:
                weights = self.model.detector_state(self.model.trained_state())
                on_main_rank(partial(self.run.save, INIT_MODEL, {"model": weights}))
            selection = self._close_iteration()
            self.iteration += 1
            if self.done:
                logger.info(f"Finished:\n{stage_table(self.results['stages'])}")
            else:
                self._begin(selection)
        return not self.done

    def _explain(self) -> None:
        if self.cfg.SPDL.PROTOCOL == "per_class":
            logger.info(_DEPARTURE)

    def _title(self) -> str:
        return f"iteration {self.iteration}" if self.iteration else "Init"

    def _random(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([max(self.cfg.SEED, 0), self.iteration, *key])

    def _seed(self, *key: int) -> int:
        return int(self._random(*key).integers(2**62))

    def _adopt_first_boxes(self, found: list[ScoredBoxes]) -> None:
        twins = zip(found, self.members[len(found) :], strict=False)
        self.first_boxes = found + [boxes.mirrored(record.width) for boxes, record in twins]

    def _init_set(self) -> Selection:
        found = [boxes.without_candidates() for boxes in self.first_boxes]
        copies = len(self.members) // len(self.data.train.records)
        for name, limit in self.cfg.SPDL.INIT.CLASS_CAPS:
            if name not in self.data.classes:
                raise SpdlError(f"SPDL.INIT.CLASS_CAPS names '{name}', which is not a class here.")
            found = cap_class(found, self.data.classes.index(name), copies * limit)
        return {member: boxes for member, boxes in enumerate(found) if len(boxes)}

    def _begin(self, selection: Selection) -> None:
        if not selection:
            raise SpdlError(
                f"No image was selected for {self._title()}. Check that images have tags; "
                "then train Init for longer (SPDL.INIT.MIN_STEPS), raise SPDL.FIRST_RATIO, or use "
                "SPDL.PROTOCOL per_class, which always selects some."
            )
        negatives = [index for index, record in enumerate(self.members) if not record.tags]
        if negatives and not self.cfg.DATALOADER.FILTER_EMPTY_ANNOTATIONS:
            drawn = self._random(_SELECTION, 1).permutation(negatives)[: len(selection)].tolist()
            selection = dict.fromkeys(drawn, NO_BOXES) | selection
        self.selection = {int(member): selection[member] for member in sorted(selection)}
        self.step, self.steps = 0, self._length()
        if self.cfg.SPDL.SOLVER.NAME == "adamw":
            self.trainer.optimizer.state.clear()
        logger.info(f"Starting {self._title()}: {len(selection)} images, {self.steps} steps.")
        self._open_stream()

    def _epochs(self) -> float:
        return self.cfg.SPDL.EPOCHS

    def _length(self) -> int:
        spdl, batch = self.cfg.SPDL, self.cfg.SOLVER.IMS_PER_BATCH
        borrowed = bool(spdl.INIT.FROM_RUN) and not spdl.INIT.RETRAIN
        if self.iteration == 0 and borrowed:
            return 0
        if self._share_max_iter:
            share, extra = divmod(self.trainer.max_iter, self.last_iteration + 1 - borrowed)
            return share + (self.iteration - borrowed < extra)
        if self.iteration == 0:
            return steps_for(len(self.selection), batch, spdl.INIT.EPOCHS, spdl.INIT.MIN_STEPS)
        return steps_for(len(self.selection), batch, self._epochs(), spdl.MIN_STEPS)

    def _open_stream(self) -> None:
        if self.cfg.SPDL.SOLVER.SPARE_DROPPED_CLASSES and self.iteration:
            taught = ScoredBoxes.join(list(self.selection.values())).classes
            self.model.spared_classes = np.setdiff1d(range(len(self.data.classes)), taught).tolist()
        self._bar = progress(None, f"Training {self._title()}", self.steps, self.step)
        if self.step < self.steps:
            images = [(self.members[member], boxes) for member, boxes in self.selection.items()]
            mapper, steps = PseudoBoxMapper(self.data.source.view), range(self.step, self.steps)
            self.trainer.data_loader.switch(images, mapper, steps, self._random(_ORDER))

    def _mine(self, member: int, image: ScoredImage, scorer: Scorer) -> ScoredBoxes:
        final = self.iteration == self.last_iteration
        return self.protocol.label(image) if final else self.protocol.mine(image)

    def _survey(self, member: int, scorer: Scorer) -> Survey:
        tags, regions = self.members[member].tags, scorer(scorer.proposals)
        image = ScoredImage(tags, regions, self.first_boxes[member], scorer)
        mined = self._mine(member, image, scorer) if tags else NO_BOXES
        return Survey(regions.top_boxes(tags), regions.scores.max(axis=0), mined)

    def _score_stage(self, name: str, trained_on: Selection) -> list[ScoredBoxes]:
        """One pass both scores this stage's network and mines with it. Returns what it mined."""
        surveys = each_image(self.model, self.data.source, self.members, self._survey, "Mining")
        stage = {"name": name, **self.data.evaluate(self.model, self.run.path)}
        stage |= on_main_rank(lambda: self._journal.describe_stage(name, trained_on, surveys))
        self.results["stages"].append(stage | {"seconds": time.perf_counter() - self._stage_began})
        self._stage_began = time.perf_counter()
        on_main_rank(lambda: self._journal.publish(self.results))
        if self.iteration == self.last_iteration:
            on_main_rank(lambda: self._journal.conclude(surveys))
        return [survey.mined for survey in surveys]

    def _close_iteration(self) -> Selection:
        """Lines 2 to 12 of Algorithm 1: the next iteration's set."""
        mined, spdl = self._score_stage(f"W{self.iteration}", self.selection), self.cfg.SPDL
        if self.iteration == self.last_iteration:
            return {}
        state = Round(
            ratio=pace(self.iteration + 1, spdl.FIRST_RATIO, spdl.ITERATIONS, spdl.LAST_RATIO),
            tags=[self.members[member].tags for member in self._tagged],
            first_boxes=[self.first_boxes[member] for member in self._tagged],
            random=self._random(_SELECTION, 0),
        )
        candidates = {
            i: mined[member] for i, member in enumerate(self._tagged) if len(mined[member])
        }
        chosen = self.protocol.select(candidates, state)
        return {self._tagged[index]: boxes for index, boxes in chosen.items()}
