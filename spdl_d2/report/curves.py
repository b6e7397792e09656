"""Line charts over the stages of a run."""

import io
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

Series = Mapping[str, Sequence[float | None]]


def chart_svg(stages: Sequence[str], series: Series) -> str | None:
    """An <svg> element, or None if no series has a value. Labels are ours, never the user's."""
    series = {name: values for name, values in series.items() if any(x is not None for x in values)}
    if not series:
        return None
    figure = Figure((3.8, 2.6), layout="constrained")
    axes = figure.subplots()
    for name, values in series.items():
        axes.plot(stages, [float("nan") if x is None else x for x in values], "o-", label=name)
    axes.legend(frameon=False, fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", alpha=0.3)
    text = io.StringIO()
    figure.savefig(
        text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
    )
    return text.getvalue()[text.getvalue().index("<svg") :]
