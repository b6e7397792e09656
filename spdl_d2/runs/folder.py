"""The files of a run. docs/runs.md describes them."""

import io
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from detectron2.config import CfgNode
from filelock import FileLock, Timeout

from ..config_files import load_stored_config
from ..errors import SpdlError
from ..modeling.weights import load_tensors
from ..readers.names import image_id
from ..structures.boxes import ScoredBoxes
from ..structures.coco_boxes import from_coco, to_coco
from ..structures.records import ImageRecord
from ..utils.files import atomic_write, read_json, write_json

FORMAT = 1
CHECKPOINT, INIT_MODEL, FINAL_MODEL = "checkpoint.pth", "model_W0.pth", "model_final.pth"
FIRST_BOXES, CLASSIFIER, SETTINGS = "first_boxes.pth", "classifier.pth", "resolved_settings.json"


def _on_cpu(value: Any) -> Any:
    """`value` with all its tensors on the CPU, so that a machine without a GPU can load it."""
    if isinstance(value, dict):
        return {key: _on_cpu(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_on_cpu(item) for item in value]
    return value.cpu() if isinstance(value, torch.Tensor) else value


class RunFolder:
    """Reads and writes a run's files by name, with their format's version, and atomically."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)

    def has(self, name: str) -> bool:
        return (self.path / name).is_file()

    def has_progress(self) -> bool:
        """Whether it holds a finished run, or one that can be resumed."""
        return self.has(CHECKPOINT) or self.has(FINAL_MODEL)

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
        torch.save({"format": FORMAT, **_on_cpu(content)}, data)
        with atomic_write(self.path / name) as file:
            file.write(data.getbuffer())

    def load(self, name: str) -> dict[str, Any]:
        try:
            return self._versioned(name, load_tensors(self.path / name))
        except SpdlError as error:
            if name == CLASSIFIER:
                raise SpdlError(f"{error} Delete it and run the command again.") from error
            if name not in (CHECKPOINT, FIRST_BOXES) or self.has(FINAL_MODEL):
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
        verified = [index for index, entry in enumerate(stored) if entry.get("verified")]
        labels = self.read_boxes("labels.json") if verified else []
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
        for index in verified:
            records[index] = replace(
                records[index], verified=labels[index].plain("verified", "ignore")
            )
        if images and not any(Path(record.file_name).is_file() for record in records):
            raise SpdlError(
                f"{images} holds none of the images of {self.path}, such as '{records[0].name}'."
            )
        return records

    def config(self) -> CfgNode:
        return load_stored_config(self.path / "config.yaml")

    def apply_resolved_settings(self, cfg: CfgNode) -> None:
        """Set in `cfg` what the run only found out as it went, such as its backbone's sizes."""
        if self.has(SETTINGS):
            for key, value in self.read(SETTINGS)["settings"].items():
                cfg.merge_from_list([key, repr(value)])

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
        if self.path.is_file():
            raise SpdlError(f"{self.path} is a file. A run needs a folder; choose another --out.")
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
