#!/usr/bin/env bash
# What has to be run on a GPU, most important first. Run it in a checkout, with VOC 2007 under
# DETECTRON2_DATASETS. Every run continues where it stopped, so it may be started again and again.
#
#   tools/gpu_checks.sh [OUTPUT_FOLDER] [tests|default|large|masks|paper ...]
set -euo pipefail
cd "$(dirname "$0")/.."
out=${1:-output/gpu}
shift || true
python=${PYTHON:-python}

train() {  # NAME CONFIG [KEY VALUE ...]
  local began=$SECONDS
  "$python" tools/train_net.py --config-file "$2" MODEL.DEVICE cuda OUTPUT_DIR "$out/$1" "${@:3}"
  echo "$1: $((SECONDS - began)) seconds" | tee -a "$out/times.txt"
}

for check in ${*:-tests default large masks paper}; do
  case $check in
    tests)
      "$python" -m pytest -q
      "$python" -m tests.engine.on_device cuda "$out/recipes"
      ;;
    default)  # From an empty cache. It should take under 5 minutes, and match the CPU's mAP to 0.5.
      SPDL_CACHE="$out/cold_cache" train sp_voc07 sp_voc07 SPDL.SCORE_EVERY_STAGE False
      ;;
    large) train sp_voc07_large sp_voc07_large ;;
    masks) train sp_voc07_masks sp_voc07_masks ;;
    paper)  # The paper's central claim: Algorithm 1 beats MIL, from the same W0.
      train resnet18_sp paper/voc07_resnet18
      train resnet18_mil paper/voc07_resnet18 SPDL.PROTOCOL mil SPDL.INIT.FROM_RUN "$out/resnet18_sp"
      ;;
    *) echo "There is no check '$check'." >&2; exit 2 ;;
  esac
done
