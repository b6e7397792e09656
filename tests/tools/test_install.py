import re
import runpy
import site
import sys

import pytest
import setuptools

from tests.helpers import ROOT, write

choose_build = runpy.run_path(str(ROOT / "tools/create_env.py"))["choose_build"]


@pytest.mark.parametrize(
    ("wanted", "system", "machine", "gpu", "build"),
    [
        ("auto", "Linux", "x86_64", True, "cuda"),
        ("auto", "Linux", "x86_64", False, "cpu"),
        ("cpu", "Linux", "x86_64", True, "cpu"),
        ("cuda", "Linux", "x86_64", False, "cuda"),
        ("auto", "Linux", "aarch64", True, "cpu"),
        ("auto", "Darwin", "arm64", False, "cpu"),
    ],
)
def test_the_build_fits_the_machine(wanted, system, machine, gpu, build):
    assert choose_build(wanted, system, machine, gpu) == build


def test_a_build_that_does_not_exist_is_refused_with_advice():
    with pytest.raises(SystemExit, match="WSL"):
        choose_build("auto", "Windows", "AMD64", True)
    with pytest.raises(SystemExit, match="BUILD=cpu"):
        choose_build("cuda", "Linux", "aarch64", True)


def requirements_in(site_packages, monkeypatch):
    """What setup.py requires of an environment that has only this folder."""
    arguments = {}
    with monkeypatch.context() as patch:
        patch.setattr(setuptools, "setup", arguments.update)
        patch.setattr(site, "getsitepackages", lambda: [str(site_packages)])
        patch.setattr(site, "getusersitepackages", lambda: str(site_packages))
        patch.setattr(sys, "path", [x for x in sys.path if "-packages" not in x])
        runpy.run_path(str(ROOT / "setup.py"))
    return arguments["install_requires"]


def test_pip_leaves_torch_numpy_and_opencv_as_they_are(tmp_path, monkeypatch):
    write(tmp_path / "cv2/__init__.py", "")
    write(tmp_path / "numpy-1.26.4.dist-info/METADATA", "Name: numpy\nVersion: 1.26.4\n")
    required = requirements_in(tmp_path, monkeypatch)
    assert "numpy>=1.26,<2" in required
    assert not [name for name in required if re.match("torch|opencv", name)]


def test_opencv_is_installed_where_there_is_none(tmp_path, monkeypatch):
    assert {"numpy>=1.26", "opencv-python-headless>=4.9"} <= set(
        requirements_in(tmp_path, monkeypatch)
    )
