"""The trainer: Detectron2's `SimpleTrainer` with the plugin's hooks, in a run folder."""

import logging
import os
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.engine import SimpleTrainer
from detectron2.evaluation import DatasetEvaluator
from detectron2.modeling import build_model
from detectron2.utils import comm
from detectron2.utils.events import EventStorage
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from ..config_effects import unused_settings
from ..config_files import apply_settings, default_config, flatten
from ..data.loader import SelfPacedLoader
from ..errors import SpdlError
from ..evaluation.evaluator import DetectionEvaluator
from ..modeling.schedule import build_optimizer
from ..modeling.stock import as_detector
from ..modeling.weights import load_matching
from ..runs.folder import ModelFolder
from ..runs.format1_values import FORMAT_1_VALUES
from ..runs.resuming import claim, own_settings
from ..runs.run import open_model
from ..utils.files import file_digest
from ..utils.logs import log_to
from ..utils.passes import on_main_rank
from .checkpoints import CheckpointHook, LossesHook, MetricsHook
from .continuing import continued_model
from .datasets import RunData
from .hook import SelfPacedHook, default_stage_hooks
from .prepare import open_sources
from .results import stage_table
from .scoring import detect_test_sets, run_evaluator, score_test_sets
from .validation import validate

logger = logging.getLogger(__name__)


def _with_classes(cfg: CfgNode, data: RunData) -> CfgNode:
    cfg = cfg.clone()
    cfg.defrost()
    cfg.MODEL.ROI_HEADS.NUM_CLASSES = len(data.classes)
    cfg.freeze()
    return cfg


def _changed_keys(cfg: CfgNode) -> set[str]:
    defaults = dict(flatten(default_config()))
    return {key for key, value in flatten(cfg) if value != defaults.get(key)}


class SelfPacedTrainer(SimpleTrainer):
    """`SelfPacedTrainer(cfg).train()` runs every stage that `cfg.OUTPUT_DIR` still lacks.

    The number of classes is taken from the data set. Any of Detectron2's hooks can be added with
    `register_hooks`, and a subclass can bring its own mapper in `build_train_loader`.

    Args:
        data: the images to train on, instead of the registered sets that `cfg` names.
        chosen: the keys that the user set; by default, all that are not at their default. A run
            that an earlier release began keeps its own values for the others.
    """

    def __init__(
        self, cfg: CfgNode, data: RunData | None = None, chosen: Collection[str] | None = None
    ) -> None:
        validate(cfg)
        self.run = ModelFolder(cfg.OUTPUT_DIR)
        keys = _changed_keys(cfg) if chosen is None else chosen
        self._kept_settings = on_main_rank(lambda: own_settings(self.run, cfg, keys))
        cfg = cfg.clone()
        cfg.merge_from_list(
            [x for key, own in self._kept_settings.items() for x in (key, repr(own))]
        )
        self._data = data or RunData(cfg)
        self.cfg = cfg = _with_classes(cfg, self._data)
        torch.manual_seed(max(cfg.SEED, 0))
        self._network = model = build_model(cfg)
        if cfg.MODEL.WEIGHTS:
            load_matching(model, cfg.MODEL.WEIGHTS)
        if comm.get_world_size() > 1:
            # DISC leaves one net idle in each phase, and a head need not use every map.
            model = DistributedDataParallel(model, find_unused_parameters=True)
        super().__init__(model, self.build_train_loader(cfg), build_optimizer(cfg, model))

        self._checkpoints = CheckpointHook(self.run, self._network, cfg.SOLVER.CHECKPOINT_PERIOD)
        metrics = MetricsHook(self.run)
        stage_hooks = [*default_stage_hooks(cfg), self._checkpoints, metrics]
        self.hook = SelfPacedHook(
            cfg, share_max_iter=False, data=self._data, stage_hooks=stage_hooks
        )
        self.register_hooks([self.hook, self._checkpoints, metrics, LossesHook()])
        self.max_iter = 0  # The hook sets it in `before_train`, ahead of any other hook.

    @classmethod
    def build_train_loader(cls, cfg: CfgNode) -> SelfPacedLoader:
        return SelfPacedLoader(cfg)

    @classmethod
    def build_evaluator(cls, cfg: CfgNode, dataset_name: str) -> DatasetEvaluator:
        """One that gives the figures of results.json, in any of Detectron2's loops."""
        return DetectionEvaluator(dataset_name, Path(cfg.OUTPUT_DIR))

    @classmethod
    def test(
        cls,
        cfg: CfgNode,
        model: nn.Module,
        evaluators: DatasetEvaluator | Sequence[DatasetEvaluator] | None = None,
    ) -> dict[str, Any]:
        """As `DefaultTrainer.test`, but with the cached features and proposals.

        Args:
            model: one of the plugin's or a stock detector, with the weights to score.
            evaluators: one for each of DATASETS.TEST; by default, those of `build_evaluator`.

        Returns:
            Each evaluator's results by the set's name, or with one set, just its results.
        """
        data = RunData(cfg, training=False)
        if evaluators is None:
            evaluators = [cls.build_evaluator(cfg, name) for name in data.tests]
        elif isinstance(evaluators, DatasetEvaluator):
            evaluators = [evaluators]
        if len(evaluators) != len(data.tests):
            raise SpdlError(f"Give one evaluator for each of {cfg.DATASETS.TEST}.")
        detector = as_detector(cfg, model, len(data.classes))
        found = detect_test_sets(detector, data, open_sources(cfg, detector, data)[1])
        results = {
            name: run_evaluator(evaluator, images.records, found[name])
            for (name, images), evaluator in zip(data.tests.items(), evaluators, strict=True)
        }
        return next(iter(results.values())) if len(results) == 1 else results

    def resume_or_load(self, resume: bool = True) -> None:
        """Optional, as `train` continues by itself. `resume=False` insists on a fresh folder."""
        if not resume and self.run.has_progress():
            raise SpdlError(f"{self.run.path} already holds a run. Resume it, or choose another.")

    def train(self) -> dict[str, Any]:  # type: ignore[override]
        """Returns the content of results.json."""
        with ExitStack() as cleanup:
            if on_main_rank(lambda: self._claim(cleanup)):
                return self._open_finished_run()
            cleanup.enter_context(log_to(self.run.path))
            self._log_settings()
            self._checkpoints.restore()
            try:
                self._run_steps()
            except FloatingPointError as error:
                raise SpdlError(
                    f"The loss is not finite at step {self.iter}: training diverged. Lower "
                    f"SOLVER.BASE_LR (now {self.cfg.SOLVER.BASE_LR}) and train into a new folder."
                ) from error
            return on_main_rank(self._finish)

    def _run_steps(self) -> None:
        """`TrainerBase.train`, but for a `max_iter` that falls as the sets' sizes become known."""
        self.start_iter = self.iter
        with EventStorage(self.iter) as self.storage:
            self.before_train()
            try:
                while self.iter < self.max_iter:
                    self.before_step()
                    self.run_step()
                    self.after_step()
                    self.iter += 1
            finally:
                self.after_train()

    def _log_settings(self) -> None:
        if self._kept_settings:
            kept = ", ".join(self._kept_settings)
            logger.info(f"An earlier release began this run, and its values stay for: {kept}.")
        for warning in unused_settings(self.cfg, FORMAT_1_VALUES):
            logger.warning(warning)

    def _claim(self, cleanup: ExitStack) -> bool:
        """Take the run folder until `cleanup` ends. Returns whether the run is finished already."""
        cleanup.callback(self.run.lock().release)
        inputs = self._data.digests() | {"the starting weights": self._starting_weights()}
        claim(self.run, self.cfg, inputs)
        return self.run.is_trained()

    def _starting_weights(self) -> str:
        """A digest of the pretrained weights, MODEL.WEIGHTS, and any run that this starts from."""
        spdl, file = self.cfg.SPDL, self.cfg.MODEL.WEIGHTS
        digests = [file_digest(file) if os.path.isfile(file) else file, ""]
        if origin := spdl.INIT.FROM_RUN:
            digests[1] = ModelFolder(origin).init_weights_digest()
            if not digests[1]:
                raise SpdlError(f"SPDL.INIT.FROM_RUN: {origin} is not a run that finished Init.")
        if spdl.CONTINUE.RUN:
            digests.append(continued_model(self.cfg).final_weights_digest())
        pretrained = self._network.pretrained_digest if spdl.BACKBONE.WEIGHTS else ""
        return " ".join([pretrained, *digests]).strip()

    def _open_finished_run(self) -> dict[str, Any]:
        results = on_main_rank(self.run.results)
        state = on_main_rank(self.run.weights)
        self._network.restore(state, self.run.path)
        if comm.is_main_process():
            print(f"The run in {self.run.path} is finished.\n{stage_table(results['stages'])}")
        return results

    def _finish(self) -> dict[str, Any]:
        network, origin = self._network, self.cfg.SPDL.CONTINUE.RUN
        shares_backbone = bool(
            network.frozen
            and self.run.number
            and origin
            and continued_model(self.cfg).path.samefile(self.run.first.path)
        )
        state = network.trained_state() if shares_backbone else network.state_dict()
        self.run.finish(network.detector_state(state), shares_backbone=shares_backbone)
        return self.run.results()


def evaluate_only(cfg: CfgNode, chosen: Collection[str] | None = None) -> dict[str, Any]:
    """Score MODEL.WEIGHTS, or else the current model of OUTPUT_DIR, on the test sets.

    Args:
        chosen: as for `SelfPacedTrainer`.
    """
    validate(cfg)
    data = RunData(cfg, training=False)
    cfg = _with_classes(cfg, data)
    file = Path(cfg.MODEL.WEIGHTS) if cfg.MODEL.WEIGHTS else None
    folder = ModelFolder(file.parent) if file else open_model(cfg.OUTPUT_DIR)
    kept = own_settings(folder, cfg, _changed_keys(cfg) if chosen is None else chosen)
    cfg.defrost()
    apply_settings(cfg, {key: repr(x) for key, x in (kept | folder.resolved_settings()).items()})
    model = build_model(cfg)
    model.restore(folder.weights_in(file.name) if file else folder.weights(), file or folder.path)
    with log_to(None):
        _, sources = open_sources(cfg, model, data)
        return score_test_sets(data, detect_test_sets(model, data, sources), Path(cfg.OUTPUT_DIR))
