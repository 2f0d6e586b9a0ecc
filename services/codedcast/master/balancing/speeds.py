"""Tell slow workers from costly files, by what has been seen of both in one attempt."""

import functools
import statistics

from codedcast.master.balancing.forecasts import STALL_SECONDS, Forecast, Offer, Speed, forecast
from codedcast.wire import pb

SLOW, _MUCH_SLOWER = 2, 3
_NOISE_SECONDS = 1e-3


class Speeds:
    """The speeds in the tasks that have finished. A balancer owns it.

    A worker that has once been fast is not slow. One that never has is tried on a single file of
    another's before it is taken to be.
    """

    def __init__(self) -> None:
        self._latest: dict[str, Speed] = {}
        self._best: dict[str, float] = {}
        self._tried: set[str] = set()
        self._overtaken: set[str] = set()
        self._seconds, self._files = 0.0, 0
        self.are_files_uneven = False

    def note_pace(self, pace: pb.Pace) -> None:
        step = max(1, pace.claimed - pace.passed)
        if pace.longest_seconds > SLOW * step * pace.call_seconds + STALL_SECONDS:
            self.are_files_uneven = True

    def note_outcome(self, worker: str, outcome: pb.Outcome) -> None:
        speed = Speed.of(outcome)
        before = self._latest.get(worker, speed)
        quicker, slower = sorted([before.call_seconds, speed.call_seconds])
        self.are_files_uneven |= slower > SLOW * quicker + _NOISE_SECONDS
        self._seconds += speed.call_seconds * outcome.mixed.files
        self._files += outcome.mixed.files
        self._overtaken.discard(worker)
        self._note(worker, speed)

    def note_overtaken(self, worker: str, behind: Forecast) -> None:
        """Its task is being run again elsewhere, so it may never report its own speed."""
        self._overtaken.add(worker)
        self._note(worker, Speed(behind.call_seconds, behind.call_seconds))

    def note_given(self, worker: str, behind: Forecast) -> None:
        if self._seems_slow(worker, behind.call_seconds):
            self._tried.add(worker)

    def _note(self, worker: str, speed: Speed) -> None:
        self._latest[worker] = speed
        self._best[worker] = min(speed.call_seconds, self._best.get(worker, speed.call_seconds))
        self.__dict__.pop("usual", None)

    @functools.cached_property
    def usual(self) -> Speed:
        speeds = list(self._latest.values()) or [Speed(0, 0)]
        return Speed(*map(statistics.median_low, zip(*speeds, strict=True)))

    def call_seconds(self, worker: str) -> float:
        return self._latest.get(worker, self.usual).call_seconds

    def forecast(self, worker: str, pace: pb.Pace, evaluated: int, sending: float) -> Forecast:
        made = forecast(pace, evaluated, sending, self.usual)
        if SLOW * self._best.get(worker, made.call_seconds) + _NOISE_SECONDS < made.call_seconds:
            made = made._replace(has_costly_files=True)
        self.are_files_uneven |= made.has_costly_files and worker in self._best
        if not (self.are_files_uneven and self._files and evaluated < pace.limit):
            return made
        # A task's earlier files then say little about its later ones.
        call = max(made.call_seconds, self._seconds / self._files)
        return made._replace(call_seconds=call, busy=max(made.busy, call / 2))

    def is_slow_worker(self, behind: Forecast) -> bool:
        """Whether all of a task's calls are much slower than those of the finished tasks."""
        usual = self.usual.call_seconds
        return not behind.has_costly_files and 0 < _MUCH_SLOWER * usual < behind.call_seconds

    def _seems_slow(self, worker: str, call_seconds: float) -> bool:
        fastest = min(self._best.values(), default=0)
        return self._best.get(worker, 0) > SLOW * max(call_seconds, fastest)

    def offer(self, worker: str, behind: Forecast, room: int) -> Offer:
        """What a worker that is free could do with the files of a task that is behind."""
        theirs, own = behind.call_seconds, self.call_seconds(worker)
        if self._seems_slow(worker, theirs):
            is_known = worker in self._tried or worker in self._overtaken
            return Offer(0, own, room) if is_known else Offer(0, theirs, min(room, 1))
        if self.is_slow_worker(behind):
            return Offer(0, min(own, theirs), room)
        is_alike = worker in self._latest and not (self.are_files_uneven or behind.has_costly_files)
        return Offer(0, own if is_alike and own < SLOW * theirs else theirs, room)
