"""A task claims its files one by one, so that its worker can take the unclaimed ones away."""

import itertools
import time
from collections.abc import Callable, Iterator

from codedcast.wire import pb

_PASSED, _CLAIMED, _LIMIT, _OUTPUT_BYTES, _FIRST_CLAIM = range(5)
_FIRST_AT, _SECOND_AT, _LATEST_AT, _LONGEST = range(5, 9)
# A task of more files claims several at a time, so that claims cost little beside tiny calls.
_MOST_CLAIMS = 128


class Claims:
    """Which files a task has claimed and when, and where it must end. It is part of a `Progress`.

    The task and its worker may be two processes, and they use no lock. Each writes its own cell
    before it reads the other's, so the limit that the worker reports is not below the task's end.
    """

    BYTES = 72

    def __init__(self, memory: memoryview) -> None:
        self._cells = memory.cast("d")
        self.clock: Callable[[], float] = time.monotonic

    def reset(self) -> None:
        for cell in range(len(self._cells)):
            self._cells[cell] = 0

    def positions(self, count: int) -> Iterator[int]:
        """The task's files, up to `count` or to wherever the worker trims it."""
        return itertools.chain.from_iterable(self._claim(count))

    def _claim(self, count: int) -> Iterator[range]:
        cells, step, start = self._cells, 1 + count // _MOST_CLAIMS, 0
        cells[_LIMIT] = cells[_LIMIT] or count
        cells[_FIRST_AT] = cells[_LATEST_AT] = self.clock()
        cells[_FIRST_CLAIM] = min(step, count)
        while start < cells[_LIMIT]:
            cells[_CLAIMED] = stop = min(start + step, int(cells[_LIMIT]))
            if stop > cells[_LIMIT]:
                return
            yield range(start, stop)
            now = self.clock()
            if not start:
                cells[_SECOND_AT] = now
            elif now - cells[_LATEST_AT] > cells[_LONGEST]:
                cells[_LONGEST] = now - cells[_LATEST_AT]
            cells[_LATEST_AT], cells[_PASSED], start = now, stop, stop

    def trim(self, keep: int) -> None:
        """End the task after `keep` files, or after those that it has claimed if they are more."""
        cells = self._cells
        if cells[_CLAIMED] and 0 < keep < (before := cells[_LIMIT]):
            cells[_LIMIT] = max(keep, cells[_CLAIMED])
            # The task may have claimed more in the meantime.
            cells[_LIMIT] = min(before, max(keep, cells[_CLAIMED]))

    def note_output(self, size: int) -> None:
        self._cells[_OUTPUT_BYTES] = size

    def pace(self) -> pb.Pace | None:
        """None before the first claim."""
        passed, claimed, limit, size, first, *times = self._cells.tolist()
        first_at, second_at, latest_at, longest = times
        if not claimed:
            return None
        now = self.clock()
        return pb.Pace(
            passed=int(passed),
            claimed=int(claimed),
            limit=int(limit),
            first_seconds=(second_at if passed else now) - first_at,
            call_seconds=(latest_at - second_at) / (passed - first) if passed > first else 0,
            longest_seconds=longest,
            age=now - latest_at,
            output_bytes=int(size),
        )
