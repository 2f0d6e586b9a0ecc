"""How long commands take to start, beside the imports that they can't do without."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness.figures import Figure, times
from benchmarks.harness.measuring import race, timed

CODEDCAST = Path(sys.executable).with_name("codedcast")


def _trial(command, expected=""):
    def once():
        output, seconds = timed(subprocess.check_output, command, text=True)
        assert expected in output, output
        return seconds

    return once


def measure(quick):
    with tempfile.NamedTemporaryFile(suffix=".csv") as demands:
        np.savetxt(demands.name, np.random.default_rng(0).standard_normal((6, 10)), delimiter=",")
        plan = "plan", demands.name, "--capacity", "3", "--fanout", "3"
        for arguments, expected, module, most in (
            (["--help"], "Usage", "numpy", 1.5),
            (plan, "nullspace", "scipy.linalg", 2),
        ):
            case, floor = f"codedcast {arguments[0]}", f"import {module}"
            trials = {
                case: _trial([CODEDCAST, *arguments], expected),
                floor: _trial([sys.executable, "-c", floor]),
            }
            seconds = race(trials, 2 if quick else 11)
            yield from times(case, seconds)
            yield Figure(case, "time over the import", seconds[case] / seconds[floor], most=most)
