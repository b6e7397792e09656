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
    requirements = ["numpy>=1.26,<2" if numpy and numpy.version.startswith("1.") else "numpy>=1.26"]
    # OpenCV's four packages all unpack into cv2/, and a second one damages the first.
    if PathFinder.find_spec("cv2", folders) is None:
        requirements.append("opencv-python-headless>=4.9")
    return requirements


setup(
    name="spdl_d2",
    version="0.4.0",
    description="A Detectron2 plugin that trains an object detector from image-level tags alone",
    license="Apache-2.0",
    python_requires=">=3.11",
    # The configs stay at the top of the checkout, and ship inside the package.
    packages=[*find_packages(include=["spdl_d2*"]), "spdl_d2.configs"],
    package_dir={"spdl_d2.configs": "configs"},
    package_data={
        "spdl_d2.configs": ["*.yaml", "*/*.yaml"],
        "spdl_d2.modeling": ["shipped/*"],
        "spdl_d2.report": ["*.html", "*.css"],
        "spdl_d2.review": ["static/*"],
    },
    entry_points={"console_scripts": ["spdl = spdl_d2.cli.main:main"]},
    # Detectron2 is not on PyPI; see docs/install.md. It brings fvcore and pycocotools, and it is
    # compiled against one PyTorch and torchvision, so pip must never be asked for those.
    install_requires=[
        *fitting_requirements(),
        "av>=14.2",
        "beautifulsoup4>=4.12",
        "filelock>=3.13",
        "flask>=3.1",
        "huggingface_hub>=0.34",
        "ijson>=3.2.3",
        "imagecodecs>=2024.1.1",  # tifffile's decoders, such as LZW.
        "jinja2>=3.1.2",
        "lxml>=5",
        "matplotlib>=3.8",
        # Norfair's tracker, kept up for NumPy 2. Other trackers would install a second OpenCV.
        "norfair-enough>=2.4",
        "numba>=0.59",
        "onnx>=1.16",
        "onnxruntime>=1.18",
        "openpyxl>=3.1",
        "pillow>=11.1",
        "pillow-avif-plugin>=1.4.6",  # conda-forge builds Pillow without AVIF.
        "pillow-heif>=1",
        "platformdirs>=4",
        "pyyaml>=6",
        "safetensors>=0.4.3",
        "scipy>=1.14",
        "sentencepiece>=0.2",  # SigLIP's tokenizer, which also needs protobuf. onnx brings that.
        "tabulate>=0.9",
        "tensorboard>=2.18",
        "tifffile>=2024.1.30",
        "timm>=1.0.22",
        "tqdm>=4.66",
        "transformers>=4.57.1",  # 4.56 has SAM 2, but makes wrong masks from boxes.
        "wrapt>=1.16",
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
