from types import SimpleNamespace

import numpy as np
import torch

from spdl_d2.seeding.handedness import find_handed, mirror_gap
from spdl_d2.structures.boxes import ScoredBoxes
from tests.seeding.pools import record


def test_a_class_is_handed_only_if_its_objects_face_one_way():
    left, right = np.eye(2)
    assert mirror_gap(np.array([left] * 4), np.array([right] * 4)) == 1
    assert mirror_gap(np.array([left, right] * 2), np.array([right, left] * 2)) < 0
    assert mirror_gap(np.array([left] * 4), np.array([left] * 4)) == 0


def test_a_few_objects_that_face_one_way_by_chance_do_not_make_a_class_handed(monkeypatch):
    records = sorted((record(index, [0, 1, 2]) for index in range(30)), key=lambda x: x.digest)
    # Class 0 always faces left, class 1 only in the first images, and class 2 is symmetric.
    facing = {x.name: (1, 1 if n < 5 or n % 2 else -1, 0) for n, x in enumerate(records)}
    looked_at = []

    def views(model, image, box):
        label = int(box[0])
        looked_at.append(label)
        return np.array([[*np.eye(3)[label], x * facing[image.name][label]] for x in (1, -1)])

    monkeypatch.setattr("spdl_d2.seeding.handedness._both_views", views)
    seeds = ScoredBoxes([[x, 0, 9, 9] for x in range(3)], [0, 1, 2], [1, 1, 1])
    model = SimpleNamespace(device=torch.device("cpu"))
    assert find_handed(model, records, [seeds] * 30, range(3)) == [0]
    assert looked_at.count(2) == 5
    assert find_handed(model, records[:5], [seeds] * 5, range(3)) == [0, 1]
