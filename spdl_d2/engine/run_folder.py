"""The files of a run. docs/runs.md describes them."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from filelock import FileLock, Timeout

from ..boxes import ScoredBoxes
from ..config_files import flatten, load_stored_config
from ..data.coco_boxes import from_coco, to_coco
from ..data.names import image_id
from ..data.records import ImageRecord
from ..errors import SpdlError
from ..modeling.weights import load_tensors
from ..utils.files import atomic_write, read_json, value_digest, write_json, write_text

FORMAT = 1
CHECKPOINT, INIT_MODEL, FINAL_MODEL = "checkpoint.pth", "model_W0.pth", "model_final.pth"
FIRST_BOXES = "first_boxes.pth"
_OUTPUTS = (
    *(FINAL_MODEL, INIT_MODEL, CHECKPOINT, FIRST_BOXES, "results.json", "metrics.json"),
    *("labels.json", "samples.json", "classes.json", "pictures.json", "report.html"),
)
# What these change, if anything, is a matter of place and speed. Where they name a file, the
# file's content is among the run's inputs.
_FREE_KEYS = {
    *("OUTPUT_DIR", "MODEL.DEVICE", "MODEL.WEIGHTS", "DATALOADER.NUM_WORKERS"),
    *("DATASETS.PROPOSAL_FILES_TRAIN", "DATASETS.PROPOSAL_FILES_TEST", "SOLVER.CHECKPOINT_PERIOD"),
    *("SPDL.CACHE_LIMIT_GB", "SPDL.BACKBONE.WEIGHTS", "SPDL.INIT.FROM_RUN"),
}


class RunFolder:
    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def _versioned(self, name: str, content: Any) -> dict[str, Any]:
        if not isinstance(content, dict) or not isinstance(content.get("format"), int):
            raise SpdlError(f"{self.path / name} is damaged, or was not written by spdl_d2.")
        if content["format"] > FORMAT:
            raise SpdlError(
                f"A newer release wrote {self.path / name}. Upgrade spdl_d2 to open it."
            )
        return content

    def read(self, name: str) -> dict[str, Any]:
        return self._versioned(name, read_json(self.path / name))

    def write(self, name: str, content: dict[str, Any], indent: int | None = None) -> None:
        write_json(self.path / name, {"format": FORMAT, **content}, indent)

    def save(self, name: str, content: dict[str, Any]) -> None:
        # In memory first: on a full disk, torch's own writer fails without saying why.
        data = io.BytesIO()
        torch.save({"format": FORMAT, **content}, data)
        with atomic_write(self.path / name) as file:
            file.write(data.getbuffer())

    def load(self, name: str) -> dict[str, Any]:
        try:
            return self._versioned(name, load_tensors(self.path / name))
        except SpdlError as error:
            if name not in (CHECKPOINT, FIRST_BOXES):
                raise
            raise SpdlError(
                f"{error} Delete {self.path / CHECKPOINT} and run the command again to train "
                "anew; cached proposals and features are kept."
            ) from error

    def write_boxes(
        self,
        name: str,
        records: Sequence[ImageRecord],
        found: Sequence[ScoredBoxes],
        classes: list[str],
    ) -> None:
        write_json(self.path / name, to_coco(records, found, classes))

    def read_boxes(self, name: str) -> list[ScoredBoxes]:
        try:
            return from_coco(read_json(self.path / name))
        except (KeyError, TypeError, ValueError) as error:
            raise SpdlError(f"{self.path / name} is damaged: {error!r}.") from error

    def records(self, images: Path | None = None) -> list[ImageRecord]:
        """The training images, in the order of `labels.json`.

        Args:
            images: the folder that holds them now, if they have moved.
        """
        stored = self.read("pictures.json")["pictures"]
        records = [
            ImageRecord(
                file_name=str((images / entry["name"]).absolute())
                if images
                else entry["file_name"],
                name=entry["name"],
                image_id=entry.get("image_id", image_id(entry["name"])),
                width=entry["width"],
                height=entry["height"],
                digest=entry.get("digest", ""),
                tags=entry["tags"],
            )
            for entry in stored
        ]
        if images and not any(Path(record.file_name).is_file() for record in records):
            raise SpdlError(
                f"{images} holds none of the images of {self.path}, such as '{records[0].name}'."
            )
        return records

    def config(self) -> CfgNode:
        return load_stored_config(self.path / "config.yaml")

    def require_finished(self) -> None:
        if not self.has("run.json"):
            raise SpdlError(f"{self.path} is not a run folder. Give the --out of `spdl train`.")
        if not self.has(FINAL_MODEL):
            raise SpdlError(
                f"The run in {self.path} is not finished: it has no {FINAL_MODEL}. Run its "
                "training command again."
            )

    def lock(self) -> FileLock:
        """The system drops the lock when the process ends, however it ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock", timeout=0)
        try:
            lock.acquire()
        except Timeout as error:
            raise SpdlError(
                f"Another process is already training in {self.path}. Wait for it, or choose "
                "another folder."
            ) from error
        return lock

    def claim(self, cfg: CfgNode, inputs: dict[str, str]) -> None:
        """Refuse a folder whose results came from other settings or `inputs`; else record ours."""
        foreign = [] if self.has("run.json") else list(filter(self.has, _OUTPUTS))
        if foreign:
            raise SpdlError(
                f"{self.path} is not a run folder, and its {foreign[0]} would be overwritten. "
                "Choose another folder."
            )
        for place in (".", "pseudo_boxes", "top_boxes"):
            for partial in (self.path / place).glob(".*.partial"):
                partial.unlink()
        if not (self.has(CHECKPOINT) or self.has(FINAL_MODEL)):
            for name in _OUTPUTS:  # Of an attempt that cannot be continued.
                (self.path / name).unlink(missing_ok=True)
            write_text(self.path / "config.yaml", cfg.dump())
            self.write("run.json", {"inputs": inputs}, indent=1)
            return
        stored, settings = self.read("run.json")["inputs"], dict(flatten(self.config()))
        changes = [what for what, digest in stored.items() if inputs.get(what) != digest]
        changes += [
            f"{key} (was {settings[key]!r}, now {value!r})"
            for key, value in flatten(cfg)
            if key in settings
            and key not in _FREE_KEYS
            and value_digest(value) != value_digest(settings[key])
        ]
        if changes:
            raise SpdlError(
                f"{self.path} holds a run that differs in: {'; '.join(changes)}. It was left as "
                "it is. Choose another output folder, or delete this one; cached proposals and "
                "features are reused either way."
            )
