"""Tags in a table: one row per image, one row per tag or box, or one column per class."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from operator import itemgetter

from ...errors import SpdlError
from ..names import MAX_CLASSES, names_no_class
from ..receipts import Receipts
from . import headings
from .box_columns import BoxColumns, find_box_columns, find_mask_column, is_blank_mask
from .cells import AmbiguousSpaces, UnreadableCell, split_cells, unescaped
from .class_columns import content, find_class_columns
from .columns import (
    find_folder_columns,
    find_image_column,
    fitting,
    flag,
    joined_path,
    named_columns,
    titles,
    without,
)
from .labels import MAX_MISSING_NAMED, Label, Labels, Request, is_yes
from .presence import UNSURE, PresenceReader, amount
from .rows import Table
from .split_columns import find_split_flags, find_split_names, split_of_row
from .tag_columns import find_tag_columns

_ROBOFLOW_FILE = "_classes.csv"  # After the file's name, each of its columns is a class.
_ROBOFLOW_NO_CLASS = "Unlabeled"


@dataclass
class _Plan:
    """The columns that are used, by what they give. Any list may be empty."""

    image: int
    folders: list[int] = field(default_factory=list)
    tags: list[int] = field(default_factory=list)
    classes: list[int] = field(default_factory=list)
    presence: list[int] = field(default_factory=list)
    mask: list[int] = field(default_factory=list)
    split: list[int] = field(default_factory=list)
    group: list[int] = field(default_factory=list)
    box: BoxColumns | None = None

    def roles(self) -> dict[str, list[int]]:
        return {
            "images": [self.image],
            "their folder": self.folders,
            "tags": self.tags,
            "one class each": self.classes,
            "whether the tag holds": self.presence + self.mask,
            "boxes": self.box.used() if self.box else [],
            "the split": self.split,
            "the group": self.group,
        }

    def used(self) -> list[int]:
        return sorted({column for columns in self.roles().values() for column in columns})


def _make_plan(table: Table, request: Request) -> _Plan:
    options = request.options
    ignored = named_columns(table, options.ignore_columns)
    tags = named_columns(table, options.tag_column)
    classes = named_columns(table, options.class_columns)
    group = named_columns(table, options.group_column)
    free = without(range(len(table.header)), ignored + group)
    image = find_image_column(table, without(free, tags + classes), request)
    free = [column for column in free if column != image]
    plan = _Plan(image, tags=tags, classes=classes, group=group)
    plan.split = find_split_names(table, without(free, tags + classes))
    if not tags and not classes:
        is_roboflow = table.path.name == _ROBOFLOW_FILE and image == 0
        if is_roboflow and all(content(table.sample[x]) in ("flags", "nothing") for x in free):
            plan.classes, plan.split = free, []
        else:
            plan.tags = find_tag_columns(table, without(free, plan.split))
    not_flags = [x for x in without(free, plan.classes) if content(table.sample[x]) != "flags"]
    plan.folders = find_folder_columns(table, not_flags + group, image, plan.tags, request)
    free = without(free, plan.folders + plan.tags + plan.split)
    if plan.tags:
        plan.box = find_box_columns(table, free)
        presence = fitting(table, free, headings.PRESENCE_HEADING) if len(plan.tags) == 1 else []
        plan.presence = [x for x in presence if content(table.sample[x]) not in ("text", "nothing")]
        plan.mask = [] if plan.box else find_mask_column(table, free, image, plan.tags[0])
    elif not plan.classes:
        plan.classes = find_class_columns(table, free)
    plan.split = plan.split or find_split_flags(table, without(free, plan.used()))
    return plan


def _describe(table: Table, plan: _Plan) -> list[str]:
    used = "; ".join(f"{titles(table, x)} ({role})" for role, x in plan.roles().items() if x)
    unused = [
        column
        for column in without(range(len(table.header)), plan.used())
        if any(table.sample[column]) or not headings.is_unnamed(table.header[column])
    ]
    notes = [f"Columns used: {used}." + (f" Not used: {titles(table, unused)}." if unused else "")]
    if len(plan.tags) == 1 and content(table.sample[plan.tags[0]]) == "flags":
        notes.append(
            f"The values of {titles(table, plan.tags)} are read as the names of classes. If they "
            f"say whether one class is there, pass {flag('--class-columns', table, plan.tags)}."
        )
    return notes


def _distinct_rows(
    table: Table, plan: _Plan, request: Request
) -> tuple[dict[tuple[str, ...], int], int]:
    """Stream the table, which may have millions of rows that repeat or name no image here.

    Returns:
        The first line of each distinct row, which is cut to `plan.used()` and then any cells
        beyond the header; and the number of rows that were only counted.
    """
    width, image, may_find = len(table.header), plan.image, request.index.may_find
    pick = itemgetter(*plan.used())
    lines: dict[tuple[str, ...], int] = {}
    listed: set[str] = set()
    missing = uncounted = 0
    for line, row in table.rows():
        if len(row) < width:
            row = row + [""] * (width - len(row))
        if (name := row[image]) not in listed:
            if not may_find(name):
                if missing == MAX_MISSING_NAMED:
                    uncounted += 1
                    continue
                missing += 1
            if table.repeats_header(row):
                continue
            listed.add(name)
        lines.setdefault(pick(row) if len(row) == width else (*pick(row), *row[width:]), line)
    return lines, uncounted


@dataclass
class _Entry:
    """One distinct row: the cells of the used columns, and all cells that hold tags."""

    line: int
    cells: dict[int, str]
    tags: list[str]


def _is_left_open(cell: str) -> bool:
    return sum(map(cell.count, "[{")) > sum(map(cell.count, "]}"))


def _entries(table: Table, plan: _Plan, rows: dict[tuple[str, ...], int]) -> list[_Entry]:
    used, ends_with_tags = plan.used(), len(table.header) - 1 in plan.tags
    entries = []
    for row, line in rows.items():
        cells = {column: cell.strip() for column, cell in zip(used, row, strict=False)}
        tags = [cells[column] for column in plan.tags]
        if spilt := [cell.strip() for cell in row[len(used) :] if cell.strip()]:
            if not ends_with_tags:
                raise SpdlError(
                    f"{table.path}, line {line} has more cells than the header "
                    f"('{spilt[0][:40]}'). Put quotes around a cell that holds the delimiter."
                )
            tags += spilt  # Unquoted tags in the last column spill into further cells.
        if tags[1:] and _is_left_open(tags[0]):  # An unquoted list, cut at its commas.
            tags = [",".join(filter(None, tags))]
        entries.append(_Entry(line, cells, tags))
    return entries


def _split_tags(
    table: Table, plan: _Plan, entries: Sequence[_Entry], separator: str | None
) -> tuple[dict[str, list[Label]], list[str]]:
    if plan.box:  # A box has one class.
        separator = separator or "none"
    cells = (cell for entry in entries for cell in entry.tags)
    of_species = bool(fitting(table, plan.tags, headings.SPECIES_HEADING))
    try:
        by_cell, notes = split_cells(cells, separator, of_species=of_species)
    except AmbiguousSpaces as error:
        raise SpdlError(
            f"{table.path}: '{error.cell[:80]}' may be one class (pass --tag-separator none), or "
            "several (pass --tag-separator space)."
        ) from error
    except UnreadableCell as error:
        line = next(entry.line for entry in entries if error.cell in entry.tags)
        raise SpdlError(
            f"{table.path}, line {line}: no tags can be told in the list or object "
            f"'{error.cell[:80]}'. Write a list of names, or pass another --tag-column."
        ) from error
    found = [labels for labels in by_cell.values() if labels]
    names = {label.name for labels in found for label in labels if not label.shape}
    lengths = set(map(len, found))
    if names == {"0", "1"} and len(lengths) == 1 and min(lengths) > 1:
        raise SpdlError(
            f"{table.path}: {titles(table, plan.tags)} holds a 0 or 1 for each class, and no "
            "names. Write the names, or give each class a column."
        )
    return by_cell, notes


def _is_present(table: Table, entry: _Entry, column: int, reader: PresenceReader) -> bool | None:
    try:
        return reader.read(entry.cells[column])
    except ValueError as error:
        raise SpdlError(
            f"{table.path}, line {entry.line}: '{entry.cells[column][:40]}' under "
            f"'{table.header[column]}' is neither yes nor no. Write 1 or 0, or pass "
            "--ignore-columns if the column is no class."
        ) from error


@lru_cache(4 * MAX_CLASSES)
def _class_label(heading: str, present: bool | None) -> Label:
    """Shared by the rows, since a wide table has millions of cells."""
    return Label(unescaped(heading), present=present)


def _row_labels(
    table: Table, plan: _Plan, entry: _Entry, tags: list[Label], reader: PresenceReader
) -> list[Label] | None:
    """None if the row says that nobody has labelled its image."""
    if plan.classes:
        columns = [x for x in plan.classes if not reader.is_silent(entry.cells[x])]
        answers = {table.header[x]: _is_present(table, entry, x, reader) for x in columns}
        if answers.pop(_ROBOFLOW_NO_CLASS, False):
            return None
        return [_class_label(name, present) for name, present in answers.items()]
    for column in plan.presence:
        # A blank count or confidence takes nothing from the tag beside it.
        cell = entry.cells[column]
        if reader.is_silent(cell) and headings.fits(table.header[column], "presen(t|ce)"):
            return []
        counts = cell or headings.fits(table.header[column], "presen(t|ce)")
        if counts and not (present := _is_present(table, entry, column, reader)):
            return [label._replace(present=present) for label in tags]
    is_placeholder = plan.box and plan.box.is_placeholder(entry.cells)
    if is_placeholder or any(is_blank_mask(entry.cells[column]) for column in plan.mask):
        return [label._replace(present=False) for label in tags]
    return [plan.box.boxed(label, entry.cells) for label in tags] if plan.box else tags


def _image_name(plan: _Plan, entry: _Entry, request: Request) -> str:
    def with_folders(columns: Sequence[int]) -> str:
        return joined_path(unescaped(entry.cells[x]) for x in (*columns, plan.image))

    # An image's second class is not its folder, so a tag only settles a name that is ambiguous.
    name = with_folders(places := without(plan.folders, plan.tags))
    is_settled = places == plan.folders or len(request.index.find(name)) == 1
    return name if is_settled else with_folders(plan.folders)


def _of_the_split(
    table: Table, plan: _Plan, entries: list[_Entry], labels: Labels, request: Request
) -> list[_Entry]:
    """The entries to use. The images of the others go to `labels.held_out`."""
    splits = [split_of_row(table, plan.split, entry.cells) for entry in entries]
    held_out = request.held_out(set(splits))
    pairs = list(zip(entries, splits, strict=True))
    labels.held_out = {
        _image_name(plan, entry, request) for entry, split in pairs if split in held_out
    }
    labels.note_split(held_out, request)
    return [entry for entry, split in pairs if split not in held_out]


def _uncorrected(table: Table) -> set[str]:
    """The images that still have a model's boxes, if the table began as an export of spdl's."""
    corners, receipts = ("xmin", "ymin", "xmax", "ymax"), Receipts()
    looks_so = {"score", "verified"} <= set(table.header)
    if "image" not in table.header or not (looks_so or receipts.lists(table.path)):
        return set()
    boxes: dict[str, list[tuple[str, list[str | None]]]] = {}
    for row in table.records():
        if not is_yes(row.get("verified")):
            box = unescaped(row.get("class", "")), [row.get(x) for x in corners]
            boxes.setdefault(unescaped(row["image"]), []).extend([box] if box[0] else [])
    return {x for x, rows in boxes.items() if receipts.is_uncorrected(table.path, rows, looks_so)}


def _lacks_header(table: Table) -> bool:
    """Where no cell looks like a file, a first row of coordinates has been taken for one."""
    numbers = [x for x in table.header if x.replace(".", "", 1).isdecimal()]
    return len(numbers) > 2 or all(map(headings.is_unnamed, table.header))


def _refuse_without_boxes(table: Table) -> SpdlError:
    cause = "no header" if _lacks_header(table) else "no boxes under the headings that it has"
    return SpdlError(
        f"{table.path} has {cause}. For boxes, give it a header that says what the numbers are, "
        "such as image,class,xmin,ymin,xmax,ymax or image,class,left,top,width,height. If it has "
        "tags but no boxes, use it as --tags."
    )


def read_table(table: Table, request: Request) -> Labels:
    options, labels = request.options, Labels(table.path, "table")
    if not table.sample[0]:
        raise SpdlError(f"{table.path} has a header and no rows.")
    table.drop_blank_last_columns()
    if request.for_boxes and _lacks_header(table):
        raise _refuse_without_boxes(table)
    plan = _make_plan(table, request)
    rows, uncounted = _distinct_rows(table, plan, request)
    entries = _entries(table, plan, rows)
    for entry in entries if plan.group else ():
        labels.add_to_group(_image_name(plan, entry, request), map(entry.cells.get, plan.group))
    if plan.split:
        entries = _of_the_split(table, plan, entries, labels, request)
    by_cell, tag_notes = _split_tags(table, plan, entries, options.tag_separator or None)
    found = [label for tags in by_cell.values() for label in tags]
    if request.for_boxes and not plan.box and found and not any(label.shape for label in found):
        raise _refuse_without_boxes(table)
    amounts = {amount(cell) for x in plan.classes + plan.presence for cell in set(table.sample[x])}
    reader = PresenceReader(options, amounts == {1, UNSURE}, of_detections=bool(plan.presence))
    left_out = set()
    for entry in entries:
        tags = [label for cell in entry.tags for label in by_cell[cell]]
        if plan.box and not tags and plan.box.is_given(entry.cells):
            tags = [Label("")]  # A box with no class.
        said = _row_labels(table, plan, entry, tags, reader)
        if not entry.cells[plan.image]:  # With a column per class, it is a row of totals.
            if not plan.classes and any(
                x.present and not names_no_class(x.name) for x in said or ()
            ):
                raise SpdlError(f"{table.path}, line {entry.line} has tags but names no image.")
            continue
        labels.add(name := _image_name(plan, entry, request), said or [])
        if said is None:
            left_out.add(name)
        if plan.box and plan.box.size:
            labels.sizes[name] = entry.cells[plan.box.size[0]], entry.cells[plan.box.size[1]]
    labels.drop(left_out)
    reason = "its row says that it is unlabelled"
    labels.skipped += [{"file": name, "reason": reason} for name in sorted(left_out)]
    labels.predicted = _uncorrected(table) if request.for_boxes else set()
    labels.notes = [
        *table.notes,
        *_describe(table, plan),
        *labels.notes,
        *tag_notes,
        *reader.notes(),
    ]
    if uncounted:
        labels.notes.append(f"{uncounted} more rows name images that are not in the folder.")
    return labels
