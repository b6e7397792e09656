import numpy as np
import pytest
import torch
from torch.nn import functional as F

from spdl_d2.methods.evidence.clusters import _similarities, with_untagged_named
from spdl_d2.structures.evidence import TagEvidence, class_mask
from spdl_d2.structures.records import ImageRecord

CLASSES, OTHER = 4, 4  # Images of kind OTHER show none of the classes.


def named(kinds, tagged_count):
    """Each untagged image's kind, and the classes that it gets. The first images are tagged."""
    random, kinds = np.random.default_rng(0), np.array(kinds)
    views = random.normal(size=(5, 2, 32))[kinds] + random.normal(size=(len(kinds), 2, 32))
    said = [{"tags": [] if x == OTHER else [x]} for x in kinds[:tagged_count]]
    said += [{"unknown": tuple(range(CLASSES))}] * (len(kinds) - tagged_count)
    records = [ImageRecord("", "", "", 1, 1, "", **x) for x in said]
    present, unknown = (class_mask([x.get(y, ()) for x in said], 4) for y in ("tags", "unknown"))
    after = with_untagged_named(TagEvidence(None, None, present, unknown), records, views)
    assert (after.present[:tagged_count] == present[:tagged_count]).all()
    assert (after.unknown == unknown & ~after.present).all()
    return kinds[tagged_count:], after.present[tagged_count:]


def test_a_look_is_compared_with_each_cluster_without_itself():
    torch.manual_seed(0)
    looks, members = F.normalize(torch.randn(6, 5), dim=1), torch.rand(6, 3)
    others = F.normalize(members[1:].T @ looks[1:], dim=1)
    torch.testing.assert_close(_similarities(looks, members)[0], others @ looks[0])


@pytest.mark.parametrize("at_once", [2000, 50])
def test_two_tagged_images_a_class_name_the_clearest_of_the_rest(at_once, monkeypatch):
    monkeypatch.setattr("spdl_d2.methods.evidence.clusters._MOST_IMAGES", at_once)
    kinds, present = named([0, 1, 2, 3] * 32, 8)
    rows, labels = present.nonzero()
    assert 40 <= len(rows) <= 80 and np.mean(kinds[rows] == labels) >= 0.95


@pytest.mark.parametrize("negatives", [0, 3])
def test_a_crowd_of_other_images_gets_no_class(negatives):
    kinds, present = named([OTHER] * negatives + [0, 1, 2, 3] * 20 + [OTHER] * 200, negatives + 12)
    assert present[kinds == OTHER].sum() <= 10 and present[kinds != OTHER].sum() >= 20


@pytest.mark.parametrize("first", [[0, 1, 2, 3], [0, 0, 0, 0]])
def test_nothing_is_named_from_single_tags_or_a_single_class(first):
    assert not named(first + [0, 1, 2, 3] * 10, 4)[1].any()
