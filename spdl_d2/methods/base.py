"""What the engine asks of a method."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from detectron2.config import CfgNode
from detectron2.utils.registry import Registry

from ..modeling.meta_arch import SpdlDetector
from ..structures.boxes import NO_BOXES, Regions, ScoredBoxes
from ..structures.records import ImageRecord
from .scorer import Scorer

METHOD_REGISTRY = Registry("SPDL_METHOD")
Selection = dict[int, ScoredBoxes]  # A training set: the boxes of each sample, by its index.


@dataclass(frozen=True)
class Phase:
    """A stretch of training on one training set.

    Attributes:
        title: its name in the log.
        round: 0 for Init, and t for the phases of round t.
        epochs, min_steps: it lasts so many passes over its set, and so many steps at least.
        stage: the name of the network that it leaves, such as "W1". That network is scored, and
            mines the next set. With None, the next phase keeps this one's set.
        is_last: whether its mining gives the final labels instead.
    """

    title: str
    round: int
    epochs: float
    min_steps: int
    stage: str | None
    is_last: bool = False


@dataclass(frozen=True)
class MiningBatch:
    """Tagged or untagged samples of one input size, and the current network on them.

    Attributes:
        indices: the samples' places among all samples.
        regions: the network on each one's proposals; None if neither the method nor the scoring
            of this stage reads them.
        random_seed: for whatever a method draws, the same in a resumed run.
    """

    indices: Sequence[int]
    records: Sequence[ImageRecord]
    seeds: Sequence[ScoredBoxes]
    regions: Sequence[Regions] | None
    scorer: Scorer
    random_seed: Callable[[int], int]  # Of a sample's index.


@dataclass(frozen=True)
class Mined:
    """What a method found in one sample. After the last phase, `boxes` are its labels."""

    boxes: ScoredBoxes
    samples: ScoredBoxes | None = None  # DISC's last samples, which a run stores.
    guesses: ScoredBoxes = NO_BOXES  # Of the classes that are unknown in it. The engine adds them.


class Method:
    """A method keeps no state between phases, so that all ranks and a resumed run agree.

    The engine handles verified images and negatives: a method never selects among them.
    """

    reads_regions = True  # Whether `mine` needs `MiningBatch.regions` before the last phase.

    def __init__(self, cfg: CfgNode, model: SpdlDetector) -> None:
        self.cfg, self.model = cfg, model
        self.num_rounds: int = cfg.SPDL.ITERATIONS + cfg.SPDL.EXTRA_ITERATIONS

    def init_phase(self, stage: str | None = "W0") -> Phase:
        options = self.cfg.SPDL.INIT
        return Phase("Init", 0, options.EPOCHS, options.MIN_STEPS, stage, not self.num_rounds)

    def phases(self) -> list[Phase]:
        """Init, and then the rounds."""
        raise NotImplementedError

    def model_inputs(self, phase: Phase, selection: Selection) -> dict[str, Any]:
        """Values that join every training input of the phase."""
        return {}

    def guessed_share(self, phase: Phase) -> float:
        """The phase admits guesses that are as easy as this share of the tags. 0 admits none."""
        return 0.0

    def after_phase(self, phase: Phase, steps: int) -> None:
        """Called when the phase's steps are spent, before any mining."""

    def mine(self, batch: MiningBatch, phase: Phase) -> list[Mined]:
        """Each sample's candidate boxes, or in the last phase its labels. It runs on threads."""
        raise NotImplementedError

    def select(
        self,
        mined: Sequence[ScoredBoxes],
        records: Sequence[ImageRecord],
        seeds: Sequence[ScoredBoxes],
        next_phase: Phase,
        random: np.random.Generator,
    ) -> Selection:
        """The next training set, by index into the sequences, which hold the tagged samples."""
        raise NotImplementedError


def build_method(cfg: CfgNode, model: SpdlDetector) -> Method:
    return METHOD_REGISTRY.get(model.method)(cfg, model)
