"""Share a worker fairly between jobs.

A worker runs a few tasks at once. When those are long, it starts some more and lets them all take
turns, so that a short job need not wait for a long one to end. A paused task keeps its memory,
which is why their number is limited.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

_LONGEST_WAIT_SECONDS = 0.15
# The last few places are kept for tasks that are much smaller than all that have started.
_MOST_PAUSED, _MOST_PAUSED_FOR_SMALL = 8, 12


class SlotRequest(NamedTuple):
    """What decides when a task starts."""

    task: int
    job: str
    files: int
    since: float
    """When it arrived, or once it has started, when it did."""


def next_to_start(
    waiting: Sequence[SlotRequest], started: Sequence[SlotRequest], slots: int, now: float
) -> SlotRequest | None:
    """`waiting` is in order of arrival."""
    shares = Counter(it.job for it in started)
    if len(started) < slots:
        return min(waiting, key=lambda it: shares[it.job], default=None)
    request = min(
        (it for it in waiting if not shares[it.job]), key=lambda it: it.files, default=None
    )
    if request is None:
        return None
    paused, last_start = len(started) - slots, max(it.since for it in started)
    if 2 * request.files <= min(it.files for it in started):
        is_due = now - min(request.since, last_start) > _LONGEST_WAIT_SECONDS
        return request if is_due and paused < _MOST_PAUSED_FOR_SMALL else None
    return request if now - last_start > _LONGEST_WAIT_SECONDS and paused < _MOST_PAUSED else None


class Rotation:
    """Lets only `slots` of the started tasks begin calls at a time. A worker's service owns it."""

    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._tasks: dict[int, Callable[[bool], None]] = {}
        """What pauses each task. The last ones run, and the first has been paused the longest."""

    def add(self, task: int, set_paused: Callable[[bool], None]) -> None:
        self._tasks[task] = set_paused
        self._apply()

    def remove(self, task: int) -> None:
        self._tasks.pop(task, None)
        self._apply()

    def rotate(self) -> None:
        if len(self._tasks) > self._slots:
            task = next(iter(self._tasks))
            self.add(task, self._tasks.pop(task))

    def _apply(self) -> None:
        for place, set_paused in enumerate(reversed(self._tasks.values())):
            set_paused(place >= self._slots)
