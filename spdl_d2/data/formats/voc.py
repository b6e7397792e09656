"""PASCAL VOC: one XML file per image. ILSVRC's detection set uses the same form."""

from pathlib import Path

from ...errors import SpdlError
from .labels import Label, Labels, read_xml


def read_voc_file(path: Path) -> list[Label]:
    root = read_xml(path)
    if root.tag != "annotation":
        raise SpdlError(f"{path} is not a VOC file: it starts with <{root.tag}>, not <annotation>.")
    return [
        Label(
            name=item.findtext("name", "").strip(),
            coordinates=[
                item.findtext(f"bndbox/{key}") for key in ("xmin", "ymin", "xmax", "ymax")
            ],
            difficult=item.findtext("difficult", "").strip().lower() in ("1", "true"),
        )
        for item in root.findall("object")
    ]


def xml_files(folder: Path) -> list[Path]:
    return sorted(folder.rglob("[!.]*.[xX][mM][lL]"))


def read_voc(folder: Path) -> Labels:
    """Files are matched to images by their own name, since <filename> is so often stale."""
    labels = Labels(folder, "voc")
    for path in xml_files(folder):
        parts = path.relative_to(folder).with_suffix("").parts
        name = "/".join(part for part in parts if part.lower() != "annotations")
        labels.add(name, read_voc_file(path))
    return labels
