from setuptools import find_packages, setup

setup(
    name="spdl_d2",
    version="0.1.0",
    description="A Detectron2 plugin that trains an object detector from image-level tags alone",
    license="Apache-2.0",
    python_requires=">=3.11",
    # The configs stay at the top of the checkout, and ship inside the package.
    packages=[*find_packages(include=["spdl_d2*"]), "spdl_d2.configs"],
    package_dir={"spdl_d2.configs": "configs"},
    package_data={"spdl_d2.configs": ["*.yaml", "*/*.yaml"], "spdl_d2.report": ["*.html"]},
    entry_points={"console_scripts": ["spdl = spdl_d2.cli.main:main"]},
    # Detectron2 is not on PyPI; see the README. It brings fvcore and pycocotools.
    install_requires=[
        "beautifulsoup4",
        "filelock",
        "huggingface_hub",
        "jinja2",
        "matplotlib",
        "numba",
        "numpy>=2.2",
        "opencv-python-headless",
        "pillow>=10.1",
        "platformdirs",
        "pyyaml",
        "safetensors",
        "scipy",
        "tabulate",
        "tensorboard",
        "torch>=2.6",
        "torchvision",
        "tqdm",
    ],
    extras_require={
        "test": [
            "hypothesis",
            "mypy",
            "playwright",
            "pytest",
            "pytest-xdist",
            "ruff",
            "supervision",
            "transformers",
        ],
        "benchmark": ["opencv-contrib-python-headless", "transformers"],
    },
)
