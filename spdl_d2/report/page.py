"""The report as one page. It needs no true boxes, and only the run folder must still exist."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from ..evaluation.corrected import score_on_corrections
from ..evaluation.signs import read_signs
from ..readers.names import quoted
from ..review.learning import unlearnt
from ..runs.corrections import given_names
from ..runs.evidence import read_evidence
from ..runs.extents import extents_by_class
from ..runs.folder import ModelFolder
from ..runs.images import changed_names
from ..runs.run import Run
from ..structures.evidence import TagEvidence, class_mask
from ..structures.records import ImageRecord
from .answers import answers_section
from .curves import chart_svg
from .galleries import EvaluationGalleries, TrainingGalleries
from .stages import Stages
from .thumbnails import Figure
from .verdicts import Advice, Verdict, find_advice, judge_classes

# These keep the page to some megabytes, and the matrix to a screen's width.
_MAX_EXAMPLES = 120
_EXAMPLES_PER_CLASS = 3
_MATRIX_CLASSES = 20
_CONFUSIONS = 10
_CHANGED_NAMES = 20


def _advice_on_corrections(run: ModelFolder) -> Iterator[Advice]:
    current = Run(run.path).current()
    if current.number != run.number:
        yield Advice(
            "This is not the current model",
            f"This report is about model {run.number}, and the commands use model "
            f"{current.number}. `spdl models RUN --use {run.number}` makes this one current.",
        )
    elif changes := unlearnt(run):
        yield Advice(
            "Corrections that this model has not learnt from",
            f"Since it was trained, you have changed {changes}. Run `spdl retrain RUN`.",
        )


def _advice_on_changed_files(records: Sequence[ImageRecord]) -> Iterator[Advice]:
    if changed := changed_names(records):
        yield Advice(
            "Images that have changed since training",
            f"The run's boxes do not fit {len(changed)} of the files any more, so they are not "
            f"shown: {quoted(changed, _CHANGED_NAMES)}.",
        )


def _examples(
    verdicts: Sequence[Verdict], measured: EvaluationGalleries | None, training: TrainingGalleries
) -> dict[int, list[Figure]]:
    """Each class's figures. Of very many classes, only the worst get any."""
    count = _EXAMPLES_PER_CLASS if _EXAMPLES_PER_CLASS * len(verdicts) <= _MAX_EXAMPLES else 1
    examples = {}
    for verdict in verdicts[:_MAX_EXAMPLES]:
        scored = measured.typical(verdict.label) if measured else []
        middle = max(len(scored) - count, 0) // 2
        examples[verdict.label] = scored[middle:][:count] or training.typical(verdict.label, count)
    return examples


def _commonest_confusions(
    summary: Mapping[str, Any], classes: Sequence[str]
) -> list[tuple[int, str, str]]:
    """(count, true class, detected class), for a matrix that is too large to show."""
    matrix = np.array(summary["confusion_matrix"])[:-1, :-1]
    np.fill_diagonal(matrix, 0)
    pairs = [(int(matrix[x, y]), classes[x], classes[y]) for x, y in np.argwhere(matrix)]
    return sorted(pairs, reverse=True)[:_CONFUSIONS]


def _f1_chart(curve: Sequence[Mapping[str, Any]]) -> str | None:
    ticks = [f"{x['threshold']:g}" if index % 2 else "" for index, x in enumerate(curve)]
    return chart_svg(ticks, {key: [x[key] for x in curve] for key in ("F1", "precision", "recall")})


def _overruled_tags(evidence: TagEvidence | None, records: Sequence[ImageRecord]) -> dict[str, int]:
    if not evidence:
        return {"left_out_tags": 0, "added_tags": 0}
    tagged = class_mask([record.tags for record in records], evidence.present.shape[1])
    return {
        "left_out_tags": evidence.left_out(records),
        "added_tags": int((evidence.present & ~tagged).sum()),
    }


def render_report(run: ModelFolder, images: Path | None = None) -> str:
    """The page of a finished run. `images` holds its training images now, if they have moved."""
    records, signs = run.records(images), read_signs(run)
    classes, thresholds, given = run.classes(), run.thresholds(), given_names(run)
    stages, training = Stages(run, records), TrainingGalleries(run, records, signs)

    # A run on a registered data set has no evaluation file, but its last stage was scored.
    evaluations = run.evaluations()
    scores = evaluations[0]["summary"] if evaluations else stages.rows[-1]
    moved = {x.record.file_name: y.file_name for x, y in zip(signs, records, strict=True)}
    measured = EvaluationGalleries(evaluations[0], classes, moved) if evaluations else None
    aps, details = scores.get("AP") or {}, scores["classes"] if evaluations else {}
    verdicts = judge_classes(classes, signs, aps, details, score_on_corrections(run))
    extents = list((extents_by_class(run) or extents_by_class(run.first)).values())
    large_matrix = bool(evaluations) and len(classes) > _MATRIX_CLASSES

    loader = PackageLoader("spdl_d2.report", ".")
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    name = run.first.path.resolve().name
    return templates.get_template("report.html").render(
        title=f"{name}, model {run.number}" if len(Run(run.path).models()) > 1 else name,
        synthetic=any("synthetic" in name for name in run.config().DATASETS.TRAIN),
        image_count=len(records),
        model_labelled_count=sum(bool(x.model_labelled) for x in records),
        given_count=len(given),
        classes=classes,
        thresholds=thresholds,
        scores=scores,
        evaluations=evaluations,
        verdicts=verdicts,
        advice=[
            *find_advice(verdicts, signs),
            *_advice_on_corrections(run),
            *_advice_on_changed_files(records),
        ],
        examples=_examples(verdicts, measured, training),
        confusions=_commonest_confusions(scores, classes) if large_matrix else None,
        answers=answers_section(run),
        measured=measured,
        training=training,
        stages=stages,
        f1_chart=_f1_chart(scores.get("F1_curve", ())),
        extents=sorted(extents, key=lambda extent: not extent.in_doubt),
        **_overruled_tags(read_evidence(run), records),
    )
