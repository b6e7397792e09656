"""Real processes: killed, interrupted, and in pairs."""

import re
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from tests.helpers import TINY, assert_same_model, python, read_json

TRAIN_NET, SABOTAGE = ["tools/train_net.py"], ["-m", "tests.engine.sabotage"]
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node", 2, "--master-addr", "127.0.0.1"]
VOC = ["DATASETS.TRAIN", ["voc_2007_trainval"], "DATASETS.TEST", ["voc_2007_test"]]
STEP = "detectron2.engine:SimpleTrainer.run_step"


@pytest.fixture
def run(toy, tmp_path):
    def run(start, out, *settings, config="sp_voc07", flags=(), **environment):
        arguments = [
            "--config-file",
            config,
            *flags,
            *TINY,
            *VOC,
            "OUTPUT_DIR",
            tmp_path / out,
            *settings,
        ]
        environment |= {"DETECTRON2_DATASETS": toy.parent, "OMP_NUM_THREADS": 1}
        return python(*start, *arguments, **environment)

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
                ("spdl_d2.seeding.class_maps:ClassMapSeeder._seed_batch", 6),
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
    succeeds(run(TRAIN_NET, "alone"))
    traps = ",".join(f"{target}@{call}" for target, call in deaths)
    killed = run([*SABOTAGE, traps, "SIGKILL"], "killed", SPDL_CACHE=tmp_path / "cache")
    assert "Continuing" in succeeds(killed).stdout
    assert_same_model(tmp_path / "alone", tmp_path / "killed")
    assert_same_boxes(
        tmp_path / "alone", tmp_path / "killed", "labels.json", "pseudo_boxes/W2.json"
    )
    assert not list((tmp_path / "killed").rglob("*.partial"))


def test_ctrl_c_says_how_to_continue(run, tmp_path):
    result = run([*SABOTAGE, f"{STEP}@3", "SIGINT"], "run")
    assert re.search(r"departs from.*ablations/sp\.yaml", (tmp_path / "run/log.txt").read_text())
    assert result.returncode == 130
    assert "same command again" in result.stderr and "Traceback" not in result.stderr


def test_two_ranks_select_what_one_does_from_the_same_weights(run, tmp_path):
    """11 images in batches of 3, and one test image, which leaves rank 1 idle."""
    flags = ["--num-gpus", 2, "--dist-url", "auto"]
    succeeds(
        run(TRAIN_NET, "two", "SPDL.TEST_SUBSET", 1, flags=flags, SPDL_CACHE=tmp_path / "cache")
    )
    succeeds(run(TRAIN_NET, "one", "SPDL.TEST_SUBSET", 1, "SPDL.INIT.FROM_RUN", tmp_path / "two"))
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
    assert_same_boxes(one, two, "run.json", "validation.json", "pseudo_boxes/W0.json")
    assert "is finished" in spdl("train", images, "--out", two, *flags)


def test_a_dead_machine_ends_the_job_and_one_process_finishes_it(toy, tmp_path, spdl):
    job = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": free_port(), "WORLD_SIZE": 2, "LOCAL_RANK": 0}
    command = ["train", toy / "JPEGImages", "--out", tmp_path / "run", *TINY]
    with ThreadPoolExecutor() as pool:
        dying = pool.submit(python, *SABOTAGE, f"{STEP}@3", "SIGKILL", *command, RANK=1, **job)
        survivor = python("-m", "spdl_d2", *command, RANK=0, **job)
    assert dying.result().returncode == -signal.SIGKILL
    assert survivor.returncode == 1
    assert "processes ended" in survivor.stderr and "Traceback" not in survivor.stderr
    assert "Continuing at step 2 of Init" in spdl(*command)
