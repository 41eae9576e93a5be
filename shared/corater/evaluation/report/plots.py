"""SVG plots of agreement, all readable without colour vision."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from corater.agreement.acceptance import MAX_GROUP_SMD
from corater.agreement.groups import GroupAgreement
from corater.agreement.metrics import ConfusionCell
from corater.schema.record import Floats
from corater.schema.scale import Scale

_MACHINE_COLOR, _HUMAN_COLOR = "#1f5a96", "#e8c98a"
_MAX_LABELLED_POINTS = 13
"""On a scale with more points, the counts do not fit in their cells."""

_DARK_CELL_FRACTION = 0.6
"""A cell above this fraction of the largest count is dark enough to need white text."""

_MAX_LABEL_CHARACTERS, _LABEL_LINE_WIDTH = 64, 32


def plot_confusion_matrix(cells: Sequence[ConfusionCell], scale: Scale) -> bytes:
    """Return an SVG heat map of the confusion `cells`, whose scores are on `scale`."""
    counts, svg = _to_matrix(cells, scale), io.BytesIO()
    limits = scale.min - scale.step / 2, scale.max + scale.step / 2
    with _open_axes(svg, 4.4, 4) as axes:
        extent = (*limits, *limits)
        axes.imshow(counts, "Blues", origin="lower", extent=extent, interpolation="none")
        axes.set(xlabel="Machine score", ylabel="Human score", title="Confusion matrix")
        if scale.size > _MAX_LABELLED_POINTS:
            axes.plot(limits, limits, ":", color="black", linewidth=0.8)
        else:
            axes.set(xticks=scale.points, yticks=scale.points)
            for cell in cells:
                axes.text(
                    cell.machine,
                    cell.human,
                    str(cell.n),
                    color="white" if cell.n > _DARK_CELL_FRACTION * counts.max() else "black",
                    weight="bold" if cell.human == cell.machine else "normal",
                    ha="center",
                    va="center",
                    size=8,
                )
    return svg.getvalue()


def plot_distributions(cells: Sequence[ConfusionCell], scale: Scale) -> bytes:
    """Return an SVG bar chart of the human and machine scores in `cells`, at each `scale` point."""
    counts, svg, width = _to_matrix(cells, scale), io.BytesIO(), 0.42 * scale.step
    human_counts, machine_counts = counts.sum(axis=1), counts.sum(axis=0)
    points = scale.points
    with _open_axes(svg, 4.8, 4) as axes:
        axes.bar(points - width / 2, human_counts, width, label="Human", color=_HUMAN_COLOR)
        axes.bar(points + width / 2, machine_counts, width, label="Machine", color=_MACHINE_COLOR)
        axes.set(xlabel="Score", ylabel="Essays", title="Score distributions")
        if scale.size <= _MAX_LABELLED_POINTS:
            axes.set_xticks(points)
        axes.legend(frameon=False)
    return svg.getvalue()


def plot_group_smds(column: str, groups: Sequence[GroupAgreement]) -> bytes:
    """Return an SVG of the SMD and interval of the `groups` in `column`, over the accepted band."""
    svg = io.BytesIO()
    with _open_axes(svg, 6.4, 1.3 + 0.36 * len(groups)) as axes:
        axes.axvspan(-MAX_GROUP_SMD, MAX_GROUP_SMD, color="0.9")
        axes.axvline(0, color="0.4", linewidth=0.8)
        for row, group in enumerate(groups):
            if group.agreement is None:
                axes.text(0, row, "suppressed", ha="center", va="center", backgroundcolor="0.9")
            elif (smd := group.agreement.smd).value is not None:
                interval = np.array([smd.low, smd.high], dtype=float)
                axes.plot(interval, [row, row], color=_MACHINE_COLOR)
                axes.plot(smd.value, row, "o", color=_MACHINE_COLOR)
        labels = [f"{_format_label(group.name)} ({group.n:,})" for group in groups]
        x_limit = max(0.3, *map(abs, axes.get_xlim()))
        axes.set_yticks(range(len(groups)), labels)
        axes.set(
            xlim=(-x_limit, x_limit),
            ylim=(len(groups) - 0.5, -0.5),
            title=f"SMD by {_format_label(column)}",
        )
        axes.set_xlabel(f"Machine less human, in SDs (shaded: within {MAX_GROUP_SMD:.2f})")
    return svg.getvalue()


def _format_label(name: str) -> str:
    """Truncate and wrap a name, and remove the control characters that XML forbids."""
    return textwrap.fill(
        "".join(filter(str.isprintable, name[:_MAX_LABEL_CHARACTERS])), _LABEL_LINE_WIDTH
    )


def _to_matrix(cells: Sequence[ConfusionCell], scale: Scale) -> Floats:
    """Return the counts, with a row per human score and a column per machine score."""
    counts = np.zeros((scale.size, scale.size))
    for cell in cells:
        counts[scale.to_index(cell.human), scale.to_index(cell.machine)] += cell.n
    return counts


@contextmanager
def _open_axes(svg: io.BytesIO, width_inches: float, height_inches: float) -> Iterator[Axes]:
    """Yield the axes of a new figure, and save the figure to `svg` on exit."""
    # Text is not converted to paths, so that the browser can draw a group's name in any script.
    # Math parsing is off, so that a "$" in a name starts no formula.
    with (
        rc_context(
            {
                "svg.fonttype": "none",
                "svg.hashsalt": "corater",
                "text.parse_math": False,
                "font.size": 9,
                "axes.spines.top": False,
                "axes.spines.right": False,
            }
        ),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure((width_inches, height_inches), layout="constrained")
        yield figure.subplots()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
