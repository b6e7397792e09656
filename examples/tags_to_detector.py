"""From a folder of tagged images to labels, a score, a report and an ONNX file.

python examples/tags_to_detector.py IMAGES TEST_IMAGES TEST_BOXES OUT [KEY VALUE ...]
"""

import sys
from pathlib import Path

import spdl_d2

images, test_images, test_boxes, out = map(Path, sys.argv[1:5])
run = out / "run"

spdl_d2.train(images, run, settings=sys.argv[5:])

labels = spdl_d2.label(run, out / "labels", format="yolo")
print(f"{labels.boxes} boxes on {labels.images} images are in {labels.out}.")

scores = spdl_d2.evaluate(run, test_images, test_boxes)
print(f"mAP on the test images: {scores['mAP']:.1f}")

print(f"The report is {spdl_d2.write_report(run)}.")

detector = spdl_d2.export_onnx(run, out / "detector.onnx")
print(f"{detector.out} detects {', '.join(detector.classes)}.")
