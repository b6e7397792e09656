import shutil
from fractions import Fraction

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import spdl_d2
from spdl_d2.errors import SpdlError
from spdl_d2.methods.evidence.beliefs import weigh_tags
from spdl_d2.methods.evidence.probes import SegmentProbe, whole_image_scores
from spdl_d2.readers.video import video_writer
from spdl_d2.review.cross_validation import split_into_folds
from spdl_d2.runs.evidence import read_evidence
from spdl_d2.runs.folder import ModelFolder
from spdl_d2.structures.unseen import choose_unseen
from tests.evidence.test_beliefs import segments_of
from tests.helpers import TINY, record

GROUPS, FRAMES = np.divmod(np.arange(200), 5)
SHOWS = FRAMES <= GROUPS % 5  # From one to five frames of each group.


def grouped(labels):
    return [
        record([x], group=str(y), shares_tags=True) for x, y in zip(labels, GROUPS, strict=True)
    ]


def weigh(segments, records, classes):
    settled = np.zeros((len(records), classes), bool)
    return weigh_tags(segments, records, settled, overrule=True, add_tags=True)


def shown(labels, shows=SHOWS):
    return [[label] if there else [] for label, there in zip(labels, shows, strict=True)]


def test_a_groups_tag_stays_on_the_frames_that_show_it_and_others_become_negatives():
    labels = (GROUPS % 4).tolist()
    records = grouped(labels)
    evidence = weigh(segments_of(shown(labels)), records, 4)
    is_negative = np.array([x.is_negative for x in evidence.believed(records)])
    present = evidence.present[np.arange(200), labels]
    assert present[SHOWS].mean() > 0.95 and not present[~SHOWS].any()
    assert is_negative[~SHOWS].mean() > 0.4 and not is_negative[SHOWS].any()
    assert not evidence.has_wrong_tags and evidence.left_out(records) == 0
    assert not evidence.doubts[np.arange(200), labels][~SHOWS].any()


def test_before_one_fixed_camera_the_class_is_what_comes_and_goes():
    segments = torch.from_numpy(segments_of(shown([0] * 200)))
    scene = F.one_hot(torch.arange(1, 8), 64) + 0.1 * segments[:, 1:]
    segments[:, 1:] = F.normalize(scene, dim=2)
    segments[~SHOWS, 0] = segments[~SHOWS, 1]
    evidence = weigh(segments.numpy(), grouped([0] * 200), 1)
    assert (evidence.present[:, 0] == SHOWS).all()


def test_one_hard_frame_among_many_plain_ones_is_no_negative():
    labels = (GROUPS % 4).tolist()
    records = grouped(labels)
    evidence = weigh(segments_of(shown(labels, np.arange(200) != 7)), records, 4)
    assert evidence.believed(records)[7].unknown == (labels[7],)


def test_every_group_keeps_a_frame_and_a_lone_clip_keeps_all():
    labels = np.where(GROUPS == 0, 2, GROUPS % 2).tolist()
    present = weigh(segments_of([[]] * 200), grouped(labels), 3).present[np.arange(200), labels]
    assert present.reshape(-1, 5).any(axis=1).all() and present[:5].all()


def test_no_probe_learns_from_the_group_that_it_scores():
    labels, groups = torch.from_numpy(GROUPS % 4), torch.from_numpy(GROUPS)
    segments, tagged = segments_of(labels[:, None].tolist()), F.one_hot(labels).bool()
    held_out = whole_image_scores(segments, tagged, groups >= 0, groups)
    torch.testing.assert_close(held_out[:5], whole_image_scores(segments, tagged, groups > 0)[:5])
    before = SegmentProbe.fit(segments, tagged, groups).scores()[0, 0]
    segments[1:5] = segments[0]
    torch.testing.assert_close(SegmentProbe.fit(segments, tagged, groups).scores()[0, 0], before)


def test_no_group_spans_folds_or_the_small_detectors_split():
    records = grouped((GROUPS % 2).tolist())
    folds = [{x.group for x in fold} for fold in split_into_folds(records)]
    assert len(folds) == 3 and sum(map(len, folds)) == 40
    assert np.unique(GROUPS[choose_unseen(records, 2)], return_counts=True)[1].tolist() == [5] * 4


def write_visits(root, clips=8):
    """Clips of four frames. A square is in the first one, two or three of them."""
    random = np.random.default_rng(0)
    for number in range(clips):
        path = root / ("red", "blue")[number % 2] / f"{number}.mp4"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file, video_writer(file, Fraction(1)) as add:
            for second in range(4):
                rgb, x = random.integers(110, 130, (72, 96, 3), np.uint8), random.integers(2, 40)
                if second <= number % 3:
                    rgb[10:60, x : x + 50] = ((255, 0, 0), (0, 0, 255))[number % 2]
                add(second, rgb)
    return root


def test_a_run_on_clips_teaches_no_empty_frame_a_box_and_keeps_its_frames(tmp_path):
    clips, settings = write_visits(tmp_path / "clips"), [*TINY, "SPDL.ITERATIONS", 0]
    settings += ["SPDL.EVIDENCE.ENABLED", False]
    spdl_d2.train(clips, tmp_path / "first", settings=settings)
    files = set((tmp_path / "first").rglob("*"))
    with pytest.raises(SpdlError, match="differs in: the groups"):
        spdl_d2.train(write_visits(clips, 9), tmp_path / "first", settings=settings)
    assert set((tmp_path / "first").rglob("*")) == files

    run = ModelFolder((tmp_path / "first").rename(tmp_path / "moved"))
    shutil.rmtree(clips)
    shows = [int(x.name[-5]) <= int(x.group[-5]) % 3 for x in run.records()]
    assert read_evidence(run).present.any(axis=1).tolist() == shows
    taught = [bool(len(x)) for x in run.trained_on("W0")]
    assert sum(taught) == sum(shows) < len(taught)  # The others are negatives.
    result = spdl_d2.label(run.path, tmp_path / "labels", format="yolo")
    assert result.images == 32 and not result.skipped
    held_out = (tmp_path / "labels/val.txt").read_text().split()
    assert len(held_out) == 4 * len({name.partition(".mp4")[0] for name in held_out}) > 0
