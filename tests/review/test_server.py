import io
import shutil
import socket
import stat
import threading
from urllib.parse import unquote

import pytest
from PIL import Image

from spdl_d2 import SpdlError
from spdl_d2.api.review import page_writers
from spdl_d2.readers.folder import read_tagged_folder
from spdl_d2.review.access import token_for
from spdl_d2.review.retraining import Retraining
from spdl_d2.review.server import create_app, open_server
from spdl_d2.review.workspace import Workspace
from spdl_d2.runs.correction_file import load_corrections
from spdl_d2.runs.corrections import corrected_images, corrected_labels
from spdl_d2.runs.run import Run
from spdl_d2.runs.tag_audit import TagDoubt, write_tag_audit
from spdl_d2.utils.files import file_digest
from tests.helpers import ROOT, write_image
from tests.review.runs import BOTH, LEFT, RIGHT, SIZE, boxes, correct, items, write_run

NOTHING = {"correction": None, "draft": None}
EMPTIED = {"base": NOTHING, "wanted": {"correction": [], "draft": None}}


@pytest.fixture
def run(tmp_path):
    labels = [boxes((LEFT, 0))] * 5 + [boxes((BOTH, 1))]
    seeds = {5: boxes((LEFT, 1), (RIGHT, 1), candidate=True)}
    return write_run(tmp_path, labels, seeds=seeds)


def client_of(model, images=None):
    """It calls the application directly, with no socket. The token is "t"."""
    workspace = Workspace(Run(model.path), images)
    app = create_app(workspace, Retraining(workspace), page_writers(workspace.run, images), "t")
    return app.test_client()


@pytest.fixture
def client(run):
    return client_of(run)


@pytest.mark.parametrize(
    ("token", "headers", "status"),
    [
        ("", {}, 403),
        ("/u", {}, 403),
        ("/t", {"Origin": "http://other.test"}, 403),
        ("/t", {"Origin": "http://localhost:9"}, 403),
        ("/t", {"Origin": "null"}, 403),
        ("/t", {"Sec-Fetch-Site": "cross-site"}, 403),
        ("/t", {"Host": "other.test"}, 400),
        ("/t", {"Host": "localhost.other.test:8642"}, 400),
    ],
)
def test_strangers_can_neither_read_nor_write(run, client, token, headers, status):
    for path in ("/", "/api/state", "/images/0", "/static/main.js"):
        assert client.get(token + path, headers=headers).status_code == status
    assert client.put(f"{token}/api/work/0", json=EMPTIED, headers=headers).status_code == status
    assert not load_corrections(run).images


def test_the_token_is_the_runs_own_and_only_its_user_can_read_the_secret(run, tmp_path):
    other = shutil.copytree(run.path, tmp_path / "other")
    assert token_for(Run(run.path)) == token_for(Run(run.path)) != token_for(Run(other))
    assert stat.S_IMODE((tmp_path / "state/review_secret").stat().st_mode) == 0o600


def test_only_the_page_and_the_runs_images_are_served(client):
    for query, size in (("", SIZE), ("?size=small&crop=10,20,40,100", (30, 80))):
        assert Image.open(io.BytesIO(client.get(f"/t/images/5{query}").data)).size == size
    for path in ("images/6", "images/-1", "images/../run.json", "static/../server.py"):
        assert client.get(f"/t/{path}").status_code in (400, 404)


def test_bad_requests_get_a_message_and_change_nothing(run, client):
    outside = EMPTIED | {"wanted": {"correction": items(([0, 0, 999, 9], 0)), "draft": None}}
    for content in (outside, {}, [], EMPTIED | {"wanted": {"draft": 3}}):
        answer = client.put("/t/api/work/0", json=content)
        assert answer.status_code == 400 and answer.json["error"]
    verdicts = [{"index": 0, "box": LEFT, "label": 0, "verdict": {"to": to}} for to in (1, 7)]
    assert client.post("/t/api/verdicts", json={"boxes": verdicts}).status_code == 400
    assert client.post("/t/api/retraining", data={"a": "form"}).status_code in (400, 415)
    assert "not a photo" in client.post("/t/api/detect", data=b"text").json["error"]
    assert not run.has("corrections.json")


def test_a_stale_change_is_refused_and_a_repeated_one_is_not(client):
    assert [client.put("/t/api/work/3", json=EMPTIED).status_code for _ in range(2)] == [200, 200]
    stale = client.put("/t/api/work/3", json=EMPTIED | {"wanted": NOTHING | {"draft": []}})
    assert stale.status_code == 409 and stale.json["work"] == EMPTIED["wanted"]
    hardest = client.get("/t/api/hardest?limit=1").json
    assert (hardest["indices"], hardest["done"], hardest["more"]) == ([3, 0, 5, 4], 1, True)


def test_the_gallery_filters(run, client):
    correct(run, "01.png", (LEFT, 1))
    for query, expected in [
        ("search=3.PNG", [3]),
        ("label=1", [1, 5]),
        ("label=0&state=model", [0, 2, 3, 4]),
        ("state=done", [1]),
        ("doubt=crowd", [5]),
        ("order=doubt", [5, 0, 2, 3, 4, 1]),
    ]:
        assert client.get(f"/t/api/images?{query}").json["indices"] == expected


@pytest.mark.parametrize("cat", ["=big cat", "cat, big"])
def test_the_corrected_tags_read_back(run, client, tmp_path, cat):
    client.put("/t/api/classes/1", json={"name": cat})
    assert client.get("/t/api/tags").json == {"rows": []}
    write_tag_audit(run, [TagDoubt("00.png", "bird", "wrong", 0.9, cat)])
    decision = {"index": 0, "label": 0, "problem": "wrong", "accepted": True}
    assert client.post("/t/api/tags", json=decision).status_code == 200
    correct(run, "01.png")
    client.post("/t/api/classes", json={"name": "fox"})
    correct(run, "02.png", (LEFT, 2))
    (tmp_path / "tags.csv").write_bytes(client.get("/t/downloads/tags.csv").data)
    folder = read_tagged_folder(tmp_path / "images", tmp_path / "tags.csv")
    tags = [[folder.classes[tag] for tag in x.tags] for x in folder.records[:4]]
    assert tags == [[cat], [], ["fox"], ["bird"]]
    assert [folder.classes[x] for x in folder.records[3].unknown] == ["fox"]


def test_a_class_that_has_no_tag_yet_reads_back_as_unknown(client, tmp_path):
    client.post("/t/api/classes", json={"name": "pear"})
    (tmp_path / "tags.csv").write_bytes(client.get("/t/downloads/tags.csv").data)
    places = tmp_path / "images", tmp_path / "tags.csv"
    assert read_tagged_folder(*places).classes == ["bird", "cat"]
    folder = read_tagged_folder(*places, known_classes=["bird", "cat", "pear"])
    assert [(list(x.tags), list(x.unknown)) for x in folder.records[4:]] == [([0], [2]), ([1], [2])]


def test_of_a_verdict_and_an_answer_on_its_tag_the_later_wins(run, client):
    def decide(accepted):
        decision = {"index": 0, "label": 0, "problem": "wrong", "accepted": accepted}
        client.post("/t/api/tags", json=decision)

    def confirm():
        verdict = {"index": 0, "box": LEFT, "label": 0, "verdict": {"to": 0}}
        client.post("/t/api/verdicts", json={"boxes": [verdict]})

    write_tag_audit(run, [TagDoubt("00.png", "bird", "wrong", 0.9)])
    steps = [confirm, lambda: decide(True), lambda: decide(None), lambda: decide(True), confirm]
    for step, birds in zip(steps, [1, 0, 1, 0, 1], strict=True):
        step()
        record = corrected_images(run).records[0]
        assert len(record.tags) == len(record.verdicts.confirmed) == birds
        assert len(corrected_labels(run)[0]) == birds
    client.put("/t/api/work/0", json={"base": NOTHING, "wanted": NOTHING | {"draft": []}})
    assert client.get("/t/api/crops?label=0&limit=9&judged=yes").json["total"] == 1


def test_names_sort_by_their_numbers(tmp_path):
    run = write_run(tmp_path, [boxes((LEFT, 0))] * 4, names=["a.png", "10.png", "2.png", "1.png"])
    assert client_of(run).get("/t/api/images").json["indices"] == [3, 2, 1, 0]


def test_an_image_that_has_changed_is_named_and_left_out(run, tmp_path, caplog):
    stored = run.read("pictures.json")
    stored["pictures"][5]["digest"] = file_digest(file := tmp_path / "images/05.png")
    run.write("pictures.json", stored)
    correct(run, "05.png", (LEFT, 0))
    Image.open(file).rotate(180).save(file)
    write_image(tmp_path / "images/04.png", (50, 50))  # The run has no digest of this one.
    client = client_of(run)
    assert client.get("/t/api/crops?label=0&limit=9").json["total"] == 4
    (card,) = client.get("/t/api/cards?indices=5").json["images"]
    assert "has changed" in card["problem"] and card["work"] == NOTHING and not card["model_boxes"]
    note = unquote(client.get("/t/downloads/labels.zip?format=coco").headers["Spdl-Note"])
    assert "lacks 2 image(s), such as 04.png (it has changed" in note
    assert sorted(client.get("/t/api/hardest?limit=9").json["indices"]) == [0, 1, 2, 3]
    assert client.put("/t/api/work/4", json=EMPTIED).status_code == 400
    assert client.get("/t/api/images?state=problem").json["indices"] == [4, 5]
    Workspace(Run(run.path)).look_through(threading.Event())
    assert "'04.png', '05.png'" in caplog.text and "05.png" in load_corrections(run).images


def test_a_run_that_an_earlier_release_corrected_opens_whole(tmp_path):
    stored = ROOT / "tests/stored"
    run = Run(shutil.copytree(stored / "release_0_2/run", tmp_path / "run"))
    client = client_of(run, stored / "format1/interrupted/photos")
    state = client.get("/t/api/state").json
    assert (state["model"], state["counts"]["done"]) == (1, 3)
    assert state["retraining"]["state"] == "unfinished"
    cards = client.get("/t/api/cards?indices=0,1,2").json["images"]
    assert [len(x["work"]["correction"]) for x in cards] == [1, 0, 1]
    assert [x["number"] for x in client.get("/t/api/models").json["models"]] == [0, 1]


def test_a_retraining_in_another_program_is_told_as_running_and_left_alone(run, client):
    folder = Run(run.path).folder_for_retraining({})
    folder.write("run.json", {"inputs": {}})
    lock = folder.lock()
    client.post("/t/api/retraining", json={"small": False})
    assert client.post("/t/api/retraining", json={"small": True}).status_code == 400
    assert client.get("/t/api/state").json["retraining"]["state"] == "elsewhere"
    assert client.put("/t/api/classes/0", json={"name": "owl"}).status_code == 409
    lock.release()
    assert client.get("/t/api/state").json["retraining"]["state"] == "unfinished"


def test_moved_images_are_asked_for_and_then_served(run, tmp_path):
    moved = (tmp_path / "images").rename(tmp_path / "moved")
    with pytest.raises(SpdlError, match="--images DIR"):
        client_of(run)
    assert client_of(run, moved).get("/t/images/0").status_code == 200


def test_it_listens_on_loopback_and_names_a_port_in_use(run):
    parts = Workspace(Run(run.path)), page_writers(Run(run.path))
    with open_server(*parts, 0) as (server, _):
        assert server.socket.getsockname()[0] == "127.0.0.1"
    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        pytest.raises(SpdlError, match="in use"),
        open_server(*parts, taken.getsockname()[1]),
    ):
        pass
