"""Which device the networks run on, and which number format they compute in."""

import torch

from ..errors import SpdlError


def missing_device(name: str) -> SpdlError:
    return SpdlError(
        f"MODEL.DEVICE is '{name}', but torch finds no such device here. Use cpu, cuda for an "
        "NVIDIA GPU, or mps for Apple's."
    )


def check_device(name: str) -> None:
    """Refuse a device that torch does not know, or that this machine lacks."""
    try:
        torch.zeros(1, device=name).cpu()
    except Exception as error:  # Each kind of device fails with an error of its own.
        raise missing_device(name) from error


def compute_dtype(setting: str, device: str) -> torch.dtype:
    """With "auto", bfloat16 wherever the hardware has it; emulated, it would be far slower."""
    check_device(device)
    if setting == "auto":
        if device.startswith("cuda"):
            native = torch.cuda.is_bf16_supported(including_emulation=False)
        else:
            native = device == "cpu" and getattr(torch.cpu, "_is_avx512_bf16_supported", bool)()
        return torch.bfloat16 if native else torch.float32
    if setting not in ("float32", "bfloat16"):
        raise SpdlError(f"SPDL.PRECISION is '{setting}'; choose from auto, float32, bfloat16.")
    return getattr(torch, setting)
