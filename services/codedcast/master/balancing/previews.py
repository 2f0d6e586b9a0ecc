"""Let a client show the users whose sums are complete, while slow files of others still run."""

from collections.abc import Iterable

import numpy as np

from codedcast.master.mixes import SumAttempt
from codedcast.master.prepared import Share
from codedcast.planning.checks import magnitudes
from codedcast.wire.arrays import pack_vector

# The client copies all its sums for each preview, so larger ones wait for the verdict.
_MOST_BYTES = 512 << 20


class Previews:
    """Which users of an uncoded attempt have been shown early. The attempt owns it.

    A preview is not answered or repeated, since the verdict covers its users all the same.
    """

    def __init__(self, users: int) -> None:
        self._ready, self._shown = np.zeros((2, users), bool)
        self._finished = 0

    def tick(self, attempt: SumAttempt, running: Iterable[Share], finished: int) -> None:
        """Users are shown a tick after they are ready, so that a job about to end pays nothing."""
        receiver, *others = attempt.cohort.receivers
        if others or attempt.job.report_for(receiver) is None:
            return
        if (fresh := self._ready & ~self._shown & attempt.unfinished).any():
            self._shown |= fresh
            verdict = attempt.verdict(receiver, 0)
            verdict.preview = True
            verdict.users.CopyFrom(pack_vector(attempt.cohort.users[fresh]))
            attempt.effects.send(receiver, verdict)
        if finished > self._finished:
            self._finished = finished
            prepared, evidence = attempt.prepared, attempt.evidence
            if (evidence.measurement().vector_bytes or 0) * len(self._ready) <= _MOST_BYTES:
                # A user also waits while another task has one of its files, which may differ there.
                is_running = np.zeros(prepared.demands.shape[1])
                is_running[np.concatenate([share.files for share in running])] = 1
                waits = magnitudes(prepared.demands) @ is_running > 0
                self._ready = ~(prepared.overflowing(evidence.peaks) | waits)
