"""Line charts over the stages of a run, or over the score threshold."""

import io
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

Series = Mapping[str, Sequence[float | None]]


def chart_svg(ticks: Sequence[str], series: Series) -> str | None:
    """An <svg> element, or None if no series has two values. Labels are ours, never the user's."""
    points = {
        name: [(place, value) for place, value in enumerate(values) if value is not None]
        for name, values in series.items()
    }
    if all(len(line) < 2 for line in points.values()):
        return None
    figure = Figure((3.8, 2.6), layout="constrained")
    axes = figure.subplots()
    for name, line in points.items():
        if line:
            axes.plot(*zip(*line, strict=True), "o-", markersize=4, label=name)
    axes.set_xticks(range(len(ticks)), ticks)
    axes.legend(frameon=False, fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    text = io.StringIO()
    figure.savefig(
        text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
    )
    return text.getvalue()[text.getvalue().index("<svg") :]
