"""Estimate when a running task will end, and how to share files out so that all end together.

A task may be behind because its worker is slow or because its files are costly, and nothing tells
which until another worker has tried some. So each estimate is only as good as the latest pace.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from codedcast.wire import pb

# Any worker may stall for this long, so a shorter delay is no evidence of anything.
STALL_SECONDS = 0.2
_LEAST_CALL_SECONDS = 1e-7
_BISECTIONS = 48


class Speed(NamedTuple):
    """How long a worker's calls took in a task that it has finished."""

    call_seconds: float
    first_seconds: float
    """A first call may also import modules or load a model."""

    @classmethod
    def of(cls, outcome: pb.Outcome) -> "Speed":
        mean = outcome.mixed.seconds_evaluating / outcome.mixed.files
        return cls(outcome.pace.call_seconds or mean, outcome.pace.first_seconds)


class Offer(NamedTuple):
    """What one worker could do with files that nobody has claimed."""

    free_in: float
    call_seconds: float
    most_files: int


class Forecast(NamedTuple):
    """The seconds that one task still needs."""

    busy: float
    """For the files that it has claimed."""
    call_seconds: float
    unclaimed: int
    sending: float
    """For the sums that it sends at the end."""
    has_costly_files: bool = False
    """Its worker has been much faster on other files."""

    @property
    def computing(self) -> float:
        return self.busy + self.unclaimed * self.call_seconds

    @property
    def total(self) -> float:
        return self.computing + self.sending

    def offer(self, most_files: int) -> Offer:
        return Offer(self.busy, self.call_seconds, most_files)


def forecast(pace: pb.Pace, evaluated: int, sending: float, usual: Speed) -> Forecast:
    """`usual` is the speed in the tasks that have finished."""
    running, unclaimed = max(1, pace.claimed - pace.passed), pace.limit - pace.claimed
    call = pace.call_seconds
    is_slow_starter = pace.first_seconds > 1.3 * usual.first_seconds + STALL_SECONDS
    if not call:
        call = pace.first_seconds / running if is_slow_starter else usual.call_seconds
    if evaluated >= pace.limit:
        return Forecast(0, call, 0, max(0, sending - pace.age))
    if not pace.passed:
        # A call of unknown length is expected to go on for as long again.
        busy = pace.age if is_slow_starter else max(0, usual.first_seconds - pace.age)
        return Forecast(busy, call, unclaimed, sending)
    if pace.age > max(STALL_SECONDS, 2 * call * running):
        return Forecast(pace.age, pace.age / running, unclaimed, sending, has_costly_files=True)
    return Forecast(max(0, call * running - pace.age), call, unclaimed, sending)


def share_out(files: int, offers: Sequence[Offer]) -> tuple[list[int], float]:
    """How many files each offer gets for the earliest end, and when that is.

    Earlier offers win ties. Together they must have room for all the files.
    """
    starts, calls, room = np.array(offers, float).T
    calls = np.maximum(calls, _LEAST_CALL_SECONDS)
    early, late = 0.0, float((starts + calls * (np.minimum(room, files) + 1)).max())
    for _ in range(_BISECTIONS):
        middle = (early + late) / 2
        enough = np.clip((middle - starts) // calls, 0, room).sum() >= files
        early, late = (early, middle) if enough else (middle, late)
    counts, more = (np.clip((end - starts) // calls, 0, room) for end in (early, late))
    lacking, spare = files - counts.sum(), more - counts
    counts += np.clip(lacking - (np.cumsum(spare) - spare), 0, spare)
    return counts.astype(int).tolist(), late
