#!/usr/bin/env bash
# What has to be run on a GPU, most important first. A check that fails does not stop the others.
# Every run continues where it stopped, so it may be started again and again.
#
#   [DEVICE=mps] [PYTHON=...] tools/gpu_checks.sh [OUTPUT_FOLDER] [CHECK ...]
#
# `recipes` and `demo` need only the package, and `tests` its extra "test". The others need VOC 2007
# under DETECTRON2_DATASETS.
set -uo pipefail
cd "$(dirname "$0")/.."
out=${1:-output/gpu}
shift
python=${PYTHON:-python} device=${DEVICE:-cuda}
mkdir -p "$out"

train() {  # NAME CONFIG [KEY VALUE ...]
  "$python" tools/train_net.py --config-file "$2" MODEL.DEVICE "$device" OUTPUT_DIR "$out/$1" "${@:3}"
}

check() {
  case $1 in
    recipes) "$python" -m tests.engine.on_device "$device" "$out/recipes" ;;
    demo) train demo demo ;;  # The default recipe, on drawn images.
    default)  # The default recipe, from an empty cache.
      SPDL_CACHE="$out/cold_cache" train sp_voc07_two_stage sp_voc07_two_stage ;;
    fast_rcnn)  # It should take under 5 minutes, and match the CPU's mAP to 0.5.
      SPDL_CACHE="$out/cold_cache" train sp_voc07 sp_voc07 SPDL.SCORE_EVERY_STAGE False ;;
    large) train sp_voc07_large sp_voc07_large ;;
    masks) train sp_voc07_masks sp_voc07_masks ;;
    paper)  # The paper's central claim: Algorithm 1 beats MIL, from the same W0.
      "$python" tools/ablation.py --config paper/voc07_vgg16 --seeds 1 --out "$out/table8" \
        MODEL.DEVICE "$device" ;;
    disc) train disc_voc07 disc_voc07 ;;
    tests) "$python" -m pytest -q ;;
    *) echo "There is no check '$1'." >&2; return 2 ;;
  esac
}

status=0
for name in ${*:-recipes demo default fast_rcnn large masks paper disc tests}; do
  began=$SECONDS result=passed
  check "$name" || { result=FAILED; status=1; }
  echo "$name: $result in $((SECONDS - began)) seconds" | tee -a "$out/summary.txt"
done
exit $status
