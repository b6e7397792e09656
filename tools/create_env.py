"""Create an environment with conda-forge's Detectron2. It runs on a bare Python 3.9 or later."""

import argparse
import asyncio
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

# The builds of Detectron2 that conda-forge has, by `platform.system()` and `platform.machine()`.
BUILDS = {
    ("Linux", "x86_64"): ("cpu", "cuda"),
    ("Linux", "aarch64"): ("cpu",),
    ("Darwin", "x86_64"): ("cpu",),
    ("Darwin", "arm64"): ("cpu",),
}
_ASSUMED_CUDA = "12.9"  # That of conda-forge's newest build.
_FROM_SOURCE = "build Detectron2 from source and run `pip install .` (see docs/install.md)"


def has_gpu() -> bool:
    smi = shutil.which("nvidia-smi")
    return smi is not None and b"GPU 0" in subprocess.run([smi, "-L"], capture_output=True).stdout


def choose_build(wanted: str, system: str, machine: str, gpu: bool) -> str:
    """The build to install, "cpu" or "cuda". Exits with a message if conda-forge has none.

    Args:
        wanted: "cpu", "cuda", or "auto" for the best one that this machine can use.
        system: as `platform.system()` gives it.
        machine: as `platform.machine()` gives it.
        gpu: whether the machine has an NVIDIA GPU.
    """
    builds = BUILDS.get((system, machine), ())
    if not builds:
        advice = "Use WSL 2, or" if system == "Windows" else "Instead,"
        sys.exit(
            f"conda-forge has no Detectron2 for {system} on {machine}. {advice} {_FROM_SOURCE}."
        )
    no_cuda = f"conda-forge has no CUDA build of Detectron2 for {system} on {machine}."
    if wanted == "cuda" and "cuda" not in builds:
        sys.exit(f"{no_cuda} Run `make env BUILD=cpu`, or {_FROM_SOURCE}.")
    if wanted != "auto":
        return wanted
    if gpu and "cuda" not in builds:
        print(f"{no_cuda} Taking the CPU build; to use the GPU, {_FROM_SOURCE}.")
        return "cpu"
    return "cuda" if gpu else "cpu"


async def create_with_rattler(prefix: Path, specs: list[str]) -> None:
    from rattler import VirtualPackage, VirtualPackageOverrides, install, solve

    machine = VirtualPackage.detect(VirtualPackageOverrides.from_env())
    await install(await solve(["conda-forge"], specs, virtual_packages=machine), prefix)


def create(prefix: Path, specs: list[str]) -> None:
    """With the machine's own conda tool, or else with a temporary copy of py-rattler."""
    if tool := next(filter(shutil.which, ("micromamba", "mamba", "conda")), None):
        options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        sys.exit(subprocess.call([tool, "create", *options, "--prefix", str(prefix), *specs]))
    with tempfile.TemporaryDirectory() as folder:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder, "py-rattler"]
        subprocess.run(pip, check=True)
        sys.path.insert(0, folder)
        asyncio.run(create_with_rattler(prefix, specs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prefix", type=Path, help="the environment's folder")
    parser.add_argument("--build", choices=("auto", "cpu", "cuda"), default="auto")
    args = parser.parse_args()

    gpu = has_gpu()
    build = choose_build(args.build, platform.system(), platform.machine(), gpu)
    if build == "cuda" and not gpu:
        # As on a cluster's login node. The solver refuses CUDA packages if it sees no driver.
        os.environ.setdefault("CONDA_OVERRIDE_CUDA", _ASSUMED_CUDA)
        print(f"No GPU was found here. Installing for CUDA {os.environ['CONDA_OVERRIDE_CUDA']}.")
    prefix = args.prefix.absolute()
    specs = ["python=3.12", "pip", f"detectron2=0.6={build}*"]
    print(f"Installing {' '.join(specs)} from conda-forge into {prefix}", flush=True)
    create(prefix, specs)


if __name__ == "__main__":
    main()
