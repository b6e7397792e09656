"""The folder of one model, with a typed accessor for each file. docs/runs.md describes them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from detectron2.config import CfgNode
from filelock import FileLock, Timeout
from torch import Tensor

from .. import __version__
from ..config_files import config_from_stored, flatten, read_config_values
from ..errors import SpdlError
from ..modeling.weights import load_tensors
from ..structures.boxes import ScoredBoxes
from ..structures.packing import pack, unpack
from ..structures.records import ImageRecord
from ..utils.files import file_digest, read_json, value_digest, write_text
from ..utils.spool import Spool
from .files import StoredFiles
from .images import HeldOut, Peaks, from_entry, to_entry
from .migrations import FORMAT

RUN, CONFIG, SETTINGS = "run.json", "config.yaml", "resolved_settings.json"
CHECKPOINT, INIT_MODEL, FINAL_MODEL = "checkpoint.pth", "model_W0.pth", "model_final.pth"
FIRST_BOXES, CLASSIFIER = "first_boxes.pth", "classifier.pth"
RESULTS, CLASSES, IMAGES = "results.json", "classes.json", "pictures.json"
LABELS, SAMPLES, METRICS, REPORT = "labels.json", "samples.json", "metrics.json", "report.html"
TRAINED_ON, TOP_BOXES, EVALUATIONS = "pseudo_boxes", "top_boxes", "evaluations"
HELD_OUT, STATED_TAGS, RETRAINED = "validation.json", "stated_tags.json", "retrained"
_OUTPUTS = (
    *(FINAL_MODEL, INIT_MODEL, CHECKPOINT, FIRST_BOXES, SETTINGS, RESULTS, METRICS),
    *(LABELS, SAMPLES, CLASSES, IMAGES, REPORT, HELD_OUT, STATED_TAGS),
)

Weights = dict[str, Tensor]


@dataclass(frozen=True)
class Seeds:
    """
    Attributes:
        boxes: each training image's seed boxes.
        images_digest, backbone_digest: what they were made from; "" for a backbone that trains.
        patches: the resolution that the run chose.
    """

    boxes: Sequence[ScoredBoxes]
    images_digest: str = ""
    backbone_digest: str = ""
    patches: int = 0


class ModelFolder(StoredFiles):
    """What one training left: exactly this folder, whichever model of the run is current.

    To get the model that a user means by `RUN`, call `open_model`. Lists of boxes are in the order
    of `records()`. No method that reads also writes.
    """

    # Its place in the run.

    @property
    def number(self) -> int:
        """0 for a run's first model, and N for `RUN/retrained/N`."""
        place = self.path.resolve()
        is_numbered = place.parent.name == RETRAINED and place.name.isdecimal()
        return int(place.name) if is_numbered and (place.parents[1] / RUN).is_file() else 0

    @property
    def first(self) -> "ModelFolder":
        """Model 0 of the same run, whose folder is the run's."""
        if not self.number:
            return self
        as_given = self.path.parent.name == RETRAINED and not self.path.is_symlink()
        return ModelFolder((self.path if as_given else self.path.resolve()).parents[1])

    @property
    def title(self) -> str:
        return f"model {self.number} of {self.first.path}"

    # How far it is.

    def is_begun(self) -> bool:
        return self.has(RUN)

    def has_progress(self) -> bool:
        """Whether it holds a finished model, or a training that can be resumed."""
        return self.has(CHECKPOINT) or self.has(FINAL_MODEL)

    def is_trained(self) -> bool:
        return self.has(FINAL_MODEL)

    def require_finished(self) -> None:
        if self.is_trained() and self.has(CLASSES):
            return
        if not self.is_begun():
            raise SpdlError(f"{self.path} is not a run folder. Give the --out of `spdl train`.")
        if not self.is_trained():
            remedy = "`spdl retrain` continues it" if self.number else "Run its command again"
            raise SpdlError(
                f"The run in {self.path} is not finished: it has no {FINAL_MODEL}. {remedy}."
            )

    def lock(self) -> FileLock:
        """The system drops the lock when the process ends, however it ends."""
        if self.path.is_file():
            raise SpdlError(f"{self.path} is a file. A run needs a folder; choose another --out.")
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock", timeout=0)
        try:
            lock.acquire()
        except Timeout as error:
            raise SpdlError(
                f"Another process is already training in {self.path}. Wait for it, or choose "
                "another folder."
            ) from error
        return lock

    def begin(self, cfg: CfgNode, inputs: Mapping[str, str]) -> None:
        """Make it the folder of a new training. What an attempt without progress left goes."""
        if not self.is_begun() and (foreign := list(filter(self.has, _OUTPUTS))):
            raise SpdlError(
                f"{self.path} is not a run folder, and its {foreign[0]} would be overwritten. "
                "Choose another folder."
            )
        self.remove_partial_files()
        self.remove(*_OUTPUTS)
        write_text(self.path / CONFIG, cfg.dump())
        self.write(RUN, {"release": __version__, "inputs": dict(inputs)}, indent=1)

    def remove_partial_files(self) -> None:
        """Those that a killed process was writing."""
        for place in (".", TRAINED_ON, TOP_BOXES):
            for partial in (self.path / place).glob(".*.partial"):
                partial.unlink()

    def release(self) -> str:
        """The version of spdl_d2 that began it."""
        with self.parsing(RUN):
            return str(self.read(RUN)["release"])

    def stored_format(self) -> int:
        """The format that it was begun in, which is that of its config."""
        # A user's own trainer leaves no run.json, and a stripped folder has none.
        return next(
            (self.read(name)["format"] for name in (RUN, CLASSES) if self.has(name)), FORMAT
        )

    def inputs(self) -> dict[str, str]:
        """Digests of what the model depends on beside its settings, by what each stands for."""
        with self.parsing(RUN):
            return dict(self.read(RUN)["inputs"])

    def was_given(self, inputs: Mapping[str, str]) -> bool:
        """Whether these are among its `inputs()`. "" stands for an input that is not there."""
        stored = self.inputs()
        return all(stored.get(what, "") == digest for what, digest in inputs.items())

    # Settings.

    def _config_with(self, replaced: Mapping[str, Any]) -> CfgNode:
        path = self.path / CONFIG
        values = self._migrated(CONFIG, read_config_values(path), self.stored_format())
        with self.parsing(CONFIG):
            return config_from_stored(values | dict(replaced), path)

    def config(self) -> CfgNode:
        """Its complete config, with what it only found out as it went, such as its resolution."""
        return self._config_with(self.resolved_settings())

    def asked_config(self) -> CfgNode:
        """The config as it was when training began."""
        stored = self.read(SETTINGS) if self.has(SETTINGS) else {}
        with self.parsing(SETTINGS):
            return self._config_with(dict(stored.get("asked", {})))

    def resolved_settings(self) -> dict[str, Any]:
        with self.parsing(SETTINGS):
            return dict(self.read(SETTINGS)["settings"]) if self.has(SETTINGS) else {}

    def write_resolved_settings(self, settings: Mapping[str, Any]) -> None:
        """They go into config.yaml too, so that Detectron2's own tools can build the model."""
        if not self.is_begun():  # A user's own trainer wrote this config, if there is one.
            self.write(SETTINGS, {"settings": dict(settings)}, indent=1)
            return
        asked = dict(flatten(self.asked_config()))
        content = {"settings": dict(settings), "asked": {key: asked[key] for key in settings}}
        self.write(SETTINGS, content, indent=1)
        write_text(self.path / CONFIG, self.config().dump())

    def detector_config(self) -> CfgNode:
        """The config of the network that `weights()` fit.

        It names pretrained weights only if `weights()` lack the backbone, as they do once a
        retrained model has been taken out of its run.
        """
        cfg = self.config()
        if self.number or not (self.has(RUN) and self.read(RUN).get("shares_backbone")):
            cfg.SPDL.BACKBONE.WEIGHTS = ""
        if cfg.MODEL.META_ARCHITECTURE == "SpdlDisc":  # Only its prediction net is stored.
            cfg.MODEL.META_ARCHITECTURE = "SpdlFastRCNN"
        return cfg

    # Weights.

    def _state(self, name: str) -> Weights:
        with self.parsing(name):
            return dict(self.load(name)["model"])

    def weights(self) -> Weights:
        """The final detector's. A retrained model takes a frozen backbone from model 0."""
        if not self.is_begun():  # A user's own trainer stored them, in Detectron2's form.
            return self.weights_in(FINAL_MODEL)
        state = self._state(FINAL_MODEL)
        if self.number and not any(key.startswith("backbone.") for key in state):
            shared = self.first.weights().items()
            return {key: x for key, x in shared if key.startswith("backbone.")} | state
        return state

    def weights_in(self, name: str) -> Weights:
        """Those of any checkpoint that lies here, whether ours or Detectron2's."""
        if name == FINAL_MODEL and self.is_begun():
            return self.weights()
        content = load_tensors(self.path / name)
        if not isinstance(content, dict) or not isinstance(content.get("model"), dict):
            raise SpdlError(
                f"{self.path / name} is not a Detectron2 checkpoint: it has no 'model'."
            )
        return (self._versioned(name, content) if "format" in content else content)["model"]

    def digest(self) -> str:
        """Changes whenever the model's detections might."""
        files = [file_digest(self.path / name) for name in (FINAL_MODEL, CLASSES)]
        return value_digest([files, self.classes(), self.config().dump()])

    def final_weights_digest(self) -> str:
        return file_digest(self.path / FINAL_MODEL)

    def finish(self, weights: Weights, *, shares_backbone: bool = False) -> None:
        """Store the final weights, which marks the training as finished.

        Args:
            shares_backbone: whether `weights` leave the backbone to model 0.
        """
        if shares_backbone:  # Its config is in today's format by now: see the resolved settings.
            self.write(RUN, self.read(RUN) | {"shares_backbone": True}, indent=1)
        self.save(FINAL_MODEL, {"model": weights})
        self.remove(CHECKPOINT, CLASSIFIER)

    def init_weights(self) -> Weights:
        """W0, without a frozen backbone."""
        return self._state(INIT_MODEL)

    def init_weights_digest(self) -> str | None:
        return file_digest(self.path / INIT_MODEL) if self.has(INIT_MODEL) else None

    def save_init_weights(self, weights: Weights) -> None:
        self.save(INIT_MODEL, {"model": weights})

    # What an interrupted training continues from.

    def _load_or_advise(self, name: str, to_delete: str) -> dict[str, Any]:
        try:
            return self.load(name)
        except SpdlError as error:
            if self.is_trained():
                raise
            raise SpdlError(
                f"{error} Delete {self.path / to_delete} and run the command again to train "
                "anew; cached proposals and features are kept."
            ) from error

    def checkpoint(self) -> dict[str, Any] | None:
        """The states of the "model" and the "trainer"."""
        return self._load_or_advise(CHECKPOINT, CHECKPOINT) if self.has(CHECKPOINT) else None

    def save_checkpoint(self, model: Weights, trainer: dict[str, Any]) -> None:
        self.save(CHECKPOINT, {"model": model, "trainer": trainer})

    def classifier_checkpoint(self) -> dict[str, Any] | None:
        """That of the paper's classification net."""
        return self._load_or_advise(CLASSIFIER, CLASSIFIER) if self.has(CLASSIFIER) else None

    def save_classifier_checkpoint(self, state: dict[str, Any]) -> None:
        self.save(CLASSIFIER, state)

    def has_seeds(self) -> bool:
        return self.has(FIRST_BOXES)

    def seeds(self) -> Seeds:
        stored = self._load_or_advise(FIRST_BOXES, CHECKPOINT)
        with self.parsing(FIRST_BOXES):
            images, backbone = stored["made_from"]
            return Seeds(unpack(stored["boxes"]), images, backbone, stored["patches"])

    def save_seeds(self, seeds: Seeds) -> None:
        made_from = [seeds.images_digest, seeds.backbone_digest]
        content = {"boxes": pack(seeds.boxes), "made_from": made_from, "patches": seeds.patches}
        self.save(FIRST_BOXES, content)

    # Classes, images and labels.

    def classes(self) -> list[str]:
        with self.parsing(CLASSES):
            names = self.read(CLASSES)["names"]
            if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
                raise TypeError("'names' is not a list of names")
            return names

    def thresholds(self) -> list[float]:
        """Each class's default lowest score."""
        with self.parsing(CLASSES):
            stored = self.read(CLASSES)
            if len(stored["thresholds"]) != len(stored["names"]):
                raise ValueError("there is not one threshold for each class")
            return [float(value) for value in stored["thresholds"]]

    def write_classes(self, names: Sequence[str], thresholds: Sequence[float]) -> None:
        self.write(CLASSES, {"names": list(names), "thresholds": list(thresholds)}, indent=1)

    def has_records(self) -> bool:
        """False for a folder that was stripped to its weights, config and classes."""
        return self.has(IMAGES)

    def _image_entries(self) -> Sequence[dict[str, Any]]:
        """Each is spooled as it is parsed. `ijson` could not read paths that are not UTF-8."""
        entries: Spool[dict[str, Any]] = Spool()

        def spooled(found: dict[str, Any]) -> dict[str, Any] | None:
            if "file_name" not in found:
                return found
            entries.append(found)
            return None

        with self.parsing(IMAGES):
            content = self._versioned(IMAGES, read_json(self.path / IMAGES, spooled))
            if len(content["pictures"]) != len(entries):
                raise KeyError("file_name")
        return entries

    def stored_records(self, images: Path | None = None) -> Iterator[tuple[ImageRecord, bool]]:
        """`records()` one by one and without given boxes, and whether each had any given."""
        entries, class_count = self._image_entries(), len(self.classes())
        with self.parsing(IMAGES):
            if not entries:
                raise ValueError("it has no image")
            for entry in entries:
                record = from_entry(entry, images)
                if not all(0 <= tag < class_count for tag in record.tags):
                    raise ValueError("it has a tag that is not a class")
                yield record, bool(entry.get("verified"))

    def records(self, images: Path | None = None) -> list[ImageRecord]:
        """The training images, with their tags and the boxes that were given for them.

        Args:
            images: the folder that holds them now, if they have moved.
        """
        stored = list(self.stored_records(images))
        records = [record for record, _ in stored]
        boxed = [index for index, (_, is_boxed) in enumerate(stored) if is_boxed]
        labels = self.labels() if boxed else []
        for index in boxed:
            given = labels[index][labels[index].verified].plain("verified", "ignore")
            records[index] = replace(records[index], verified=given)
        if images and not any((images / record.name).is_file() for record in records):
            raise SpdlError(
                f"{images} holds none of the images of {self.path}, such as '{records[0].name}'."
            )
        return records

    def stated_tags(self) -> dict[str, list[int]]:
        """By name, the tags that its boxed images were given. In `records()`, the boxes count."""
        with self.parsing(STATED_TAGS):
            stored = self.read(STATED_TAGS)["tags"] if self.has(STATED_TAGS) else {}
            return {name: list(map(int, tags)) for name, tags in stored.items()}

    def write_stated_tags(self, tags: Mapping[str, list[int]]) -> None:
        if tags and tags != self.stated_tags():
            self.write(STATED_TAGS, {"tags": dict(tags)})

    def peaks(self) -> Sequence[Peaks]:
        with self.parsing(IMAGES):
            return Spool(
                Peaks(
                    {int(label): float(x) for label, x in entry["scores"].items()},
                    {int(label): list(x) for label, x in entry.get("top_boxes", {}).items()},
                )
                for entry in self._image_entries()
            )

    def write_records(self, records: Sequence[ImageRecord], peaks: Iterable[Peaks]) -> None:
        entries = (
            to_entry(record)
            | {"verified": record.verified is not None, "scores": x.scores, "top_boxes": x.boxes}
            for record, x in zip(records, peaks, strict=True)
        )
        self.write_lists(IMAGES, {"format": FORMAT}, {"pictures": entries})

    def _boxes_of_every_image(self, name: str) -> Sequence[ScoredBoxes]:
        found = self.read_boxes(name)
        seen = {label for boxes in found for label in boxes.classes.tolist()}
        count, labels = len(self._image_entries()), range(len(self.classes()))
        with self.parsing(name):
            if len(found) != count or not seen.issubset(labels):
                raise ValueError(f"its images or classes are not those of {IMAGES} and {CLASSES}")
        return found

    def labels(self) -> Sequence[ScoredBoxes]:
        """The model's boxes for each training image, or the given ones. See `corrected_labels`."""
        return self._boxes_of_every_image(LABELS)

    def write_labels(
        self, records: Sequence[ImageRecord], labels: Iterable[ScoredBoxes], classes: Sequence[str]
    ) -> None:
        self.write_boxes(LABELS, records, labels, classes)

    def samples(self) -> Sequence[ScoredBoxes] | None:
        """DISC's last samples."""
        return self._boxes_of_every_image(SAMPLES) if self.has(SAMPLES) else None

    def write_samples(
        self, records: Sequence[ImageRecord], found: Iterable[ScoredBoxes], classes: Sequence[str]
    ) -> None:
        self.write_boxes(SAMPLES, records, found, classes)

    # Stages, such as "W1".

    def results(self) -> dict[str, Any]:
        """The figures of each of its "stages", and of its preparation."""
        results = self.read(RESULTS)
        with self.parsing(RESULTS):
            if not results["stages"]:
                raise ValueError("it has no stage")
            for stage in results["stages"]:
                for key in ("name", "selected_images", "selected_classes", "seconds"):
                    if stage[key] is None:
                        raise KeyError(key)
        return results

    def write_results(self, results: dict[str, Any]) -> None:
        self.write(RESULTS, results, indent=1)

    def trained_on(self, stage: str) -> Sequence[ScoredBoxes] | None:
        """The boxes of each image that was selected to train the stage."""
        name = f"{TRAINED_ON}/{stage}.json"
        return self.read_boxes(name) if self.has(name) else None

    def write_trained_on(
        self,
        stage: str,
        records: Sequence[ImageRecord],
        found: Iterable[ScoredBoxes],
        classes: Sequence[str],
    ) -> None:
        self.write_boxes(f"{TRAINED_ON}/{stage}.json", records, found, classes)

    def top_boxes(self, stage: str) -> Sequence[ScoredBoxes] | None:
        """Each image's top box for every tag; None if the stage was not scored."""
        name = f"{TOP_BOXES}/{stage}.json"
        return self._boxes_of_every_image(name) if self.has(name) else None

    def write_top_boxes(
        self,
        stage: str,
        records: Sequence[ImageRecord],
        found: Iterable[ScoredBoxes],
        classes: Sequence[str],
    ) -> None:
        self.write_boxes(f"{TOP_BOXES}/{stage}.json", records, found, classes)

    # Scores against true boxes, and what is written for people.

    def held_out(self) -> HeldOut | None:
        """The images of `--val` with their true boxes, on which later models are scored too."""
        with self.parsing(HELD_OUT):
            return (
                HeldOut.from_entries(self.read(HELD_OUT)["images"]) if self.has(HELD_OUT) else None
            )

    def write_held_out(self, held_out: HeldOut) -> None:
        self.write(HELD_OUT, {"images": held_out.to_entries()})

    def evaluations(self) -> list[dict[str, Any]]:
        """Those on unseen images first, and of those the newest."""
        ranked = []
        for path in (self.path / EVALUATIONS).glob("[!.]*.json"):
            with self.parsing(name := f"{EVALUATIONS}/{path.name}"):
                stored = self.read(name)
                is_unseen = not stored["summary"]["training_images"]
                ranked.append(((is_unseen, str(stored["time"])), stored))
        return [stored for _, stored in sorted(ranked, key=lambda x: x[0], reverse=True)]

    def write_evaluation(self, name: str, content: dict[str, Any]) -> None:
        self.write(f"{EVALUATIONS}/{name}.json", content)

    @property
    def metrics_file(self) -> Path:
        return self.path / METRICS

    @property
    def report_file(self) -> Path:
        return self.path / REPORT
