import io
import socket

import pytest
from PIL import Image

from spdl_d2 import SpdlError
from spdl_d2.review.server import create_app, open_server
from spdl_d2.review.workspace import Workspace
from spdl_d2.runs.corrections import read_corrections, revision
from tests.review.runs import LEFT, SIZE, boxes, write_run

EMPTY = {"boxes": [], "revision": revision(None)}


@pytest.fixture
def run(tmp_path):
    return write_run(tmp_path, [boxes((LEFT, 0))] * 23)


@pytest.fixture
def client(run):
    """It calls the application directly, with no socket."""
    return create_app(Workspace(run, retrain=None)).test_client()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "http://localhost:9"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "cross-site"}, 403),
        ({"Host": "other.test"}, 400),
        ({"X-Run": "a tab of another run"}, 410),
    ],
)
def test_other_sites_can_neither_read_nor_write(run, client, headers, status):
    for path in ("/", "/api/state", "/images/0"):
        assert client.get(path, headers=headers).status_code == status
    assert client.put("/api/corrections/0", json=EMPTY, headers=headers).status_code == status
    assert not read_corrections(run)


def test_only_the_page_and_the_runs_images_are_served(client):
    assert Image.open(io.BytesIO(client.get("/images/22").data)).size == SIZE
    for path in ("/images/23", "/images/-1", "/images/../run.json", "/static/../server.py"):
        assert client.get(path).status_code == 404


def test_bad_requests_get_a_message_and_change_nothing(run, client):
    outside = EMPTY | {"boxes": [{"box": [0, 0, 999, 9], "label": 0}]}
    for content in (outside, {}, [], EMPTY | {"boxes": 3}):
        answer = client.put("/api/corrections/0", json=content)
        assert answer.status_code == 400 and answer.json["error"]
    assert client.post("/api/retrain", data={"a": "form"}).status_code == 415
    assert not read_corrections(run)


def test_a_restart_shows_the_corrections_first_and_a_stale_tab_gets_them(run, client):
    assert client.put("/api/corrections/22", json=EMPTY).status_code == 200
    client = create_app(Workspace(run, retrain=None)).test_client()
    state = client.get("/api/state").json
    assert (state["images"][0]["index"], state["images"][0]["correction"]) == (22, [])
    assert len(state["images"]) == 21 and state["more"]
    client.post("/api/more", json={})
    assert len(client.get("/api/state").json["images"]) == 23
    stale = client.put("/api/corrections/22", json=EMPTY | {"boxes": [{"box": LEFT, "label": 1}]})
    assert stale.status_code == 409 and stale.json["image"]["correction"] == []


def test_moved_images_are_asked_for_and_then_served(run, tmp_path):
    moved = (tmp_path / "images").rename(tmp_path / "moved")
    with pytest.raises(SpdlError, match="--images DIR"):
        Workspace(run, retrain=None)
    assert create_app(Workspace(run, None, moved)).test_client().get("/images/0").status_code == 200


def test_it_listens_on_loopback_and_names_a_port_in_use(run):
    workspace = Workspace(run, retrain=None)
    with open_server(workspace, 0) as server:
        assert server.socket.getsockname()[0] == "127.0.0.1"
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(SpdlError, match="in use"):
        open_server(workspace, taken.getsockname()[1])
