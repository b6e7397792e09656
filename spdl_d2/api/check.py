"""Reading a folder as training would, and saying what was found."""

from pathlib import Path
from typing import Any

from ..readers.folder import TaggedFolder, read_tagged_folder
from ..readers.formats.options import TagOptions
from ..readers.health import find_warnings

_SKIPPED_SHOWN = 50


def summarize(folder: TaggedFolder) -> dict[str, Any]:
    """What `check` returns."""
    verified = [record.verified for record in folder.records if record.verified is not None]
    return {
        "images": len(folder.records),
        "classes": folder.class_counts(),
        "class_order": folder.classes,
        "skipped": folder.skipped,
        "warnings": find_warnings(folder),
        "negatives": folder.negatives,
        "unmentioned": folder.unmentioned,
        "boxed_images": len(verified),
        "boxes": sum(map(len, verified)),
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

    counts = summary["classes"]
    rows = [(name, counts.get(name, 0), x) for x, name in enumerate(summary["class_order"])]
    lines = [
        *summary["notes"],
        f"Images: {summary['images']}, of which {summary['negatives']} are negatives (no tags). "
        f"Left out: {summary['unmentioned']} never mentioned, {len(summary['skipped'])} skipped.",
        tabulate(rows, ("class", "images", "id"), disable_numparse=True),
        *(f"Warning: {warning}" for warning in summary["warnings"]),
    ]
    return "\n".join(lines)


def describe(folder: TaggedFolder) -> str:
    """All that `spdl check` prints about a folder."""
    summary = summarize(folder)
    return "\n".join([summary_text(summary), *skipped_lines(summary)])


def check(
    images: Path | str,
    *,
    tags: Path | str | None = None,
    boxes: Path | str | None = None,
    **tag_options: Any,
) -> dict[str, Any]:
    """Read images and their tags as training would, and say what would hurt it.

    Args:
        images: a folder of images, or the root of a download.
        tags: a label file or a folder of them. By default they are looked for in `images`.
        boxes: a file or folder with all the boxes of some images.
        tag_options: the other flags of `spdl check`, such as `tag_column="species"`.

    Returns:
        What `spdl check --json` prints: the numbers of "images", "negatives", "unmentioned"
        images, "boxed_images" and "boxes"; "classes", with the number of images of each class
        that has any; "class_order", with every class by id; and lists of the "skipped" files,
        of "notes" on the reading, and of "warnings".
    """
    folder = read_tagged_folder(
        Path(images),
        Path(tags) if tags else None,
        TagOptions(**tag_options),
        boxes=Path(boxes) if boxes else None,
    )
    return summarize(folder)
