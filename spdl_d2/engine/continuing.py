"""Starting from a finished run, whose images, tags and classes may since have changed."""

from collections.abc import Sequence

from detectron2.config import CfgNode
from torch import Tensor

from ..errors import SpdlError
from ..modeling.meta_arch import SpdlDetector
from ..modeling.weights import read_model_state
from ..runs.folder import FINAL_MODEL, FIRST_BOXES, RunFolder
from ..structures.boxes import ScoredBoxes
from ..structures.packing import unpack
from ..structures.records import ImageRecord


def match_images(earlier: Sequence[ImageRecord], records: Sequence[ImageRecord]) -> dict[int, int]:
    """For each of `records` that an earlier run had too, its index there.

    Images are matched by content, so they may be renamed. Runs that store no digests are matched
    by name and size.
    """
    by_name = {(x.name, x.digest, x.width, x.height): index for index, x in enumerate(earlier)}
    by_digest = {x.digest: index for index, x in enumerate(earlier) if x.digest}
    matches = {}
    for index, x in enumerate(records):
        same_name = by_name.get((x.name, x.digest, x.width, x.height))
        without_digest = by_name.get((x.name, "", x.width, x.height))
        found = [i for i in (same_name, by_digest.get(x.digest), without_digest) if i is not None]
        if found:
            matches[index] = found[0]
    return matches


def inherited_seeds(origin: RunFolder, records: Sequence[ImageRecord]) -> dict[int, ScoredBoxes]:
    """Seed boxes by index into `records`, for the images that `origin` labelled by itself.

    Its labels become the seeds, and its own seeds stay as candidates. An image whose tags have
    changed gets none, unless it is verified now: then they show what `origin` got wrong.
    """
    earlier, labels = origin.records(), origin.read_boxes("labels.json")
    earlier_seeds = unpack(origin.load(FIRST_BOXES)["boxes"])
    seeds = {}
    for index, place in match_images(earlier, records).items():
        same_tags = list(earlier[place].tags) == list(records[index].tags)
        if earlier[place].verified is None and (same_tags or records[index].verified is not None):
            old = earlier_seeds[place]
            candidates = old.with_fields(candidate=old.candidate | ~old.ignore)
            seeds[index] = ScoredBoxes.join([labels[place].plain(), candidates])
    return seeds


def _with_new_classes(stored: Tensor, fresh: Tensor, known: int, added: int) -> Tensor:
    """A layer's `stored` weights, with `fresh` rows for classes added after the `known` ones."""
    extra_rows = len(fresh) - len(stored) if fresh.ndim and stored.ndim else 0
    if not added or extra_rows <= 0 or extra_rows % added or fresh.shape[1:] != stored.shape[1:]:
        return stored
    class_rows = known * extra_rows // added
    merged = fresh.cpu().clone()
    merged[:class_rows] = stored[:class_rows]
    merged[class_rows + extra_rows :] = stored[class_rows:]  # The background, where there is one.
    return merged


def warm_start(cfg: CfgNode, model: SpdlDetector, classes: Sequence[str]) -> None:
    """Load the final weights of SPDL.CONTINUE.RUN, or say why that run cannot be continued."""
    origin = RunFolder(cfg.SPDL.CONTINUE.RUN)
    origin.require_finished()
    known = origin.read("classes.json")["names"]
    if list(classes[: len(known)]) != known:
        raise SpdlError(
            f"Cannot continue {origin.path}: its classes are {known}, and the new ones must begin "
            f"with those, not with {list(classes[: len(known)])}."
        )
    their_backbone = origin.load(FIRST_BOXES)["made_from"][1]
    renamed = cfg.SPDL.BACKBONE.WEIGHTS != origin.config().SPDL.BACKBONE.WEIGHTS
    if renamed and their_backbone != model.pretrained_digest:
        raise SpdlError(
            f"Cannot continue {origin.path}: it was trained on another backbone. Leave "
            "SPDL.BACKBONE.WEIGHTS as it has it, or train anew."
        )
    origin.records(), origin.read_boxes("labels.json")  # Damage in them is reported now.
    fresh, added = model.state_dict(), len(classes) - len(known)
    state = {
        key: _with_new_classes(stored, fresh.get(key, stored), len(known), added)
        for key, stored in read_model_state(origin.path / FINAL_MODEL).items()
    }
    try:
        model.restore(state, origin.path, whole=True)
    except SpdlError as error:
        raise SpdlError(
            f"Cannot continue {origin.path}: its network is not the configured one. Leave out "
            "--config and the network's settings to keep its own, or train anew."
        ) from error
