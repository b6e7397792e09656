"""`spdl models`."""

import os
from typing import Any

from ..runs.folder import ModelFolder
from ..runs.run import Run


def _figures(model: ModelFolder) -> dict[str, Any]:
    records = model.records()
    return {
        "images": len(records),
        "boxed_images": sum(record.verified is not None for record in records),
        "mAP": model.results()["stages"][-1].get("mAP"),
    }


def list_models(run: str | os.PathLike[str]) -> list[dict[str, Any]]:
    """A dictionary for each of a run's models, the oldest first.

    Its keys are "model" (the number), "folder", "current" and "finished". A finished one also has
    the counts "images" and "boxed_images" that it learnt from, and "mAP" on the validation
    images, or None.
    """
    whole = Run(run)
    current, finished = whole.current().number, whole.models()
    rows = [
        {"model": x.number, "folder": str(x.path), "current": x.number == current}
        | ({"finished": True} | _figures(x) if x in finished else {"finished": False})
        for x in (*finished, *whole.unfinished())
    ]
    return sorted(rows, key=lambda row: row["model"])


def use_model(run: str | os.PathLike[str], model: int) -> None:
    """Make a model the run's current one, until the next retraining ends. 0 is the first."""
    Run(run).make_current(model)
