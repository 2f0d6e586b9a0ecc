"""Draw saved figures: `python -m benchmarks.chart FIGURES.json CHART.png`.

The README's chart shows the unequal workers, from the parts `rivals` and `fleet`.
"""

import argparse
import math
import re
import textwrap
from collections import defaultdict
from pathlib import Path

from matplotlib.figure import Figure as Canvas

from benchmarks.harness import figures

OURS, OUR_OTHERS, PEERS = "#0b62a4", "#9cc3e0", "#a8a8a8"
HEADLINE = {"rivals": "", "fleet": ""}
OTHERS = {"narrow": "Narrow uplinks, ", "terasort": "TeraSort, ", "loopback": "Loopback, "}
COLUMNS = 3
# The fleet's times with no failure are in the rivals' panel already.
_LEFT_OUT = "link time", "same weights", "NumPy", "the first job", "later jobs", "links swap"


def _panels(parts, titles):
    """Milliseconds by contender, for each case of these parts that has a target."""
    panels = defaultdict(dict)
    for part, title in titles.items():
        judged = {it.case for it in parts.get(part, ()) if it.target}
        for it in parts.get(part, ()):
            if it.case in judged and it.unit == "ms" and not any(w in it.name for w in _LEFT_OUT):
                # Of a peer's two ways to batch, the faster is shown.
                name, bars = re.sub("(?<=batched) by .*", "", it.name), panels[title, it.case]
                bars[name] = min(it.value, bars.get(name, math.inf))
    return {key: bars for key, bars in panels.items() if len(bars) > 1}


def _colour(name):
    if name == "codedcast" or name.startswith(("coded,", "they ")):
        return OURS
    return PEERS if name.startswith(("Celery", "Dask")) else OUR_OTHERS


def _duration(milliseconds):
    return f"{milliseconds / 1000:.3g} s" if milliseconds >= 999.5 else f"{milliseconds:.3g} ms"


def _draw(axes, title, case, bars, rows):
    names = sorted(bars, key=bars.get)
    lengths = [bars[name] for name in names]
    drawn = axes.barh(range(len(names)), lengths, 0.42, color=list(map(_colour, names)))
    axes.bar_label(drawn, list(map(_duration, lengths)), padding=4, fontsize=9)
    for row, name in enumerate(names):
        weight = "bold" if _colour(name) == OURS else "normal"
        axes.text(0, row - 0.25, name, va="bottom", fontsize=9, weight=weight)
    axes.set(xlim=(0, 1.2 * lengths[-1]), ylim=(rows - 0.5, -0.9))
    axes.set_title(textwrap.fill(title + case, 44), loc="left", fontsize=10, weight="bold")


def main():
    parser = argparse.ArgumentParser("python -m benchmarks.chart", description=__doc__)
    parser.add_argument("figures", type=Path)
    parser.add_argument("chart", type=Path)
    parser.add_argument("--others", action="store_true", help=f"draw {', '.join(OTHERS)} instead")
    options = parser.parse_args()
    titles = OTHERS if options.others else HEADLINE
    machine, parts = figures.load(options.figures)
    if not (panels := list(_panels(parts, titles).items())):
        parser.error(f"{options.figures} has none of the parts {', '.join(titles)}")
    lines = [panels[at : at + COLUMNS] for at in range(0, len(panels), COLUMNS)]
    heights = [max(len(bars) for _, bars in line) for line in lines]
    canvas = Canvas((12, 0.42 * sum(heights) + 0.8 * len(lines) + 0.7), layout="constrained")
    grid = canvas.subplots(len(lines), COLUMNS, squeeze=False, height_ratios=heights)
    for row, line, height in zip(grid, lines, heights, strict=True):
        for axes in row:
            axes.set_axis_off()
        for axes, (key, bars) in zip(row, line, strict=False):
            _draw(axes, *key, bars, height)
    canvas.suptitle("Time for a whole job: shorter is better, and each panel has its own scale")
    canvas.supxlabel(machine, fontsize=8, color="#555555")
    canvas.savefig(options.chart, dpi=130)


if __name__ == "__main__":
    main()
