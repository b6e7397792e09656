"""Small folders of images and label files, written from a dict."""

import io
import json
import zlib

from PIL import Image

from spdl_d2.readers.folder import read_tagged_folder
from spdl_d2.readers.formats.options import TagOptions

WIDTH, HEIGHT = 100, 40
ABC = "p/a.jpg p/b.jpg p/c.jpg"
FOX_OWL_NOTHING = {"a.jpg": ["fox"], "b.jpg": ["fox", "owl"], "c.jpg": []}


def lay_out(root, images, files=None):
    """`images` are names with spaces between them, or a list. Other values become JSON."""
    contents = dict(files or {})
    for name in images.split() if isinstance(images, str) else images:
        data, colour = io.BytesIO(), zlib.crc32(name.encode()) % 2**24
        Image.new("RGB", (WIDTH, HEIGHT), colour).save(data, "PNG")
        contents[name] = data.getvalue()
    for name, content in contents.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str | bytes) else json.dumps(content)
        (root / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return root


def tags_of(folder):
    return {x.name: sorted(folder.classes[tag] for tag in x.tags) for x in folder.records}


def notes_of(folder):
    return "\n".join(folder.notes)


def read_table(root, content, name="t.csv", images=ABC, **options):
    lay_out(root, images, {name: content})
    return read_tagged_folder(root / "p", root / name, TagOptions(**options))


def coco(objects, classes=("fox", "owl"), size=(WIDTH, HEIGHT)):
    """`objects` gives each image a list of class names, or of (name, xywh)."""
    pairs = [
        (image, *((item, None) if isinstance(item, str) else item))
        for image, items in enumerate(objects.values())
        for item in items
    ]
    return {
        "images": [
            {"id": image, "file_name": name, "width": size[0], "height": size[1]}
            for image, name in enumerate(objects)
        ],
        "categories": [{"id": number, "name": name} for number, name in enumerate(classes)],
        "annotations": [
            {"id": number, "image_id": image, "category_id": classes.index(name)}
            | ({"bbox": box} if box else {})
            for number, (image, name, box) in enumerate(pairs)
        ],
    }


def voc(*objects):
    """Each of `objects` is a class name, or (name, VOC's corners)."""
    pairs = [(item, (11, 11, 30, 30)) if isinstance(item, str) else item for item in objects]
    template = "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin><xmax>{}</xmax>"
    items = [(template + "<ymax>{}</ymax></bndbox></object>").format(x, *box) for x, box in pairs]
    return f"<annotation>{''.join(items)}</annotation>"


def yolo(*classes):
    return "".join(f"{number} 0.2 0.5 0.2 0.5\n" for number in classes)


def studio_task(image, *results, **annotation):
    """Each of `results` is (the control's name, its type, the value)."""
    result = [{"from_name": name, "type": kind, "value": value} for name, kind, value in results]
    return {"id": 1, "data": {"photo": image}, "annotations": [{"result": result, **annotation}]}
