"""Using the current model from the page: on a new photo, and as files to download."""

import base64
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, TypeVar

from ..errors import SpdlError
from ..export.exporter import ExportResult
from ..inference.predictor import Predictor
from ..readers.images import UnreadableImage, displayed_size
from ..runs.corrections import to_box_list
from ..structures.boxes import ScoredBoxes
from .pixels import LONGEST_SIDES, as_jpeg
from .workspace import Workspace

Result = TypeVar("Result")


@dataclass(frozen=True)
class Writers:
    """The commands whose files the page hands out. Each writes the current model's to a path.

    Attributes:
        labels: also takes the format.
        onnx: also takes whether to write the small detector, and says how it agrees with the run.
    """

    labels: Callable[[Path, str], ExportResult]
    onnx: Callable[[Path, bool], str]
    report: Callable[[Path], object]


def written(name: str, write: Callable[[Path], Result]) -> tuple[IO[bytes], Result]:
    """What `write` puts at a path of that name, as an open temporary file, and what it returns.

    A folder is zipped.
    """
    with tempfile.TemporaryDirectory(prefix="spdl-") as folder:
        result = write(path := Path(folder, name))
        if path.is_dir():
            path = Path(shutil.make_archive(str(path), "zip", path))
        copy = tempfile.TemporaryFile()  # noqa: SIM115  (The server closes it once it is sent.)
        with path.open("rb") as file:
            shutil.copyfileobj(file, copy)
    copy.seek(0)
    return copy, result


class PhotoDetector:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._predictor: Predictor | None = None

    def __call__(self, content: bytes) -> dict[str, Any]:
        """The photo whose file holds `content`, with the current model's detections."""
        model = self._workspace.run.current()
        with tempfile.TemporaryDirectory(prefix="spdl-") as folder, self._workspace.network_lock:
            file = Path(folder, "photo")
            file.write_bytes(content)
            try:
                size = displayed_size(file)
                jpeg = as_jpeg(
                    str(file), size, LONGEST_SIDES["medium"], self._workspace.white_level
                )
            except UnreadableImage as error:
                cause = str(error).replace(str(file), "the file")
                raise SpdlError(f"That is not a photo that can be read. {cause}") from error
            if not self._predictor or self._predictor.model_number != model.number:
                self._predictor = Predictor(model)
            found = ScoredBoxes.from_instances(self._predictor(file))
        pairs = zip(to_box_list(found), found.scores.tolist(), strict=True)
        return {
            "model": model.number,
            "width": size[0],
            "height": size[1],
            "href": f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}",
            "boxes": [item | {"score": score} for item, score in pairs],
        }
