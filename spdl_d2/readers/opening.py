"""From a folder of images to records that have no tags yet."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path

from ..errors import SpdlError
from ..structures.records import ImageRecord
from ..utils.files import file_digest
from ..utils.threads import map_threads
from .formats.labels import Skipped
from .images import UnreadableImage, displayed_size, find_images, read_image, unread_pages
from .listing import list_folder
from .masks import without_masks
from .names import image_id, quoted
from .unread import unread_files


def open_images(
    root: Path, names: Sequence[str], *, quiet: bool = False
) -> tuple[list[ImageRecord], Skipped]:
    """A record for each image that decodes, and the reason for each that does not."""
    shared_ids = Counter(map(image_id, names))

    def inspect(name: str) -> ImageRecord | dict[str, str]:
        path = root / name
        if not name.isprintable() and name != name.encode(errors="replace").decode():
            return {"file": ascii(name), "reason": "its name is not valid Unicode; rename it"}
        try:
            width, height = displayed_size(path)
            read_image(path, at_least=32)
        except UnreadableImage as error:
            return {"file": name, "reason": error.reason}
        return ImageRecord(
            file_name=str(path.absolute()),
            name=name,
            image_id=image_id(name) if shared_ids[image_id(name)] == 1 else name,
            width=width,
            height=height,
            digest=file_digest(path),
        )

    results = list(map(inspect, names) if quiet else map_threads(inspect, names, "Reading images"))
    records = [result for result in results if isinstance(result, ImageRecord)]
    return records, [result for result in results if isinstance(result, dict)]


def note_on_unread_pages(records: Sequence[ImageRecord]) -> list[str]:
    """Names the files that have more pages or frames than the one that is read."""
    by_remark = defaultdict(list)
    for record in records:
        if not record.file_name.lower().endswith((".jpg", ".jpeg")):  # Spares opening most again.
            by_remark[unread_pages(record.file_name)].append(record.name)
    return [f"{quoted(names, 3)}: {remark}." for remark, names in by_remark.items() if remark]


def list_images(root: Path, kept: Collection[str] = ()) -> list[str]:
    """Sorted relative paths of the photos under `root`, of which there must be some."""
    if not (images := find_images(root)):
        others = [f"{x['file']}: {x['reason']}." for x in unread_files(list_folder(root), [])[:1]]
        cause = f"{root} holds no images (JPEG, PNG, HEIC, WebP, TIFF, BMP, GIF, AVIF)."
        raise SpdlError(" ".join([cause, *others]))
    return without_masks(root, images, kept)
