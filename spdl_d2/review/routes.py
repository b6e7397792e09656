"""The page's requests. Images are asked for by their index, so no request can name a file."""

from dataclasses import asdict
from typing import IO, Any
from urllib.parse import quote

import numpy as np
from flask import Blueprint, Response, abort, current_app, request, send_file

from ..inference.draw import class_colour
from ..runs.renaming import add_class, learnt_class_count, remove_class, rename_class
from ..runs.review_notes import read_review_notes, update_review_notes
from ..runs.small import find_small
from . import crops, extents, models
from .choices import Choices
from .editing import ChangedElsewhere, save_work
from .gallery import Gallery
from .hardest import DOUBTS
from .pixels import LONGEST_SIDES, as_jpeg
from .proposing import Proposer
from .retraining import Retraining
from .tags import TagReview
from .using import PhotoDetector, Writers, written
from .workspace import Workspace

Json = dict[str, Any]
_REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_NAMED_IMAGES = 2
_IMAGE_SECONDS = 60  # For which the browser may keep an image.


def _sent(**types: Any) -> list[Any]:
    """The values of the request's JSON object that have these names, checked for these types.

    Insisting on JSON also shuts out other sites' forms, which cannot send it.
    """
    content = request.get_json()
    for name, kind in types.items():
        if not (isinstance(content, dict) and name in content and isinstance(content[name], kind)):
            raise ValueError(f"the request lacks a fitting '{name}'")
    return [content[name] for name in types]


def _count(name: str) -> int:
    return max(int(request.args.get(name, 0)), 0)


def _download(file: IO[bytes], note: str) -> Response:
    """The page shows the `note` once it has the file."""
    response = send_file(file, "application/octet-stream")
    response.headers["Spdl-Note"] = quote(note, errors="replace")
    return response


def _add_state(
    page: Blueprint,
    workspace: Workspace,
    retraining: Retraining,
    tags: TagReview,
    proposer: Proposer,
) -> None:
    @page.get("/")
    def start() -> Response:
        return current_app.send_static_file("index.html")

    @page.get("/api/state")
    def state() -> Json:
        # The status first: once it says that a retraining has ended, the rest must be its result.
        status, said, run = retraining.status(), workspace.said(), workspace.run
        left_out = sorted(workspace.left_out.copy())
        return {
            "name": run.path.resolve().name,
            "model": run.current().number,
            "latest": run.models()[-1].number,
            "classes": [{"name": x, "colour": class_colour(y)} for y, x in enumerate(said.classes)],
            "doubts": list(DOUBTS.items()),
            "counts": {
                "images": len(workspace.records),
                "done": len(said.images),
                "drafts": len(said.drafts),
                "left_out": len(left_out),
                "open_tags": tags.open_count(),
                "open_extents": sum(not x["chosen"] for x in extents.extent_questions(workspace)),
            },
            "first_left_out": workspace.records[left_out[0]].name if left_out else "",
            "retraining": asdict(status),
            "sam": proposer.uses_sam,
            "place": read_review_notes(run).get("place"),
        }

    @page.put("/api/place")
    def remember_place() -> Json:
        view, image, query = _sent(view=str, image=int | None, query=str | None)
        if image is not None:
            workspace.record(image)
        update_review_notes(workspace.run, place={"view": view, "image": image, "query": query})
        return {}


def _add_images(page: Blueprint, workspace: Workspace, gallery: Gallery) -> None:
    @page.get("/images/<int:index>")
    def image(index: int) -> Response:
        record, part = workspace.record(index), request.args.get("crop")
        side = LONGEST_SIDES[request.args.get("size", "full")]
        crop = [float(value) for value in part.split(",")] if part else None
        size = record.width, record.height
        jpeg = as_jpeg(record.file_name, size, side, workspace.white_level, crop)
        headers = {"Cache-Control": f"private, max-age={_IMAGE_SECONDS}"}
        return Response(jpeg, mimetype="image/jpeg", headers=headers)

    @page.get("/api/images")
    def search() -> Json:
        return {"indices": gallery.search(request.args)}

    @page.get("/api/hardest")
    def hardest() -> Json:
        return gallery.hardest(_count("limit"))

    @page.get("/api/cards")
    def cards() -> Json:
        return {"images": gallery.cards([int(x) for x in request.args["indices"].split(",")])}

    @page.put("/api/work/<int:index>")
    def save(index: int) -> tuple[Json, int]:
        try:
            work, status = save_work(workspace, index, *_sent(base=dict, wanted=dict)), 200
        except ChangedElsewhere as elsewhere:
            work, status = elsewhere.work, 409
        return {"work": work._asdict()}, status


def _add_proposals(page: Blueprint, workspace: Workspace, proposer: Proposer) -> None:
    def answer(index: int, choices: Choices) -> Json:
        corner = workspace.record(index).scale
        lists = [x.astype(float).round(2).clip(0, corner).tolist() for x in choices.boxes]
        return {"choices": lists, "start": choices.start}

    @page.post("/api/proposals/<int:index>/prepare")
    def prepare(index: int) -> Json:
        _sent()
        proposer.prepare(index)
        return {}

    @page.post("/api/proposals/<int:index>/at")
    def at(index: int) -> Json:
        point, examples = (np.array(x, float) for x in _sent(point=list, examples=list))
        point, examples = point.reshape(2), examples.reshape(-1, 4)
        return answer(index, proposer.at(index, point, examples, with_sam=proposer.uses_sam))

    @page.post("/api/proposals/<int:index>/alike")
    def alike(index: int) -> Json:
        box, boxes = (np.array(x, float) for x in _sent(box=list, boxes=list))
        return answer(index, proposer.alike(index, box.reshape(4), boxes.reshape(-1, 4)))

    @page.post("/api/sam")
    def agree_to_sam() -> Json:
        _sent()
        proposer.agree_to_sam()
        return {}


def _add_judgements(page: Blueprint, workspace: Workspace, tags: TagReview) -> None:
    @page.get("/api/crops")
    def list_crops() -> Json:
        rows = slice(_count("offset"), _count("offset") + _count("limit"))
        judged = bool(request.args.get("judged"))
        return crops.list_crops(workspace, _count("label"), rows, judged=judged)

    @page.post("/api/verdicts")
    def judge() -> Json:
        crops.save_verdicts(workspace, *_sent(boxes=list))
        return {}

    @page.get("/api/tags")
    def audit() -> Json:
        return {"rows": tags.rows()}

    @page.post("/api/tags")
    def decide() -> Json:
        tags.decide(*_sent(index=int, label=int, problem=str, accepted=bool | None))
        return {}

    @page.get("/downloads/tags.csv")
    def corrected_tags() -> Response:
        # The byte order mark tells Excel that it is UTF-8.
        return Response(tags.table().encode("utf-8-sig"), mimetype="text/csv")


def _add_classes(
    page: Blueprint, workspace: Workspace, gallery: Gallery, retraining: Retraining
) -> None:
    def require_rest() -> None:
        if retraining.status().state in ("running", "elsewhere"):
            abort(409, "A class can be renamed or removed once the training has ended.")

    @page.get("/api/classes")
    def classes() -> Json:
        return {
            "classes": gallery.class_counts(),
            "learnt": learnt_class_count(workspace.run),
            "extents": extents.extent_questions(workspace),
        }

    @page.post("/api/classes")
    def add() -> Json:
        add_class(workspace.run, *_sent(name=str))
        return {}

    @page.put("/api/classes/<int:label>")
    def rename(label: int) -> Json:
        require_rest()
        rename_class(workspace.run, label, *_sent(name=str))
        return {}

    @page.delete("/api/classes")
    def remove() -> Json:
        require_rest()
        remove_class(workspace.run, *_sent(name=str))
        return {}

    @page.put("/api/extents/<int:label>")
    def choose_extent(label: int) -> Json:
        extents.choose_extent(workspace, label, *_sent(level=str | None))
        return {}


def _add_models(page: Blueprint, workspace: Workspace, retraining: Retraining) -> None:
    run = workspace.run

    @page.post("/api/retraining")
    def retrain() -> Json:
        retraining.start(*_sent(small=bool))
        return {}

    @page.delete("/api/retraining")
    def cancel() -> Json:
        retraining.cancel()
        return {}

    @page.get("/api/models")
    def list_models() -> Json:
        judging = retraining.status().judging
        shown = run.model(_count("number")) if "number" in request.args else run.models()[-1]
        return {
            "models": models.list_models(workspace, judging),
            "comparison": models.describe(workspace, shown, judging),
            "has_small": find_small(run.current()) is not None,
        }

    @page.put("/api/current")
    def make_current() -> Json:
        run.make_current(*_sent(number=int))
        return {}


def _add_uses(
    page: Blueprint, workspace: Workspace, retraining: Retraining, writers: Writers
) -> None:
    detect = PhotoDetector(workspace)

    @page.post("/api/detect")
    def detect_in_photo() -> Json:
        return detect(request.get_data())

    @page.get("/downloads/labels.zip")
    def labels() -> Response:
        file, result = written("labels", lambda out: writers.labels(out, request.args["format"]))
        named = "; ".join(f"{x['file']} ({x['reason']})" for x in result.skipped[:_NAMED_IMAGES])
        return _download(
            file, named and f"It lacks {len(result.skipped)} image(s), such as {named}."
        )

    @page.get("/downloads/model.onnx")
    def onnx() -> Response:
        if (small := "small" in request.args) and not find_small(workspace.run.current()):
            abort(409, "The current model has no small detector yet.")
        # Tracing changes how torch runs in the whole process.
        with retraining.paused(), workspace.network_lock:
            return _download(*written("model.onnx", lambda out: writers.onnx(out, small)))

    @page.get("/report")
    def report() -> Response:
        response = send_file(written("report.html", writers.report)[0], "text/html")
        response.headers["Content-Security-Policy"] = _REPORT_POLICY
        return response


def page_routes(workspace: Workspace, retraining: Retraining, writers: Writers) -> Blueprint:
    page, gallery, tags = Blueprint("page", __name__), Gallery(workspace), TagReview(workspace)
    proposer = Proposer(workspace.run, workspace.record, workspace.network_lock)
    _add_state(page, workspace, retraining, tags, proposer)
    _add_proposals(page, workspace, proposer)
    _add_images(page, workspace, gallery)
    _add_judgements(page, workspace, tags)
    _add_classes(page, workspace, gallery, retraining)
    _add_models(page, workspace, retraining)
    _add_uses(page, workspace, retraining, writers)
    return page
