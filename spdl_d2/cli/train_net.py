"""The command line of tools/train_net.py: Detectron2's usual flags."""

import json
import logging
from argparse import Namespace
from collections.abc import Sequence
from functools import partial

from detectron2.config import CfgNode
from detectron2.engine import default_argument_parser
from detectron2.engine.hooks import CallbackHook
from detectron2.utils import comm

from ..config_files import chosen_keys, load_config
from ..datasets.registered import register_coco_file
from ..engine.launch import launch
from ..engine.trainer import SelfPacedTrainer, evaluate_only
from ..utils.command import as_command

logger = logging.getLogger(__name__)
_DEPARTURE = (
    "The protocol 'per_class' departs from the paper's Algorithm 1. It keeps every class, paces "
    "within each, and chooses among the seed boxes, because from strong seed boxes Algorithm 1 "
    "lowers accuracy. To run the paper's own, use configs/ablations/sp.yaml."
)


def _run(cfg: CfgNode, args: Namespace) -> None:
    for name, file, images in args.coco:  # Here, since each process has a catalogue of its own.
        register_coco_file(name, file, images)
    chosen = chosen_keys(args.config_file, args.opts)
    if not args.eval_only:
        trainer = SelfPacedTrainer(cfg, chosen=chosen)
        if cfg.SPDL.PROTOCOL == "per_class" and cfg.MODEL.META_ARCHITECTURE != "SpdlDisc":
            trainer.register_hooks([CallbackHook(before_train=lambda _: logger.info(_DEPARTURE))])
        trainer.train()
        return
    results = evaluate_only(cfg, chosen)
    if comm.is_main_process():
        print(json.dumps(results, indent=1))


def main(argv: Sequence[str] | None = None) -> None:
    parser = default_argument_parser("An interrupted run continues with or without --resume.")
    parser.add_argument(
        "--coco",
        nargs=3,
        action="append",
        default=[],
        metavar=("NAME", "FILE", "IMAGES"),
        help="register a COCO file and its folder of images under this name; may be repeated",
    )
    args = parser.parse_args(argv)
    if not args.config_file:
        parser.error("--config-file is required, for example configs/sp_voc07.yaml")
    with as_command():
        cfg = load_config(args.config_file, args.opts)
        launch(
            partial(_run, cfg, args),
            cuda=cfg.MODEL.DEVICE.startswith("cuda"),
            processes=args.num_gpus,
            machines=args.num_machines,
            machine_rank=args.machine_rank,
            url=args.dist_url,
        )
