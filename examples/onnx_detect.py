"""Detect objects with an exported file: python onnx_detect.py FILE.onnx IMAGE ...

It needs only `pip install onnxruntime numpy pillow`.
"""

import json
import sys

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

session = onnxruntime.InferenceSession(sys.argv[1])
names = json.loads(session.get_modelmeta().custom_metadata_map["names"])
for path in sys.argv[2:]:
    image = np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB"))
    for box, score, label in zip(*session.run(None, {"image": image}), strict=True):
        print(path, names[label], f"{score:.4f}", *(f"{x:.1f}" for x in box), sep="\t")
