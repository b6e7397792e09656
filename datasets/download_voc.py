#!/usr/bin/env python
"""Download PASCAL VOC, verify it, and unpack it where Detectron2 looks for it."""

import argparse
import hashlib
import os
import shutil
import sys
import tarfile
import tempfile
import urllib.request
from http.client import HTTPException
from pathlib import Path

from tqdm import tqdm

HOME = "https://thor.robots.ox.ac.uk/pascal/VOC"
# The MD5 sums are the ones that torchvision checks.
ARCHIVES = {
    "2007": {
        "VOCtrainval_06-Nov-2007.tar": "c52e279531787c972589f7e41ab4ae64",
        "VOCtest_06-Nov-2007.tar": "b6e924de25625d8de591ea690078ad9f",
    },
    "2010": {"VOCtrainval_03-May-2010.tar": "da459979d0c395079b5c75ee67908abb"},
    "2012": {"VOCtrainval_11-May-2012.tar": "6cd6e144f989b92b3379bac3b3de84fd"},
}


def fetch(url: str, archive: Path, md5: str) -> None:
    if not archive.exists():
        partial = archive.with_suffix(".partial")
        try:
            with (
                urllib.request.urlopen(url, timeout=60) as reply,
                tqdm.wrapattr(reply, "read", int(reply.headers["Content-Length"] or 0)) as source,
                partial.open("wb") as file,
            ):
                shutil.copyfileobj(source, file)
        except (OSError, HTTPException) as error:
            sys.exit(f"Cannot download {url}: {error}. Try --mirror, or put the file at {archive}.")
        partial.rename(archive)
    with archive.open("rb") as file:
        if hashlib.file_digest(file, "md5").hexdigest() != md5:
            sys.exit(f"{archive} is damaged: its MD5 is not {md5}. Delete it and run this again.")


def download(year: str, root: Path, mirror: str | None = None) -> None:
    root.mkdir(parents=True, exist_ok=True)
    for name, md5 in ARCHIVES[year].items():
        fetch(f"{(mirror or f'{HOME}/voc{year}').rstrip('/')}/{name}", root / name, md5)
        with tarfile.open(root / name) as archive, tempfile.TemporaryDirectory(dir=root) as folder:
            archive.extractall(folder, filter="data")
            unpacked = Path(folder, "VOCdevkit", f"VOC{year}")
            shutil.copytree(unpacked, root / unpacked.name, dirs_exist_ok=True)
    print(f"VOC {year} is in {root / f'VOC{year}'}. The .tar files may be deleted.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--year", choices=list(ARCHIVES), default="2007")
    default_root = os.environ.get("DETECTRON2_DATASETS", Path(__file__).parent)
    parser.add_argument("--root", type=Path, default=default_root)
    parser.add_argument("--mirror", metavar="URL", help="another folder that holds the .tar files")
    args = parser.parse_args()
    download(args.year, args.root.expanduser(), args.mirror)
