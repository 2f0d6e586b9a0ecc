"""What the result check adds to a large coded job with no faults, embedded."""

import contextlib
from unittest import mock

import numpy as np

import codedcast
from benchmarks.harness.figures import Figure, times
from benchmarks.harness.measuring import race
from benchmarks.harness.workloads import standard
from codedcast.master.prepared import Prepared
from codedcast.planning import checks
from codedcast.tasks.outputs import Outputs


def _nothing(*_):
    """Cheaper than a mock, which records its calls."""


@contextlib.contextmanager
def _unchecked():
    """The product has no such switch, so its digests, peaks and rounding bound are patched out."""
    with (
        mock.patch.object(Outputs, "_inspect", _nothing),
        mock.patch.object(checks, "RoundingBound", _nothing),
        mock.patch.object(Prepared, "unsound", lambda it, *_: np.zeros(it.demands.shape[0], bool)),
    ):
        yield


def measure(quick):
    work = standard(quick)["large"]
    limits = {"capacity": work.files // 2, "fanout": work.users, "scheme": "nullspace"}
    with codedcast.connect() as cluster:

        def run(work, weights):
            result = cluster.submit(weights, **work.arguments(), **limits).result()
            assert not result.report.retransmissions, "the job needed a repair"
            return result.values()

        trials = {"checked": work.trial(run), "unchecked": _unchecked()(work.trial(run))}
        seconds = race(trials, 2 if quick else 21)
    yield from times(case := f"nullspace, M={limits['capacity']}: {work}", seconds)
    yield Figure(case, "time over unchecked", seconds["checked"] / seconds["unchecked"], most=1.1)
