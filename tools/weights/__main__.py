"""Rebuild the weights that come with the package.

The object prior and the edge refiner need photos with tags, and see no box that a person drew. A
run without them labels the photos; its objects and drawn ones are pasted into scenes; and both
networks learn from those. The same command again continues after an interruption.

The chooser's table is then fitted to the true boxes of some sets, with the package's prior.
"""

import argparse
from pathlib import Path

import torch
from detectron2.modeling import build_model
from safetensors.torch import save_file
from torch import nn

import spdl_d2
from spdl_d2.config_files import load_config
from spdl_d2.data.features import FeatureStore
from spdl_d2.modeling.pretrained import CHOOSER_FILE, FOLDER, PRIOR_FILE, REFINER_FILE
from spdl_d2.runs.run import open_model
from spdl_d2.utils.cache import Cache
from spdl_d2.utils.command import as_command

from .chooser import find_sets, fit_chooser
from .prior_examples import photo_examples, scene_examples
from .prior_training import train_prior, train_refiner

_WITHOUT_THEM = ["SPDL.OBJECTS.PRIOR", "False", "SPDL.EDGES.PASSES", "0", "MODEL.DEVICE", "cpu"]


def save(network: nn.Module, path: Path, backbone_digest: str) -> None:
    weights = {
        name: (x.half() if x.is_floating_point() else x).contiguous()
        for name, x in network.state_dict().items()
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    save_file(weights, path, {"backbone": backbone_digest})


def build_networks(args: argparse.Namespace) -> None:
    settings = [*_WITHOUT_THEM, *args.settings]
    spdl_d2.train(args.photos, args.work / "run", tags=args.tags, settings=settings)
    run, model = open_model(args.work / "run"), build_model(load_config("default", settings)).eval()
    photos, store = (
        list(zip(run.records(), run.labels(), strict=True)),
        FeatureStore(model, Cache()),
    )
    scenes = scene_examples(photos, model, store, args.scenes, args.work)
    torch.manual_seed(0)
    prior = train_prior(scenes, photo_examples(photos, store), args.prior_steps)
    save(prior, args.out / PRIOR_FILE, model.pretrained_digest)
    torch.manual_seed(0)
    save(train_refiner(scenes, args.edge_steps), args.out / REFINER_FILE, model.pretrained_digest)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("photos", type=Path, nargs="?", help="for the two networks")
    add("--tags", type=Path, help="the photos' tags")
    add("--sets", type=Path, help="for the chooser: the folder that tools.accuracy.sets wrote")
    add("--work", type=Path, default=Path("output/weights"), help="for the run and the scenes")
    add("--out", type=Path, default=FOLDER, help="by default, they replace the package's own")
    add("--scenes", type=int, default=2000)
    add("--prior-steps", type=int, default=1600)
    add("--edge-steps", type=int, default=1300)
    add("--settings", nargs="+", default=[], metavar="KEY VALUE")
    args = parser.parse_args()
    if not (args.photos or args.sets):
        parser.error("give photos, --sets or both")
    if args.photos and not args.tags:
        parser.error("the photos need --tags")
    with as_command():
        sets = find_sets(args.sets) if args.sets else []
        if args.photos:
            build_networks(args)
        if sets:
            fit_chooser(sets, args.settings, args.out / CHOOSER_FILE)


if __name__ == "__main__":
    main()
