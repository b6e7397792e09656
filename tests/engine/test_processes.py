"""Real processes: killed, interrupted, and in pairs."""

import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch

from spdl_d2.modeling.pretrained import load_refiner
from spdl_d2.runs.extents import read_extents
from spdl_d2.runs.folder import ModelFolder
from tests.engine.sabotage import forked, start_server
from tests.helpers import REAL_BACKBONE, TINY, assert_same_model, python, read_json, voc_xml, write

TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node", 2, "--master-addr", "127.0.0.1"]
VOC = ["DATASETS.TRAIN", ["voc_2007_trainval"], "DATASETS.TEST", ["voc_2007_test"]]
STEP = "detectron2.engine:SimpleTrainer.run_step"


@pytest.fixture(scope="module", autouse=True)
def environment(toy):
    variables = {"DETECTRON2_DATASETS": toy.parent, "OMP_NUM_THREADS": 1}
    start_server(**variables)
    return variables


@pytest.fixture
def run(tmp_path):
    def run(out, *settings, config="sp_voc07", start=forked, **options):
        arguments = [*TINY, *VOC, "OUTPUT_DIR", tmp_path / out, *settings]
        return start("--config-file", config, *arguments, **options)

    return run


def succeeds(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def assert_same_boxes(first, second, *names):
    for name in names:
        assert read_json(first / name) == read_json(second / name), name


@pytest.mark.parametrize(
    ("config", "deaths"),
    [
        (
            "sp_voc07",
            [
                ("spdl_d2.data.proposals:selective_search", 6),
                ("spdl_d2.modeling.backbones.dinov2:DinoV2.forward", 6),
                ("spdl_d2.seeding.sources.class_maps.zooming:ZoomedClassMaps._find", 6),
                (STEP, 6),  # In Init.
                ("spdl_d2.methods.selfpaced.method:SelfPaced.mine", 6),
                (STEP, 4),  # In round 1.
                ("spdl_d2.engine.scoring:score_dataset", 1),
                ("pathlib:Path.replace", 2),  # With a file written but not yet in place.
            ],
        ),
        ("default", [(STEP, 6), (STEP, 6)]),
        ("disc_voc07", [(STEP, 12), (STEP, 6)]),  # In each net's phase.
    ],
)
def test_a_run_killed_in_every_stage_ends_as_one_left_alone(run, tmp_path, config, deaths):
    run = partial(run, config=config)
    succeeds(run("alone"))
    killed = partial(run, "killed", SPDL_CACHE=tmp_path / "cache")
    for death in deaths:
        assert killed(trap=(*death, signal.SIGKILL)).returncode == -signal.SIGKILL, death
    assert "Continuing" in succeeds(killed()).stdout
    assert_same_model(tmp_path / "alone", tmp_path / "killed")
    assert_same_boxes(
        tmp_path / "alone", tmp_path / "killed", "labels.json", "pseudo_boxes/W2.json"
    )
    assert not list((tmp_path / "killed").rglob("*.partial"))


def test_ctrl_c_says_how_to_continue(run, tmp_path):
    result = run("run", trap=(STEP, 3, signal.SIGINT))
    assert re.search(r"departs from.*ablations/sp\.yaml", (tmp_path / "run/log.txt").read_text())
    assert result.returncode == 130
    assert "same command again" in result.stderr and "Traceback" not in result.stderr


def test_two_ranks_select_what_one_does_from_the_same_weights(run, environment, tmp_path):
    """11 images in batches of 3, and one test image, which leaves rank 1 idle."""
    script = partial(python, "tools/train_net.py", "--num-gpus", 2, "--dist-url", "auto")
    cache = tmp_path / "cache"
    succeeds(run("two", "SPDL.TEST_SUBSET", 1, start=script, SPDL_CACHE=cache, **environment))
    succeeds(run("one", "SPDL.TEST_SUBSET", 1, "SPDL.INIT.FROM_RUN", tmp_path / "two"))
    assert_same_boxes(
        tmp_path / "one", tmp_path / "two", "pseudo_boxes/W1.json", "top_boxes/W0.json"
    )
    one, two = (read_json(tmp_path / name / "results.json")["stages"] for name in ("one", "two"))
    assert (one[0]["mAP"], len(two)) == (two[0]["mAP"], 3)


def test_the_command_under_torchrun_writes_what_one_process_does(toy, tmp_path, spdl):
    """DISC leaves one net idle in each phase, and a batch of one image leaves a rank none."""
    images, one, two = toy / "JPEGImages", tmp_path / "one", tmp_path / "two"
    flags = ["--config", "disc", "--val", images, "--val-boxes", toy / "Annotations", *TINY]
    flags += ["SOLVER.IMS_PER_BATCH", 1, "SPDL.ITERATIONS", 1]
    start = [*TORCHRUN, "--master-port", free_port(), "-m", "spdl_d2"]
    shared = python(*start, "train", images, "--out", two, *flags, SPDL_CACHE=tmp_path / "cache")
    said = succeeds(shared).stdout
    assert said.count("Tags come from") == said.count("Finished") == said.count("Next:") == 1
    spdl("train", images, "--out", one, *flags)
    files = [{x.relative_to(run) for x in run.rglob("[!e]*")} for run in (one, two)]
    assert files[0] == files[1]
    assert_same_boxes(one, two, "run.json", "validation.json")
    # A rank has fewer threads than a lone process, which can change a score's last bit.
    alone, both = (read_json(run / "pseudo_boxes/W0.json")["annotations"] for run in (one, two))
    assert both == [x | {"score": pytest.approx(x["score"], rel=1e-5)} for x in alone]
    assert "is finished" in spdl("train", images, "--out", two, *flags)


def test_a_dead_machine_ends_the_job_and_one_process_finishes_it(toy, tmp_path, spdl):
    """With the object prior, whose pass the ranks share, and a refiner that one of them tunes."""
    job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": 2, "LOCAL_RANK": 0}
    boxes = write(tmp_path / "boxes/000.xml", voc_xml([("bird", (6, 7, 50, 60), 0)])).parent
    flags = ["--boxes", boxes, *TINY, *REAL_BACKBONE, "SPDL.ITERATIONS", 0]
    command = ["train", toy / "JPEGImages", "--out", tmp_path / "run", *flags]
    with ThreadPoolExecutor() as pool:
        dying = pool.submit(forked, *command, trap=(STEP, 3, signal.SIGKILL), RANK=1, **job)
        survivor = python("-m", "spdl_d2", *command, RANK=0, **job)
    assert dying.result().returncode == -signal.SIGKILL
    assert survivor.returncode == 1
    assert "processes ended" in survivor.stderr and "Traceback" not in survivor.stderr
    assert "Continuing at step 2 of Init" in spdl(*command)

    spdl("train", toy / "JPEGImages", "--out", tmp_path / "alone", *flags)
    shared, alone = ModelFolder(tmp_path / "run"), ModelFolder(tmp_path / "alone")
    assert len(read_extents(shared)) == 2 and read_extents(shared) == read_extents(alone)
    for ours, theirs in zip(shared.seeds().boxes, alone.seeds().boxes, strict=True):
        torch.testing.assert_close(ours.boxes, theirs.boxes, rtol=0, atol=0.1)
    tuned = shared.weights()["edges.predict.weight"]
    assert not torch.equal(tuned, load_refiner(384, "").predict.weight)
    torch.testing.assert_close(tuned, alone.weights()["edges.predict.weight"], rtol=0, atol=1e-5)
