import shutil

import pytest

from spdl_d2.review import retraining
from spdl_d2.runs.folder import RunFolder
from tests.review.runs import LEFT, RIGHT, boxes


@pytest.fixture
def retrain(monkeypatch):
    """Stands in for training. The original run finds a bird at LEFT, and later ones at RIGHT."""

    def detect(run, records):
        return [boxes((RIGHT if run.path.name.isdecimal() else LEFT, 0)) for _ in records]

    def copy_run(run, out, verified, progress):
        copy_run.taught.append(set(verified))
        progress("Training", 0.5)
        shutil.copytree(run, out, ignore=shutil.ignore_patterns("retrained"), dirs_exist_ok=True)
        new = RunFolder(out)
        labels = [verified.get(record.name, boxes((RIGHT, 0))) for record in new.records()]
        new.write_boxes("labels.json", new.records(), labels, new.read("classes.json")["names"])

    copy_run.taught = []
    monkeypatch.setattr(retraining, "_detect", detect)
    return copy_run
