"""Reading pickles from other people without running their code."""

import io
import pickle
from typing import Any

import numpy as np

_ARRAY_PARTS = {
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
    ("numpy._core.multiarray", "_reconstruct"),
    ("numpy._core.multiarray", "scalar"),
    ("numpy._core.numeric", "_frombuffer"),
    ("_codecs", "encode"),  # How protocol 2 spells bytes.
    ("collections", "OrderedDict"),
    ("detectron2.structures.boxes", "BoxMode"),
}


class _ArraysOnly(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("__builtin__", "bytes"):  # Protocol 2's empty array.
            return lambda: b""
        if (module.replace("numpy.core.", "numpy._core."), name) not in _ARRAY_PARTS:
            raise pickle.UnpicklingError(f"it asks for {module}.{name}, and only arrays are loaded")
        if np.lib.NumpyVersion(np.__version__) >= "2.0.0":
            module = module.replace("numpy.core.", "numpy._core.")
        return super().find_class(module, name)


def load_arrays_only(data: bytes) -> Any:
    """Plain values and NumPy arrays; `pickle.UnpicklingError` for anything else."""
    return _ArraysOnly(io.BytesIO(data), encoding="latin1").load()
