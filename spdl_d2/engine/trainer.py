"""The trainer: it runs until the hook is done, and keeps the run folder."""

import logging
import os
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from detectron2.engine import SimpleTrainer
from detectron2.modeling import build_model
from detectron2.utils import comm
from detectron2.utils.events import EventStorage, EventWriter, JSONWriter, TensorboardXWriter
from torch.nn.parallel import DistributedDataParallel

from ..errors import SpdlError
from ..methods.disc.model import SpdlDisc
from ..modeling.weights import load_matching, read_model_state
from ..utils.files import file_digest
from ..utils.logs import log_to
from ..utils.passes import on_main_rank
from .datasets import Images
from .disc_hook import DiscHook
from .hook import SelfPacedHook
from .journal import stage_table
from .loader import SelfPacedLoader
from .run_folder import CHECKPOINT, FINAL_MODEL, INIT_MODEL, RunFolder
from .schedule import build_optimizer
from .validation import validate

logger = logging.getLogger(__name__)
_WRITE_PERIOD = 20


class SelfPacedTrainer(SimpleTrainer):
    """`SelfPacedTrainer(cfg).train()` runs every stage that `cfg.OUTPUT_DIR` still lacks.

    The number of classes is taken from the data set.
    """

    def __init__(self, cfg: CfgNode) -> None:
        validate(cfg)
        self.cfg = cfg = cfg.clone()
        self._images = Images(cfg)
        cfg.defrost()
        cfg.MODEL.ROI_HEADS.NUM_CLASSES = len(self._images.classes)
        cfg.freeze()
        torch.manual_seed(max(cfg.SEED, 0))
        self._network = model = build_model(cfg)
        if cfg.MODEL.WEIGHTS:
            load_matching(model, cfg.MODEL.WEIGHTS)
        is_disc = isinstance(model, SpdlDisc)
        if comm.get_world_size() > 1:
            # DISC leaves one net idle in each phase, and a head need not use every map.
            model = DistributedDataParallel(model, find_unused_parameters=True)
        super().__init__(model, SelfPacedLoader(cfg), build_optimizer(cfg, model))
        self.hook = (DiscHook if is_disc else SelfPacedHook)(cfg, share_max_iter=False)
        self.hook.images = self._images
        self.register_hooks([self.hook])
        self.run = RunFolder(cfg.OUTPUT_DIR)
        self.max_iter = 0  # Unknown in advance.

    def resume_or_load(self, resume: bool = True) -> None:
        """Optional, as `train` continues by itself. `resume=False` insists on a fresh folder."""
        if not resume and (self.run.has(CHECKPOINT) or self.run.has(FINAL_MODEL)):
            raise SpdlError(f"{self.run.path} already holds a run. Resume it, or choose another.")

    def train(self) -> dict[str, Any]:  # type: ignore[override]
        """Returns the content of results.json."""
        try:
            if on_main_rank(self._claim):
                results = on_main_rank(lambda: self.run.read("results.json"))
                self._network.restore(
                    on_main_rank(lambda: self.run.load(FINAL_MODEL))["model"], self.run.path
                )
                if comm.is_main_process():
                    print(
                        f"The run in {self.run.path} is finished.\n{stage_table(results['stages'])}"
                    )
                return results
            with log_to(self.run.path), EventStorage(self._restore()) as self.storage:
                self._loop()
            return on_main_rank(self._finish)
        except FloatingPointError as error:
            raise SpdlError(
                f"The loss is not finite at step {self.iter}: training diverged. Lower "
                f"SOLVER.BASE_LR (now {self.cfg.SOLVER.BASE_LR}) and train into a new folder."
            ) from error
        finally:
            if lock := getattr(self, "_lock", None):
                lock.release()

    def _claim(self) -> bool:
        """Whether the run is finished already."""
        self._lock = self.run.lock()
        inputs = self._images.digests() | {"the starting weights": self._starting_weights()}
        self.run.claim(self.cfg, inputs)
        return self.run.has(FINAL_MODEL)

    def _starting_weights(self) -> str:
        weights, origin = self.cfg.MODEL.WEIGHTS, self.cfg.SPDL.INIT.FROM_RUN
        if origin and not RunFolder(origin).has(INIT_MODEL):
            raise SpdlError(f"SPDL.INIT.FROM_RUN: {origin} is not a run that has finished Init.")
        names = [weights, str(Path(origin, INIT_MODEL)) if origin else ""]
        digests = [file_digest(name) if os.path.isfile(name) else name for name in names]
        pretrained = self._network.pretrained_digest if self.cfg.SPDL.BACKBONE.WEIGHTS else ""
        return " ".join([pretrained, *digests]).strip()

    def _restore(self) -> int:
        """Load the checkpoint if there is one; returns the step to go on from."""
        if state := on_main_rank(lambda: self.run.has(CHECKPOINT) and self.run.load(CHECKPOINT)):
            self._network.restore(state["model"], self.run.path / CHECKPOINT)
            self.load_state_dict(state["trainer"])
        return self.iter

    def _save(self) -> None:
        self.run.save(
            CHECKPOINT, {"model": self._network.trained_state(), "trainer": self.state_dict()}
        )

    def _loop(self) -> None:
        writers: list[EventWriter] = []
        if comm.is_main_process():
            metrics = str(self.run.path / "metrics.json")
            writers = [JSONWriter(metrics), TensorboardXWriter(str(self.run.path))]
        self.start_iter = self.iter
        self.before_train()
        while self.hook.advance():
            if self.hook.step == 0:  # Mining is costly: keep what it found.
                on_main_rank(self._save)
            self.before_step()
            self.run_step()
            self.storage.put_scalar(
                "lr", self.optimizer.param_groups[0]["lr"], smoothing_hint=False
            )
            self.after_step()
            self.iter += 1
            ending = self.hook.step == self.hook.steps
            if ending or self.iter % _WRITE_PERIOD == 0:
                for writer in writers:
                    writer.write()
            if ending or self.iter % self.cfg.SOLVER.CHECKPOINT_PERIOD == 0:
                on_main_rank(self._save)
            self.storage.iter = self.iter
        self.after_train()
        for writer in writers:
            writer.write()
            writer.close()

    def _finish(self) -> dict[str, Any]:
        # Written last, since it is what marks the run as finished.
        self.run.save(
            FINAL_MODEL, {"model": self._network.detector_state(self._network.state_dict())}
        )
        (self.run.path / CHECKPOINT).unlink(missing_ok=True)
        return self.run.read("results.json")


def evaluate_only(cfg: CfgNode) -> dict[str, Any]:
    """Score MODEL.WEIGHTS, or else the final model in OUTPUT_DIR, on the test sets."""
    validate(cfg)
    images, cfg = Images(cfg, training=False), cfg.clone()
    cfg.defrost()
    cfg.MODEL.ROI_HEADS.NUM_CLASSES = len(images.classes)
    model, path = build_model(cfg), Path(cfg.MODEL.WEIGHTS or Path(cfg.OUTPUT_DIR, FINAL_MODEL))
    model.restore(read_model_state(path), path)
    with log_to(None):
        images.prepare(model)
        return images.evaluate(model, Path(cfg.OUTPUT_DIR))
