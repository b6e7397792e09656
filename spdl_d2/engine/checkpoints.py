"""The hooks that keep a run's checkpoint, its metrics and its log up to date."""

import logging
from typing import Any

from detectron2.engine import HookBase
from detectron2.engine.hooks import PeriodicWriter
from detectron2.utils import comm
from detectron2.utils.events import JSONWriter, TensorboardXWriter

from ..modeling.meta_arch import SpdlDetector
from ..runs.folder import ModelFolder
from ..utils.passes import on_main_rank
from .prepare import Prepared
from .stages import Stage, StageHook

logger = logging.getLogger(__name__)
_LOG_PERIOD, _SMOOTHING = 100, 20  # In steps.


class CheckpointHook(HookBase, StageHook):
    """Saves every `period` steps, and before and after each mining pass, which is costly.

    Unlike Detectron2's checkpointer it replaces one file atomically, leaves out a frozen
    backbone, and writes only what loads without running code.
    """

    def __init__(self, run: ModelFolder, model: SpdlDetector, period: int) -> None:
        self._run, self._model, self._period = run, model, period

    def before_phase(self) -> None:
        self._save(self.trainer.iter)

    def after_step(self) -> None:
        steps_taken, phase = self.trainer.iter + 1, self.trainer.hook
        if steps_taken % self._period == 0 or phase.step == phase.steps:
            self._save(steps_taken)

    def _save(self, steps_taken: int) -> None:
        def save() -> None:
            trainer_state = self.trainer.state_dict() | {"iteration": steps_taken}
            self._run.save_checkpoint(self._model.trained_state(), trainer_state)

        on_main_rank(save)

    def restore(self) -> None:
        """Load the checkpoint into the model and the trainer, if there is one."""
        if state := on_main_rank(self._run.checkpoint):
            self._model.restore(state["model"], self._run.path)
            self.trainer.load_state_dict(state["trainer"])


class MetricsHook(PeriodicWriter, StageHook):
    """Detectron2's writer of metrics.json and TensorBoard's events, also called at each stage."""

    def __init__(self, run: ModelFolder) -> None:
        super().__init__([])
        self._run = run

    def before_train(self) -> None:
        if comm.is_main_process():  # Not sooner: until now, the folder may have been another run's.
            self._writers = [
                JSONWriter(str(self._run.metrics_file)),
                TensorboardXWriter(str(self._run.path)),
            ]

    def after_stage(self, prepared: Prepared, stage: Stage, results: dict[str, Any]) -> None:
        for writer in self._writers:
            writer.write()


class LossesHook(HookBase):
    """Logs the losses now and then, and when a phase ends, as medians of the last steps."""

    def after_step(self) -> None:
        phase, storage = self.trainer.hook, self.trainer.storage
        if phase.step % _LOG_PERIOD and phase.step != phase.steps:
            return
        losses = [
            f"{name} {storage.history(name).median(min(phase.step, _SMOOTHING)):.3f}"
            for name, (_, step) in storage.latest().items()
            if "loss" in name and step == storage.iter  # DISC's two nets have different losses.
        ]
        title = phase.phases[phase.iteration].title
        logger.info(f"Step {phase.step} of {phase.steps} in {title}: {', '.join(losses)}")
