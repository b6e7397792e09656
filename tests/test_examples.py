import runpy
import sys

from tests.helpers import ROOT, TINY


def test_from_tags_to_a_detector(toy, tmp_path, monkeypatch, capsys):
    places = [toy / "JPEGImages", toy / "JPEGImages", toy / "Annotations", tmp_path]
    monkeypatch.setattr(sys, "argv", ["", *map(str, places), *TINY, "SPDL.ITERATIONS", "1"])
    runpy.run_path(str(ROOT / "examples/tags_to_detector.py"))
    printed = capsys.readouterr().out
    assert "on 12 images" in printed and "mAP on the test images" in printed
    assert "detector.onnx detects bird, cat." in printed
    assert (tmp_path / "labels/data.yaml").is_file() and (tmp_path / "run/report.html").is_file()
