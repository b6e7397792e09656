"""Create an environment with conda-forge's Detectron2. It runs on a bare Python 3.9 or later."""

import asyncio
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path


def has_gpu() -> bool:
    smi = shutil.which("nvidia-smi")
    return smi is not None and b"GPU 0" in subprocess.run([smi, "-L"], capture_output=True).stdout


async def create_with_rattler(prefix: Path, specs: list[str]) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], specs, virtual_packages=VirtualPackage.detect())
    await install(records, prefix)


def main() -> None:
    prefix = Path(sys.argv[1]).absolute()
    specs = ["python=3.12", "pip", f"detectron2=0.6={'cuda' if has_gpu() else 'cpu'}*"]
    print(f"Installing {' '.join(specs)} from conda-forge into {prefix}", flush=True)
    if tool := next(filter(shutil.which, ("micromamba", "mamba", "conda")), None):
        options = ["--yes", "--quiet", "--override-channels", "--channel", "conda-forge"]
        sys.exit(subprocess.call([tool, "create", *options, "--prefix", str(prefix), *specs]))
    with tempfile.TemporaryDirectory() as folder:
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", folder, "py-rattler"]
        subprocess.run(pip, check=True)
        sys.path.insert(0, folder)
        asyncio.run(create_with_rattler(prefix, specs))


if __name__ == "__main__":
    main()
