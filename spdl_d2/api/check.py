"""Reading a folder as training would, and saying what was found."""

from pathlib import Path
from typing import Any

from ..errors import SpdlError
from ..readers.folder import Place, Places, TaggedFolder, read_tagged_folder
from ..readers.formats.options import TagOptions
from ..readers.health import find_warnings

_SKIPPED_SHOWN = 50


def _box_list(folder: TaggedFolder) -> list[dict[str, Any]]:
    return [
        {
            "image": record.name,
            "class": folder.classes[number],
            "box": [round(corner, 2) for corner in box],
            "ignore": bool(ignore),
        }
        for record in folder.records
        if (found := record.verified) is not None
        for box, number, ignore in zip(
            found.boxes.tolist(), found.classes, found.ignore, strict=True
        )
    ]


def summarize(folder: TaggedFolder) -> dict[str, Any]:
    """What `check` returns."""
    verified = [record.verified for record in folder.records if record.verified is not None]
    return {
        "images": len(folder.records),
        "classes": folder.class_counts(),
        "class_order": folder.classes,
        "skipped": folder.skipped,
        "warnings": folder.warnings + find_warnings(folder),
        "model_labelled": sum(bool(x.model_labelled) for x in folder.records),
        "negatives": folder.negatives,
        "unknown": folder.unknown_counts(),
        "untagged": sum(len(x.unknown) == len(folder.classes) for x in folder.records),
        "unmentioned": folder.unmentioned,
        "boxed_images": len(verified),
        "boxes": sum(map(len, verified)),
        "box_list": _box_list(folder),
        "notes": folder.notes,
    }


def skipped_lines(summary: dict[str, Any]) -> list[str]:
    skipped = summary["skipped"]
    lines = [f"Skipped {item['file']}: {item['reason']}." for item in skipped[:_SKIPPED_SHOWN]]
    if more := len(skipped[_SKIPPED_SHOWN:]):
        lines.append(f"Skipped {more} more; `spdl check --json` lists them.")
    return lines


def summary_text(summary: dict[str, Any]) -> str:
    """A summary in words, without its `skipped_lines`."""
    from tabulate import tabulate  # Slow to import, and not needed for JSON.

    names = summary["class_order"]
    counts = {"images": summary["classes"], "unknown in": summary["unknown"]}
    columns = {title: [x.get(name, 0) for name in names] for title, x in counts.items() if x}
    untagged = f" and {summary['untagged']} are untagged" if summary["untagged"] else ""
    lines = [
        *summary["notes"],
        f"Images: {summary['images']}, of which {summary['negatives']} are negatives (no tags)"
        f"{untagged}. Left out: {summary['unmentioned']} never mentioned, "
        f"{len(summary['skipped'])} skipped.",
        tabulate(
            {"class": names, **columns, "id": range(len(names))}, "keys", disable_numparse=True
        ),
        *(f"Warning: {warning}" for warning in summary["warnings"]),
    ]
    return "\n".join(lines)


def describe(folder: TaggedFolder) -> str:
    """All that `spdl check` prints about a folder."""
    summary = summarize(folder)
    return "\n".join([summary_text(summary), *skipped_lines(summary)])


def check(
    images: Place,
    *,
    tags: Places = None,
    boxes: Places = None,
    untagged: Places = None,
    draw: Place | None = None,
    **tag_options: Any,
) -> dict[str, Any]:
    """Read images and their tags as training would, and say what would hurt it.

    Args:
        images: a folder of images, or the root of a download.
        tags: a label file or a folder of them, or a list of those. By default they are looked
            for in `images`.
        boxes: a file or folder with all the boxes of some images, or a list of those.
        untagged: a folder of images of which nothing is known, or a list of those.
        draw: a folder in which to save a copy of each boxed image, with its boxes drawn on it.
        tag_options: the other flags of `spdl check`, such as `tag_column="species"`.

    Returns:
        What `spdl check --json` prints: the numbers of "images", "negatives", "untagged",
        "model_labelled" and "unmentioned" images, "boxed_images" and "boxes"; "classes" and
        "unknown", with the number of images in which each class is present or unknown;
        "class_order", with every class by id; "box_list", with the "image", "class", xyxy "box" and
        "ignore" of each given box; and lists of the "skipped" files, of "notes" on the reading, and
        of "warnings".
    """
    if draw is not None and not boxes:
        raise SpdlError("--draw shows the boxes that training would get. Give those with --boxes.")
    options = TagOptions(**tag_options)
    folder = read_tagged_folder(Path(images), tags, options, boxes=boxes, untagged=untagged)
    if draw is not None:
        from ..export.given_drawings import draw_given_boxes  # Its fonts are slow to load.

        count = draw_given_boxes(folder.records, folder.classes, Path(draw))
        folder.notes.append(f"The boxes of {count} image(s) are drawn in {draw}.")
    return summarize(folder)
