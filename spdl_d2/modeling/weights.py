"""Loading weights, without running any code that a file may hold."""

import hashlib
import pickle
import zipfile
from pathlib import Path
from typing import Any

import torch
from detectron2.checkpoint import DetectionCheckpointer
from torch import Tensor, nn

from ..errors import SpdlError
from ..utils.files import read_bytes
from ..utils.pickles import load_arrays_only

_ZIP_START = b"PK"


def load_tensors(path: Path | str) -> Any:
    """A file of `torch.save` that holds only tensors and plain values."""
    try:
        with open(path, "rb") as file:
            is_zip = file.read(len(_ZIP_START)) == _ZIP_START
        if is_zip:  # torch does not look at the checksums that it writes.
            with zipfile.ZipFile(path) as archive:
                if archive.testzip():
                    raise zipfile.BadZipFile
        return torch.load(path, map_location="cpu", weights_only=True)
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise SpdlError(f"Cannot read {path}: {error.strerror}.") from error
    except pickle.UnpicklingError as error:
        raise SpdlError(
            f"{path} is damaged, or holds more than weights. Opening it could run code, so it "
            "was left unread."
        ) from error
    except Exception as error:  # A cut or garbled file can fail anywhere in torch's reader.
        raise SpdlError(f"{path} is damaged or cut short, or is not a file of weights.") from error


def load_exactly(module: nn.Module, weights: dict[str, Tensor], source: Path | str) -> None:
    """Load weights that must fit `module` name for name and shape for shape."""
    wanted = {name: tensor.shape for name, tensor in module.state_dict().items()}
    given = {name: getattr(tensor, "shape", None) for name, tensor in weights.items()}
    misfits = sorted(name for name in wanted | given if wanted.get(name) != given.get(name))
    if misfits:
        raise SpdlError(
            f"The weights '{source}' do not fit the configured network: {len(misfits)} tensors "
            f"are missing, extra or of another shape, such as {misfits[0]}. Use the config that "
            "belongs to these weights."
        )
    module.load_state_dict(weights)


class _SafeCheckpointer(DetectionCheckpointer):
    def _load_file(self, filename: str) -> dict[str, Any]:
        if filename.endswith(".pkl"):
            load_arrays_only(read_bytes(Path(filename)))  # What passes this is safe to unpickle.
            return super()._load_file(filename)
        content = load_tensors(filename)
        return content if "model" in content else {"model": content}


def load_matching(model: nn.Module, source: str) -> None:
    """MODEL.WEIGHTS in Detectron2's way: whatever fits is loaded, from any of its formats."""
    before = weights_digest(model)
    try:
        _SafeCheckpointer(model).load(source, checkpointables=[])
    except Exception as error:  # Missing, foreign and damaged files all fail differently.
        raise SpdlError(f"Cannot load MODEL.WEIGHTS '{source}': {error} Check the file.") from error
    if weights_digest(model) == before:
        raise SpdlError(f"Nothing in MODEL.WEIGHTS '{source}' fits the configured network.")


def weights_digest(module: nn.Module) -> str:
    digest = hashlib.sha256()
    for name, tensor in module.state_dict().items():
        digest.update(f"{name} {tensor.dtype}".encode())
        digest.update(tensor.cpu().contiguous().flatten().view(torch.uint8).numpy())
    return digest.hexdigest()[:32]
