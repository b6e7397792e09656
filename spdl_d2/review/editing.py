"""Saving the boxes that a person edits in an image."""

from typing import Any

from ..runs.correction_file import Work, changing_corrections, check_box_list
from .workspace import Workspace


class ChangedElsewhere(Exception):
    """The image's work is now `work`, and no longer what the change was made to."""

    def __init__(self, work: Work) -> None:
        self.work = work


def save_work(workspace: Workspace, index: int, base: dict[str, Any], wanted: Any) -> Work:
    """Replace an image's correction and draft, and return them as they are stored.

    Args:
        base: the {"correction", "draft"} that the page last saw.
        wanted: the new ones. Sending them twice is harmless, as the page does if an answer is lost.

    Raises:
        ValueError: if they are not boxes of this image.
    """
    record = workspace.record(index)
    if workspace.problem(index):
        raise ValueError(f"the file of {record.name} is gone or has changed")
    size = record.width, record.height
    with changing_corrections(workspace.run.first) as said:
        lists = (wanted[key] for key in Work._fields)
        work = Work(
            *(x if x is None else check_box_list(x, *size, len(said.classes)) for x in lists)
        )
        if (saved := said.work(record.name)) not in (work, Work(**base)):
            raise ChangedElsewhere(saved)
        said.set_work(record.name, size, work)
    return work
