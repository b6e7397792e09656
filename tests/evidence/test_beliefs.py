import numpy as np
import pytest
import torch
from torch.nn import functional as F

from spdl_d2.methods.evidence.beliefs import _is_incomplete, _Judgement, weigh_tags
from spdl_d2.methods.evidence.guesses import admission_bars, find_guesses, reaching
from spdl_d2.methods.evidence.probes import SegmentProbe, whole_image_scores
from spdl_d2.modeling.unknown_classes import pool_into_background
from tests.helpers import record, regions_of
from tests.review.runs import LEFT, boxes

CLASSES, IMAGES = 5, 100
MAIN = [[index % CLASSES] for index in range(IMAGES)]
BOTH = [[*own, (own[0] + 1) % CLASSES] if index < 30 else own for index, own in enumerate(MAIN)]


def segments_of(shown, strength=12):
    """Noise, in which one segment for each class that an image shows points that class's way."""
    segments = torch.randn(len(shown), 8, 64, generator=torch.Generator().manual_seed(0))
    for own, labels in zip(segments, shown, strict=True):
        own[range(len(labels)), labels] += strength
    return F.normalize(segments, dim=2).numpy()


def weigh(shown, records, settled=(), overrule=True):
    mask = np.zeros((len(records), CLASSES), bool)
    mask[list(settled)] = True
    evidence = weigh_tags(segments_of(shown), records, mask, overrule=overrule, add_tags=True)
    return evidence, evidence.believed(records)


def test_leaving_one_out_in_closed_form_is_fitting_without_the_image():
    segments = segments_of(MAIN[:20])
    tagged, everyone = F.one_hot(torch.tensor(MAIN[:20])[:, 0]).bool(), torch.ones(20, dtype=bool)
    without = whole_image_scores(segments, tagged, torch.arange(20) != 3)
    torch.testing.assert_close(whole_image_scores(segments, tagged, everyone)[3], without[3])


def test_a_tag_does_not_raise_its_own_segment_score():
    segments, tagged = segments_of(MAIN[:20]), F.one_hot(torch.tensor(MAIN[:20])[:, 0]).bool()
    without = SegmentProbe.fit(segments, tagged).scores()[3, 0]
    tagged[3, 0] = True
    torch.testing.assert_close(SegmentProbe.fit(segments, tagged).scores()[3, 0], without)


@pytest.mark.parametrize("shown", [MAIN, BOTH, [[]] * IMAGES])
def test_right_tags_and_tags_that_nothing_can_be_said_of_are_left_alone(shown):
    records = [record(sorted(tags)) for tags in (shown if shown[0] else MAIN)]
    assert weigh(shown, records)[1] == records


def test_wrong_tags_become_unknown_unless_a_person_has_looked():
    records = [record([(x + 2) % CLASSES if i < 6 else x]) for i, (x,) in enumerate(MAIN)]
    evidence, believed = weigh(MAIN, records, settled=[5])
    assert evidence.has_wrong_tags and not evidence.doubts[5].any()
    for index in range(5):
        assert records[index].tags[0] in believed[index].unknown
        assert MAIN[index][0] in [*believed[index].tags, *believed[index].unknown]
    assert [x.tags for x in believed[5:]] == [x.tags for x in records[5:]]
    assert weigh(MAIN, records, overrule=False)[1] == records


@pytest.mark.parametrize(("strength", "least", "most"), [(4.4, 25, 35), (3.5, 0, 0)])
def test_wrong_tags_do_not_make_the_probes_seem_too_weak_to_overrule_them(strength, least, most):
    shown = np.arange(240) % 20
    is_wrong = np.arange(240) % 7 == 0  # 35 of them.
    given = (shown + is_wrong * (1 + np.arange(240) // 20)) % 20
    evidence = weigh_tags(
        segments_of(shown[:, None].tolist(), strength),
        [record([x]) for x in given.tolist()],
        np.zeros((240, 20), bool),
        overrule=True,
        add_tags=True,
    )
    left_out = ~evidence.present[np.arange(240), given]
    assert least <= left_out[is_wrong].sum() <= most
    assert left_out[~is_wrong].sum() <= left_out[is_wrong].sum() / 2


def test_a_second_object_without_a_tag_is_not_background():
    evidence, believed = weigh(BOTH, [record(tags) for tags in MAIN])
    assert evidence.is_incomplete
    assert all(set(x) <= {*y.tags, *y.unknown} for x, y in zip(BOTH, believed, strict=True))
    assert all(set(y.tags) <= set(x) for x, y in zip(BOTH, believed, strict=True))


@pytest.mark.parametrize(("chance", "is_incomplete"), [(0.9, True), (0.2, False)])
def test_only_a_class_whose_own_tags_are_predicted_shows_that_tags_are_missing(
    chance, is_incomplete
):
    tagged = np.eye(CLASSES, dtype=bool)[np.ravel(MAIN)]
    likeness, chances = tagged.astype(float), tagged * np.array([chance, 0.9, 0.9, 0.9, 0.9])
    likeness[:30, 0] = 1  # 24 of these images lack the first class's tag.
    none = np.zeros_like(tagged)
    judged = _Judgement(chances, none, none, chances, likeness, none, is_skilled=True)
    assert _is_incomplete(judged, tagged, questioned=~none) == is_incomplete


def test_untagged_images_get_the_classes_that_they_plainly_show_and_are_never_negatives():
    records = [record(x) for x in MAIN[:50]] + [record(unknown=tuple(range(CLASSES)))] * 51
    _, believed = weigh([*MAIN, []], records)
    assert sum(x.tags == y for x, y in zip(believed[50:100], MAIN[50:], strict=True)) >= 45
    assert not any(x.is_negative for x in believed) and len(believed[-1].unknown) == CLASSES


def test_guesses_avoid_taken_objects_and_enter_as_the_tags_of_their_class_would():
    regions = regions_of([[0.9, 0.8, 0.0, 0.0], [0.0, 0.0, 0.6, 0.5], [0.0, 0.0, 0.0, 0.1]])
    guesses = find_guesses(regions, [1, 2, 3], regions.top_boxes([0]), nms_iou=0.4)
    assert guesses.classes.tolist() == [2, 3] and guesses.ignore.tolist() == [False, True]
    mined = [boxes((LEFT, 2, score)) for score in (0.5, 0.7, 0.9)]
    admitted = [len(reaching(guesses, admission_bars(mined, x, 4))) for x in (0.5, 0.9)]
    assert admitted == [0, 1]


def test_an_unknown_class_counts_as_background_in_a_softmax():
    logits = torch.tensor([0.1, 0.2, 0.3, 0.4]).log()
    pooled = pool_into_background(logits, torch.tensor([False, True, False]))
    torch.testing.assert_close(pooled.softmax(0), torch.tensor([0.1, 0, 0.3, 0.6]))


def test_a_large_set_is_judged_in_parts_and_from_a_sample(monkeypatch):
    segments, tagged = segments_of(MAIN), F.one_hot(torch.tensor(MAIN)[:, 0]).bool()
    everyone = torch.ones(len(MAIN), dtype=torch.bool)
    at_once = whole_image_scores(segments, tagged, everyone)
    for module in ("segments", "probes"):
        monkeypatch.setattr(f"spdl_d2.methods.evidence.{module}.IMAGES_AT_ONCE", 7)
    monkeypatch.setattr("spdl_d2.methods.evidence.probes._MOST_EXAMPLES", 10)
    torch.testing.assert_close(whole_image_scores(segments, tagged, everyone), at_once)
    scores = SegmentProbe.fit(segments, tagged).scores(tagged)
    assert torch.equal(scores.argmax(1), torch.tensor(MAIN)[:, 0])
