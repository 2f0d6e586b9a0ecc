import io
import subprocess
import sys

import numpy as np
import pytest
from matplotlib.colors import to_rgb
from matplotlib.image import imread

from codedcast.fields import REAL
from codedcast.planning.report.plots import plot_plan
from codedcast.planning.report.sweep import make_sweep as sweep
from codedcast.planning.report.tables import explain
from tests.unit.planning.oracle import demands, planned, random_dense


def test_the_table_has_every_scheme_and_both_bounds():
    text = explain(planned(random_dense(8, 20), 8, 8))
    rows = {line.split()[0]: line.split()[1:] for line in text.splitlines() if line}

    assert rows["peeled"][:3] == ["(chosen)", "11", "88"]
    assert rows["unicast"] == ["24", "24", "20", "3"]
    assert [rows[name][0] for name in ("broadcast", "tessellated", "nullspace")] == [
        "20",
        "20",
        "13",
    ]
    assert "this matrix: 8 (the plan sends 1.38 times that)" in text
    assert "this shape: 11 (the plan meets it)" in text


def test_a_sweep_plans_each_pair_of_limits():
    result = sweep(demands(random_dense(6, 10)), REAL, [3, 1], [3, 6])
    assert result.rates == [[20, 10], [12, 8]]
    assert str(result).splitlines()[-1].split() == ["3", "12", "8"]
    assert sweep(demands(random_dense(3, 5)), REAL).capacities == [1, 2, 4, 5]


def share_of(colour, file):
    file.seek(0)
    return (np.abs(imread(file)[..., :3] - to_rgb(colour)).max(axis=2) < 0.01).mean()


@pytest.mark.parametrize(("scale", "marked"), [(1, True), (0, False)])
def test_plots_mark_pieces_and_lines(scale, marked):
    weights, second_colour = scale * random_dense(6, 10), "#ff7f0e"
    pieces, lines = io.BytesIO(), io.BytesIO()
    plot_plan(planned(weights, 3, 3)).savefig(pieces)
    sweep(demands(weights), REAL, [1, 2], [1, 2]).plot().savefig(lines)

    assert (share_of(second_colour, pieces) > 0.02) == marked
    assert share_of(second_colour, lines) > 0


def test_float_planning_imports_nothing_heavy():
    script = """
import sys, numpy
from codedcast.api.planner import plan
from codedcast.planning.report.tables import explain
explain(plan(numpy.tri(9, 20) + numpy.eye(9, 20, 3), capacity=3, fanout=3))
print({"numba", "galois", "matplotlib"} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
