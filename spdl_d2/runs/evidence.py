"""The held-out evidence on a model's tags. A resumed run and the report read it."""

from typing import Any

import numpy as np
import torch

from ..structures.evidence import TagEvidence
from .folder import ModelFolder
from .folder.names import EVIDENCE


def read_evidence(model: ModelFolder) -> TagEvidence | None:
    """In the order of `model.records()`. None for a model that was trained without."""
    if not model.has(EVIDENCE):
        return None
    with model.parsing(EVIDENCE):
        stored = model.load(EVIDENCE)["evidence"].items()
        fields: dict[str, Any] = {key: x.numpy() if torch.is_tensor(x) else x for key, x in stored}
        return TagEvidence(**fields)


def write_evidence(model: ModelFolder, evidence: TagEvidence | None) -> None:
    """None removes what an earlier attempt left."""
    if evidence is None:
        model.remove(EVIDENCE)
        return
    fields = vars(evidence).items()
    stored = {key: torch.tensor(x) if isinstance(x, np.ndarray) else x for key, x in fields}
    model.save(EVIDENCE, {"evidence": stored})
