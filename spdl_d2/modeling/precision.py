"""Which number format the networks compute in."""

import torch

from ..errors import SpdlError


def compute_dtype(setting: str, device: str) -> torch.dtype:
    """With "auto", bfloat16 wherever the hardware has it; emulated, it would be far slower."""
    if setting == "auto":
        if device.startswith("cuda"):
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = device == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
        return torch.bfloat16 if native else torch.float32
    if setting not in ("float32", "bfloat16"):
        raise SpdlError(f"SPDL.PRECISION is '{setting}'; choose from auto, float32, bfloat16.")
    return getattr(torch, setting)
