import shutil

from spdl_d2.cli.main import main
from tests.helpers import ROOT, voc_xml, write, write_image


def test_eval_names_what_it_leaves_out_and_reaches_the_report(tmp_path, capsys):
    run = shutil.copytree(ROOT / "tests/stored/format1/run", tmp_path / "run")
    for name in ("a.png", "unboxed.png"):
        write_image(tmp_path / "images" / name, (96, 72))
    objects = [("bird", (5, 5, 40, 40), 0), ("zebra", (50, 5, 90, 40), 0)]
    write(tmp_path / "boxes/a.xml", voc_xml(objects))
    main(["eval", str(run), str(tmp_path / "images"), "--boxes", str(tmp_path / "boxes")])
    printed, remarks = capsys.readouterr()
    assert "of 1 objects" in printed and printed.endswith("at IoU 0.5, on 1 images\n")
    assert remarks.count("zebra") == 1 and "no true boxes here: 'cat'" in remarks
    assert remarks.count("never mention") == 1
    options = ["--boxes", str(tmp_path / "boxes"), "--min-score", "1"]
    main(["eval", str(run), str(tmp_path / "images"), *options])
    assert "At score 1: precision -, recall 0.0" in capsys.readouterr().out
    main(["report", str(run)])
    assert "left out: zebra" in (run / "report.html").read_text()
