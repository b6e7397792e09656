"""Detect objects with a file from `spdl export`, on a machine without torch.

    pip install onnxruntime opencv-python-headless pillow pillow-heif
    python onnx_detect.py FILE.onnx IMAGE_OR_FOLDER ... [--csv boxes.csv]

Without --csv it prints a line for each object: its image, class, score and box.
"""

import argparse
import csv
import json
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Or ONNX Runtime reports its use.

import cv2
import numpy as np
import onnxruntime
from PIL import Image, ImageOps
from pillow_heif import register_heif_opener

SUFFIXES = {".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff", ".gif", ".avif"}
SUFFIXES |= {".ppm", ".pgm", ".heic", ".heif", ".hif"}
COLUMNS = ("image", "width", "height", "class", "xmin", "ymin", "xmax", "ymax", "score")

register_heif_opener()


def to_8_bits(values: np.ndarray, white_level: float) -> np.ndarray:
    """Without a `white_level`, white is the top of the smallest usual range that holds all.

    One of -1 stretches the image over its own values, as the run did with temperatures.
    """
    if white_level < 0:
        black, white = np.nanpercentile(values, [0.1, 99.9], method="nearest").astype(float)
        values, white_level = values - black, white - black or 1
    if not white_level:
        peak = float(values.max(initial=0, where=np.isfinite(values)))
        if values.dtype.kind == "f":
            white_level = 2 ** np.ceil(np.log2(max(peak, 1)))
        else:
            bits = max(int(peak).bit_length(), 12 if values.itemsize == 2 else 8)
            white_level = 2 ** (bits + bits % 2) - 1
    scaled = np.nan_to_num(values * np.float32(255 / white_level))
    return scaled.clip(0, 255).round().astype(np.uint8)


def read_rgb(path: Path, white_level: float) -> np.ndarray:
    """The (H, W, 3) uint8 image as the run would see it: upright, and laid over white."""
    with open(path, "rb") as file, Image.open(file) as stored:
        tiles: list = stored.tile
        if stored.format == "PPM" and tiles[0][0] in ("ppm", "ppm_plain"):
            white_level = tiles[0][3][-1]  # Such a file declares its own.
        image = colours = ImageOps.exif_transpose(stored)
    if stored.format in ("PNG", "TIFF", "PPM"):
        # Of more than 8 bits, Pillow would clip grey, and keep only the upper byte of colour.
        values = cv2.imdecode(
            np.fromfile(path, np.uint8), cv2.IMREAD_ANYDEPTH | cv2.IMREAD_ANYCOLOR
        )
        if values is not None and values.itemsize > 1:
            values = values[..., ::-1] if values.ndim == 3 else values
            colours = Image.fromarray(to_8_bits(values, white_level))
    colours = colours.convert("RGB")
    if image.has_transparency_data:
        white = Image.new("RGB", image.size, "white")
        colours = Image.composite(colours, white, image.convert("RGBA"))
    return np.asarray(colours)


def find_images(places: list[Path]) -> Iterator[tuple[str, Path]]:
    """Each image's name and file. The names in a single folder are relative to it."""
    for place in places:
        if not place.is_dir():
            yield str(place), place
            continue
        for path in sorted(place.rglob("*")):
            inside = path.relative_to(place)
            is_hidden = any(part.startswith(".") for part in inside.parts)
            if path.suffix.lower() in SUFFIXES and not is_hidden and not path.is_dir():
                yield (inside if len(places) == 1 else path).as_posix(), path


def as_cell(text: str) -> str:
    """An apostrophe keeps a spreadsheet from running a name as a formula."""
    return f"'{text}" if text.startswith(("=", "+", "-", "@", "\t", "\r")) else text


def detect_all(model: Path, places: list[Path], out: Path | None) -> int:
    """Returns how many images could not be read."""
    try:
        session = onnxruntime.InferenceSession(model)
    except Exception as error:  # ONNX Runtime's errors share no base class.
        sys.exit(f"Cannot load {model}: {error}")
    about = session.get_modelmeta().custom_metadata_map
    if "names" not in about:
        sys.exit(f"{model} is not a file from `spdl export`.")
    names, white_level = json.loads(about["names"]), float(about.get("white_level", 0))
    images, unread = list(find_images(places)), 0
    if not images:
        sys.exit(f"There are no images in {places[0]}.")
    with ExitStack() as files:
        if out:
            file = open(out, "x", newline="", encoding="utf-8", errors="backslashreplace")  # noqa: SIM115
            table = csv.writer(files.enter_context(file))
            table.writerow(COLUMNS)
        for name, path in images:
            try:
                rgb = read_rgb(path, white_level)
            except Exception as error:  # Damage can surface as nearly any error of a decoder's.
                print(f"Skipped {path}: {error}", file=sys.stderr)
                unread += 1
                continue
            boxes, scores, labels = session.run(None, {"image": rgb})
            if len(boxes) == int(about.get("max_objects", -1)):
                print(f"{path} reached the limit of {len(boxes)} objects.", file=sys.stderr)
            image = [as_cell(name), rgb.shape[1], rgb.shape[0]]
            if out and not len(boxes):
                table.writerow(image + [""] * (len(COLUMNS) - len(image)))
            for box, score, label in zip(boxes, scores, labels, strict=True):
                kind = names[label]
                if out:
                    table.writerow(
                        [*image, as_cell(kind), *(f"{x:.2f}" for x in box), f"{score:.4f}"]
                    )
                else:
                    print(name, kind, f"{score:.4f}", *(f"{x:.1f}" for x in box), sep="\t")
    return unread


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model", type=Path, metavar="FILE.onnx")
    parser.add_argument("places", type=Path, nargs="+", metavar="IMAGE_OR_FOLDER")
    parser.add_argument("--csv", type=Path, metavar="FILE", help="a new file for the boxes")
    args = parser.parse_args()
    try:
        if skipped := detect_all(args.model, args.places, args.csv):
            sys.exit(f"{skipped} of the images could not be read.")
    except OSError as error:
        sys.exit(str(error))
