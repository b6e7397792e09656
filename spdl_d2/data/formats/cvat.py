"""CVAT's XML for images. A shape's label counts as a tag too."""

from pathlib import Path

from ...errors import SpdlError
from .labels import Label, Labels, read_xml


def read_cvat(path: Path) -> Labels:
    labels = Labels(path, "cvat")
    for image in read_xml(path).findall("{*}image"):
        names = [item.get("label") for item in image]
        labels.add(image.get("name", ""), [Label(name) for name in names if name])
    if not labels.images:
        raise SpdlError(
            f"{path} has no <image> elements. Export as 'CVAT for images'; for VOC, give the "
            "folder of XML files."
        )
    return labels
