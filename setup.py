import site
import sys
from importlib import metadata
from importlib.machinery import PathFinder

from setuptools import find_packages, setup


def fitting_requirements() -> list[str]:
    """What to ask for so that packages beside a compiled Detectron2 are left as they are.

    pip hides the target environment from a build, so its folders are searched by name.
    """
    folders = [*site.getsitepackages(), site.getusersitepackages(), *sys.path]
    # A PyTorch that was built against NumPy 1 does not work with NumPy 2.
    numpy = next(iter(metadata.distributions(name="numpy", path=folders)), None)
    requirements = ["numpy<2" if numpy and numpy.version.startswith("1.") else "numpy"]
    # OpenCV's four packages all unpack into cv2/, and a second one damages the first.
    if PathFinder.find_spec("cv2", folders) is None:
        requirements.append("opencv-python-headless")
    return requirements


setup(
    name="spdl_d2",
    version="0.2.0",
    description="A Detectron2 plugin that trains an object detector from image-level tags alone",
    license="Apache-2.0",
    python_requires=">=3.11",
    # The configs stay at the top of the checkout, and ship inside the package.
    packages=[*find_packages(include=["spdl_d2*"]), "spdl_d2.configs"],
    package_dir={"spdl_d2.configs": "configs"},
    package_data={
        "spdl_d2.configs": ["*.yaml", "*/*.yaml"],
        "spdl_d2.modeling": ["weights/*"],
        "spdl_d2.report": ["*.html", "*.css"],
        "spdl_d2.review": ["static/*"],
    },
    entry_points={"console_scripts": ["spdl = spdl_d2.cli.main:main"]},
    # Detectron2 is not on PyPI; see docs/install.md. It brings fvcore and pycocotools, and it is
    # compiled against one PyTorch and torchvision, so pip must never be asked for those.
    install_requires=[
        *fitting_requirements(),
        "av>=14.1",  # Tells how a video's frames are rotated.
        "beautifulsoup4",
        "filelock",
        "flask",
        "huggingface_hub",
        "jinja2",
        "matplotlib",
        "norfair-enough>=2.4",  # Norfair's tracker, kept up for NumPy 2. It needs no OpenCV.
        "numba",
        "onnx>=1.13",  # Opset 18, whose Resize is antialiased.
        "onnxruntime>=1.17",
        "openpyxl",
        "pillow>=11",  # Gives the XMP of every format.
        "pillow-avif-plugin",  # conda-forge builds Pillow without AVIF.
        "pillow-heif>=1",
        "platformdirs",
        "pyyaml",
        "safetensors",
        "scipy",
        "tabulate",
        "tensorboard",
        "timm",
        "tqdm",
        "transformers>=4.56",  # The first with SAM 2.
    ],
    extras_require={
        "test": [
            "hypothesis",
            "import-linter",
            "mypy",
            "playwright",
            "pytest",
            "pytest-xdist",
            "ruff",
            "supervision",
        ],
        "benchmark": ["opencv-contrib-python-headless"],
    },
)
