"""Write the images of docs/tutorial.md, a part of the built-in synthetic set.

python examples/tutorial_images.py FOLDER
"""

import csv
import shutil
import sys
from pathlib import Path

from detectron2.data import DatasetCatalog, MetadataCatalog

import spdl_d2  # noqa: F401  (It registers the set.)

COUNTS = {"train": 80, "test": 30}


def main(folder: Path) -> None:
    classes = MetadataCatalog.get("spdl_synthetic_train").thing_classes
    tags, boxes = [["image", "tags"]], [["image", "class", "xmin", "ymin", "xmax", "ymax"]]
    for split, place in (("train", folder / "photos"), ("test", folder / "new_photos")):
        place.mkdir(parents=True, exist_ok=True)
        for entry in DatasetCatalog.get(f"spdl_synthetic_{split}")[: COUNTS[split]]:
            name = Path(shutil.copy(entry["file_name"], place)).name
            objects = [(classes[x["category_id"]], x["bbox"]) for x in entry["annotations"]]
            if split == "train":
                tags.append([name, ";".join(sorted({shown for shown, _ in objects}))])
            else:
                boxes += [[name, shown, *box] for shown, box in objects]
    for path, rows in ((folder / "photos/tags.csv", tags), (folder / "true_boxes.csv", boxes)):
        with path.open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows(rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
