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


def test_disc_under_torchrun_with_fewer_images_per_batch_than_ranks(run, tmp_path):
    start = [*TORCHRUN, "--master-port", free_port(), *TRAIN_NET]
    succeeds(run(start, "run", "SOLVER.IMS_PER_BATCH", 1, config="disc_voc07"))
    assert len(read_json(tmp_path / "run/results.json")["stages"]) == 3


def test_a_dead_machine_ends_the_job(run):
    url = f"tcp://127.0.0.1:{free_port()}"
    place = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": url.rpartition(":")[2], "WORLD_SIZE": 2}
    with ThreadPoolExecutor() as pool:
        dying = pool.submit(
            run, [*SABOTAGE, f"{STEP}@3", "SIGKILL"], "run", RANK=1, LOCAL_RANK=0, **place
        )
        survivor = run(TRAIN_NET, "run", flags=["--num-machines", 2, "--dist-url", url])
    assert dying.result().returncode == -signal.SIGKILL
    assert survivor.returncode == 1
    assert "processes ended" in survivor.stderr and "Traceback" not in survivor.stderr
