"""The hook that runs a method: when a phase ends it mines, selects, and rebuilds the data set."""

import logging
import math
import time
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from detectron2.config import CfgNode
from detectron2.engine import HookBase, SimpleTrainer
from detectron2.utils import comm

from .. import registration  # noqa: F401  (A spawned rank gets its config without making one.)
from ..data.loader import SelfPacedLoader
from ..errors import SpdlError
from ..methods.base import Mined, Phase, Selection, build_method
from ..modeling.schedule import learning_rate_factor, steps_for
from ..modeling.stock import as_detector
from ..runs.folder import ModelFolder
from ..structures.packing import pack, unpack
from ..utils.memory import release_freed_memory
from ..utils.passes import on_main_rank
from ..utils.spool import Spool
from ..utils.threads import progress
from .continuing import warm_start
from .datasets import RunData
from .mask_labels import MaskLabelsHook
from .mining import mine_samples
from .prepare import prepare
from .remembering import remember_objects
from .results import ResultsHook, stage_table
from .scoring import HeldOutHook, ScoringHook
from .stages import Stage, StageHook, images_by_class, selection_figures
from .stock import prepare_stock
from .training_set import (
    complete_selection,
    final_labels,
    initial_selection,
    one_pass,
    tagged_samples,
    with_guesses,
)
from .validation import validate_method_keys

logger = logging.getLogger(__name__)
_ORDER, _SELECTION, _STEP, _MINING = range(4)  # Independent streams of randomness.


def default_stage_hooks(cfg: CfgNode) -> list[StageHook]:
    masks = [MaskLabelsHook()] if cfg.SPDL.MASKS.ENABLED else []
    return [*masks, ScoringHook(), ResultsHook(), HeldOutHook()]


class SelfPacedHook(HookBase):
    """Trains a detector from tags, in a trainer with a `SelfPacedLoader`.

    The model decides the method: self-paced learning, or DISC for `SpdlDisc`. The hook keeps its
    place in the trainer's checkpoints. It sets the learning rate of the plugin's own models, while
    a stock detector, such as a Faster R-CNN, keeps the trainer's schedule.

    Args:
        share_max_iter: True shares the trainer's `max_iter` evenly among the phases. With False
            each lasts as long as its set asks, and the hook keeps `max_iter` at the steps taken
            plus the most that may remain. Step while `iter < max_iter`, or while `advance()`.
        data: the config's data sets, if they have been read already.
        stage_hooks: what follows the stages; by default, scoring them and writing the results.
    """

    def __init__(
        self,
        cfg: CfgNode,
        *,
        share_max_iter: bool = True,
        data: RunData | None = None,
        stage_hooks: Sequence[StageHook] | None = None,
    ) -> None:
        validate_method_keys(cfg)
        self.cfg, self._share_max_iter, self._data = cfg, share_max_iter, data
        self._stage_hooks = default_stage_hooks(cfg) if stage_hooks is None else stage_hooks
        self.phases: list[Phase] = []
        self.iteration = 0  # The index of the present phase; Init is 0.
        self.step = self.steps = 0  # The steps begun in it, and its length.
        self.selection: Selection = {}
        self.results: dict[str, Any] = {"stages": []}
        self._stage_began = time.perf_counter()
        self._is_ready = False

    @property
    def done(self) -> bool:
        return self._is_ready and self.iteration >= len(self.phases)

    def state_dict(self) -> dict[str, Any]:
        state = {
            "position": [self.iteration, self.step, self.steps],
            "members": list(self.selection),
            "boxes": pack(list(self.selection.values())),
            "results": self.results,
            "seconds": time.perf_counter() - self._stage_began,
        }
        if not isinstance(self.trainer, SimpleTrainer):  # 0.6's DefaultTrainer leaves this out.
            state["optimizer"] = self.trainer.optimizer.state_dict()
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.iteration, self.step, self.steps = state["position"]
        self.selection = dict(zip(state["members"], unpack(state["boxes"]), strict=True))
        self.results = state["results"]
        self._stage_began = time.perf_counter() - state["seconds"]
        if "optimizer" in state:
            self.trainer.optimizer.load_state_dict(state["optimizer"])

    def before_train(self) -> None:
        if not isinstance(self.trainer.data_loader, SelfPacedLoader):
            raise SpdlError("SelfPacedHook needs a trainer whose data loader is a SelfPacedLoader.")
        data, resuming = self._data or RunData(self.cfg), bool(self.selection)
        model = as_detector(self.cfg, self.trainer.model, len(data.classes))
        if not model.is_stock and len(data.classes) != self.cfg.MODEL.ROI_HEADS.NUM_CLASSES:
            raise SpdlError(f"Set MODEL.ROI_HEADS.NUM_CLASSES to {len(data.classes)}.")
        if self.cfg.SPDL.CONTINUE.RUN and not resuming:
            warm_start(self.cfg, model, data.classes)
        self._method = build_method(self.cfg, model)
        self.phases = self._method.phases()
        prepare_for = prepare_stock if model.is_stock else prepare
        self._prepared = prepare_for(self.cfg, model, data, resuming=resuming)
        if not resuming:
            self.results["preparation_seconds"] = self._prepared.seconds
            for hook in self._stage_hooks:
                hook.after_seeding(self._prepared, self.results)
            self._stage_began = time.perf_counter()
            self._begin_phase(initial_selection(self._prepared))
        elif self.iteration < len(self.phases):
            logger.info(f"Continuing at step {self.step} of {self.phases[self.iteration].title}.")
            self._stage_began += sum(self._prepared.seconds.values())
            self._switch_loader()
        self._is_ready = True

    def before_step(self) -> None:
        if not self.advance():
            raise SpdlError("The trainer went on after the last round; was MAX_ITER changed?")
        torch.manual_seed(self._seed(_STEP, self.step, comm.get_rank()))
        if not self._prepared.model.is_stock:
            self._set_learning_rate()
        release_freed_memory(self.step)
        self.step += 1

    def _set_learning_rate(self) -> None:
        factor = learning_rate_factor(self.cfg.SPDL.SOLVER, self.iteration, self.step, self.steps)
        for group in self.trainer.optimizer.param_groups:
            group["lr"] = group.setdefault("initial_lr", group["lr"]) * factor
        self.trainer.storage.put_scalar("lr", group["lr"], smoothing_hint=False)

    def after_step(self) -> None:
        self._bar.update()
        if self.step == self.steps and self._is_scored(self.phases[self.iteration]):
            prepared = self._prepared
            remember_objects(prepared.model, prepared.source, prepared.samples, self.selection)

    def _is_scored(self, phase: Phase) -> bool:
        return phase.is_last or self.cfg.SPDL.SCORE_EVERY_STAGE

    def after_train(self) -> None:
        # Detectron2 calls this after a failure too, but then `iter` has not reached `max_iter`.
        if self._is_ready and self.trainer.iter >= self.trainer.max_iter:
            self.advance()

    def advance(self) -> bool:
        """If this phase's steps are spent, close it and begin the next. False after the last."""
        while not self.done and self.step >= self.steps:
            self._is_ready = False  # If this fails, `after_train` must not try it again.
            selected = self._close_phase()
            self.iteration += 1
            if self.iteration < len(self.phases):
                self._begin_phase(selected)
            else:
                logger.info(f"Finished:\n{stage_table(self.results['stages'])}")
            self._is_ready = True
        return not self.done

    def _random(self, *key: int) -> np.random.Generator:
        return np.random.default_rng([max(self.cfg.SEED, 0), self.iteration, *key])

    def _seed(self, *key: int) -> int:
        return int(self._random(*key).integers(2**62))

    def _length(self, index: int, set_size: int) -> int:
        """The steps of phase `index` on a set of this many samples."""
        spdl, phase = self.cfg.SPDL, self.phases[index]
        skipped = 1 if spdl.INIT.FROM_RUN and not spdl.INIT.RETRAIN else 0  # W0 is another run's.
        if index < skipped:
            return 0
        if self._share_max_iter:
            share, left_over = divmod(self.trainer.max_iter, len(self.phases) - skipped)
            return share + 1 if index - skipped < left_over else share
        steps = steps_for(set_size, self.cfg.SOLVER.IMS_PER_BATCH, phase.epochs, phase.min_steps)
        return math.ceil(steps * spdl.CONTINUE.LENGTH) if spdl.CONTINUE.RUN else steps

    def _begin_phase(self, selected: Selection) -> None:
        title = self.phases[self.iteration].title
        random = self._random(_SELECTION, 1)
        self.selection = complete_selection(selected, self._prepared, title, random)
        self.step, self.steps = 0, self._length(self.iteration, len(self.selection))
        if self.cfg.SPDL.SOLVER.NAME != "sgd" and not self._prepared.model.is_stock:
            self.trainer.optimizer.state.clear()
        logger.info(f"Starting {title}: {len(self.selection)} images, {self.steps} steps.")
        self._switch_loader()
        for hook in self._stage_hooks:
            hook.before_phase()

    def _switch_loader(self) -> None:
        phase, samples = self.phases[self.iteration], self._prepared.samples
        self._bar = progress(None, f"Training {phase.title}", self.steps, self.step)
        taught = self.selection
        if self._prepared.model.is_stock:  # It would take the boxes to ignore for objects.
            taught = {index: boxes.sure() for index, boxes in taught.items()}
        self.trainer.data_loader.switch(
            one_pass(self.cfg, samples, taught),
            self._prepared.source,
            range(self.step, self.steps),
            self._random(_ORDER),
            self._method.model_inputs(phase, self.selection),
        )
        if not self._share_max_iter:
            later = range(self.iteration + 1, len(self.phases))
            at_most = sum(self._length(index, len(samples)) for index in later)
            self.trainer.max_iter = self.trainer.iter + self.steps - self.step + at_most

    def _close_phase(self) -> Selection:
        """What the method selects for the next phase."""
        phase, prepared = self.phases[self.iteration], self._prepared
        self._bar.close()
        self._method.after_phase(phase, self.steps)
        if self.iteration == 0:
            weights = prepared.model.detector_state(prepared.model.trained_state())
            on_main_rank(partial(ModelFolder(self.cfg.OUTPUT_DIR).save_init_weights, weights))
        tagged = tagged_samples(prepared.samples)
        if phase.stage is None:
            return {index: self.selection[index] for index in tagged if index in self.selection}
        stage = self._close_stage(phase, phase.stage)
        if phase.is_last:
            return {}
        next_phase, selected = self.phases[self.iteration + 1], {}
        if tagged:
            chosen = self._method.select(
                [stage.mined[index].boxes for index in tagged],
                [prepared.samples[index] for index in tagged],
                Spool(prepared.seeds[index] for index in tagged),
                next_phase,
                self._random(_SELECTION, 0),
            )
            selected = {tagged[position]: boxes for position, boxes in chosen.items()}
            if len(selected) < len(tagged):
                counts = images_by_class(selected, prepared.data.classes).items()
                logger.info(
                    f"{stage.name} mined a box in {stage.figures['mined_share']:.0f}% of the "
                    f"tagged images. Selected: {', '.join(f'{x} {n}' for x, n in counts)}."
                )
        share = self._method.guessed_share(next_phase)
        return with_guesses(selected, prepared, stage.mined, share) if share else selected

    def _close_stage(self, phase: Phase, name: str) -> Stage:
        """Mine with the network that the phase has left, and tell the stage hooks."""
        is_scored = self._is_scored(phase)
        seed_of = partial(self._seed, _MINING)
        outcomes = mine_samples(
            self._prepared, self._method, phase, seed_of, with_findings=is_scored
        )
        mined: Sequence[Mined] = Spool(x for x, _ in outcomes)
        if phase.is_last:
            mined = final_labels(self._prepared, mined)
        self._prepared.model.make_room_for(max(len(x.boxes.sure()) for x in mined))
        findings = Spool(found for _, found in outcomes if found) if is_scored else None
        stage = Stage(name, phase.is_last, self.selection, mined, findings)
        stage.figures |= {"name": name, **selection_figures(self._prepared, stage)}
        self.results["stages"].append(stage.figures)
        for hook in self._stage_hooks:
            stage.figures["seconds"] = time.perf_counter() - self._stage_began
            hook.after_stage(self._prepared, stage, self.results)
        self._stage_began = time.perf_counter()
        return stage
