"""A picture of a plan. Matplotlib is imported only to draw."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.sparse import csr_array

from codedcast.fields.base import Array
from codedcast.planning.factors import UNCODED, with_values
from codedcast.planning.plan import Plan

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Labels of non-zeros: 0 is none, then the two uncoded kinds, then the colours of coded pieces.
_SUM, _RAW, _CODED = 1, 2, 3
_COLOURS = (
    *("white", "#b4b4b4", "#404040"),
    *("#1f77b4", "#ff7f0e", "#2ca02c", "#d62728", "#9467bd", "#8c564b", "#e377c2", "#bcbd22"),
    "#17becf",
)
_PIXELS = 240
_MOST_NAMES = 30

Names = Sequence[object] | None


def plot_plan(plan: Plan, users: Names = None, files: Names = None) -> "Figure":
    """Draw D = C·A, with each coded piece in one colour in all three."""
    from matplotlib.figure import Figure
    from matplotlib.patches import Patch

    piece = np.unique(plan.piece_of, return_inverse=True)[1]
    plain = np.where(np.diff(plan.listeners.indptr) == 1, _SUM, _RAW)
    label = np.where(plan.piece_of == UNCODED, plain, _CODED + piece % (len(_COLOURS) - _CODED))
    heard, mixed = _labelled(plan.listeners, label), _labelled(plan.encoding, label)
    # A weight takes the mean label of the paths that carry it, and those are of one piece.
    hears, mixes = (_labelled(lines, np.ones(plan.rate)) for lines in (heard, mixed))
    wanted = plan.problem.matrix != 0
    demands = (heard.T @ mixes).multiply(wanted).multiply((hears.T @ mixes).power(-1))

    figure = Figure(figsize=(14, 5.2), dpi=110, layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    _draw(left, demands, "D: demands", "user", "subfunction")
    _draw(middle, heard.T, "C: decoding", "user", "transmission")
    _draw(right, mixed, "A: encoding", "transmission", "subfunction")
    for names, turn, axes in (
        (users, 0, (left.yaxis, middle.yaxis)),
        (files, 90, (left.xaxis, right.xaxis)),
    ):
        if names and len(names) <= _MOST_NAMES:
            for axis in axes:
                texts = [f"{name!s:.24}" for name in names]
                axis.set_ticks(range(len(names)), texts, rotation=turn, parse_math=False)
    figure.suptitle(
        f"{plan.scheme}: {plan.rate:,} transmissions from {plan.server_count:,} servers "
        f"(capacity {plan.capacity:,}, fanout {plan.fanout:,})"
    )
    kinds = {
        _SUM: "sum for one user",
        _RAW: "raw multicast",
        _CODED: "tiles and strips, a colour each",
    }
    handles = [Patch(color=_COLOURS[kind], label=text) for kind, text in kinds.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=3, frameon=False)
    return figure


def _labelled(lines: csr_array, label: Array) -> csr_array:
    return with_values(lines, np.repeat(label.astype(float), np.diff(lines.indptr)))


def _draw(axes: "Axes", labels: csr_array, title: str, down: str, across: str) -> None:
    """Shrink a large matrix so that every non-zero still marks a pixel, coded pieces on top."""
    from matplotlib.colors import ListedColormap
    from matplotlib.ticker import MaxNLocator

    rows, columns = (max(size, 1) for size in labels.shape)
    height, width = min(rows, _PIXELS), min(columns, _PIXELS)
    cells, image = labels.tocoo(), np.zeros((height, width))
    row, column = (np.asarray(index, np.int64) for index in cells.coords)
    np.maximum.at(image, (row * height // rows, column * width // columns), cells.data.round())
    axes.imshow(
        image,
        cmap=ListedColormap(_COLOURS),
        vmin=-0.5,
        vmax=len(_COLOURS) - 0.5,
        extent=(-0.5, columns - 0.5, rows - 0.5, -0.5),
        aspect="auto",
        interpolation="nearest",
    )
    axes.set(title=title, xlabel=across, ylabel=down)
    for axis in axes.xaxis, axes.yaxis:
        axis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
