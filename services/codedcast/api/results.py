"""What a job gives back."""

import functools
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from codedcast.data.names import listed
from codedcast.errors import UnknownNameError
from codedcast.fields import Array
from codedcast.planning.shuffle import SHUFFLE_SCHEMES
from codedcast.wire import pb

# A job that was shorter than this has no time to account for.
_LEAST_ITEMIZED_SECONDS = 1
_MOST_ITEMIZED, _MOST_NAMED = 32, 3


def _size(count: int) -> str:
    power = min((len(str(count)) - 1) // 3, 4)
    return f"{count / 1000**power:.4g} {('B', 'kB', 'MB', 'GB', 'TB')[power]}"


@dataclass(frozen=True)
class WorkerShare:
    """What one worker did for a job, and how fast. The shares are fractions of the whole job."""

    evaluations: int
    transmitted_bytes: int
    seconds: float
    evaluation_share: float
    byte_share: float
    evaluations_per_second: float
    bytes_per_second: float

    def __str__(self) -> str:
        if not (self.evaluations or self.transmitted_bytes):
            return f"nothing in {self.seconds:.3g} s"
        return (
            f"{self.evaluation_share:.0%} of evaluations ({self.evaluations_per_second:,.3g}/s), "
            f"{self.byte_share:.0%} of bytes ({_size(round(self.bytes_per_second))}/s), "
            f"in {self.seconds:.3g} s"
        )


def _unpack_share(share: pb.WorkerShare, total: pb.Counts) -> WorkerShare:
    evaluations, sent, seconds = share.evaluations, share.transmitted_bytes, share.seconds
    return WorkerShare(
        evaluations,
        sent,
        seconds,
        evaluation_share=evaluations / (total.evaluations or 1),
        byte_share=sent / (total.transmitted_bytes or 1),
        evaluations_per_second=evaluations / seconds if seconds else 0.0,
        bytes_per_second=sent / seconds if seconds else 0.0,
    )


@dataclass(frozen=True)
class Report:
    """What a job cost. `rate` and `alternatives` are planned, and the rest is counted."""

    scheme: str
    rate: int
    transmissions: int
    retransmissions: int
    transmitted_bytes: int
    deliveries: int
    delivered_bytes: int
    evaluations: int
    file_bytes: int
    seconds: float
    servers: int
    workers: int
    """Fewer than `servers` where some workers played several, beyond the limits of one."""
    alternatives: dict[str, int]
    reason: str
    """Why this plan was chosen, where no limits were given."""
    declined: tuple[str, ...]
    """The invited users who chose not to take part."""
    shares: dict[str, WorkerShare]
    """By the worker's name, with the one that worked longest first."""

    def _best_uncoded(self) -> str:
        rates = {
            it: self.alternatives[it] for it in ("unicast", "broadcast") if it in self.alternatives
        }
        if not rates:
            return ""
        best = min(rates, key=rates.__getitem__)
        sent = self.transmissions + self.retransmissions
        each = self.transmitted_bytes // sent if sent else 0
        size = _size(rates[best] * each)
        return f"; the best uncoded scheme, {best}, would send {rates[best]:,} ({size})"

    def __str__(self) -> str:
        """The summary, and a line for each worker if the job took a second or more."""
        lines = [self.summary]
        if self.seconds >= _LEAST_ITEMIZED_SECONDS:
            lines += [f"  worker {name}: {share}" for name, share in self.shares.items()]
        if (more := len(lines) - 1 - _MOST_ITEMIZED) > 0:
            lines[-more:] = [f"  and {more:,} more"]
        return "\n".join(lines)

    @property
    def summary(self) -> str:
        repairs = f" and {self.retransmissions:,} repairs" if self.retransmissions else ""
        aim = ", chosen for speed" if self.reason else ""
        return (
            f"{self.scheme or 'no plan'}{aim}: sent {self.transmissions:,} transmissions{repairs} "
            f"({_size(self.transmitted_bytes)}) in {self.seconds:.3g} s{self._best_uncoded()}"
        )


@dataclass(frozen=True)
class MapReduceReport(Report):
    """A report that also counts the bytes of the shuffle."""

    load: float
    """The bytes published, over all intermediate bytes."""
    intermediate_bytes: int
    padding_bytes: int
    uncoded_bytes: int

    def _best_uncoded(self) -> str:
        return f", a load of {self.load:.3g}; uncoded would send {_size(self.uncoded_bytes)}"


def unpack_report(report: pb.Report) -> Report:
    counts = {it.name: getattr(report.counts, it.name) for it in pb.Counts.DESCRIPTOR.fields}
    common: dict[str, Any] = counts | {
        "scheme": report.scheme,
        "rate": report.rate,
        "seconds": report.seconds,
        "servers": report.servers,
        "workers": report.workers,
        "alternatives": dict(sorted(report.alternatives.items())),
        "reason": report.reason,
        "declined": tuple(report.declined),
        "shares": {
            name: _unpack_share(share, report.counts)
            for name, share in sorted(report.shares.items(), key=lambda it: -it[1].seconds)
        },
    }
    if report.scheme not in SHUFFLE_SCHEMES:
        return Report(**common)
    return MapReduceReport(
        **common,
        load=counts["transmitted_bytes"] / (report.intermediate_bytes or 1),
        intermediate_bytes=report.intermediate_bytes,
        padding_bytes=report.padding_bytes,
        uncoded_bytes=report.uncoded_bytes,
    )


class Result(Mapping[Any, Any]):
    """Each user's array by name or row, or each partition's or key's value, and a `report`."""

    def __init__(self, values: Mapping[Any, Any], report: Report) -> None:
        self._values = values
        self.report = report

    def __getitem__(self, name: Hashable) -> Any:
        try:
            return self._values[name]
        except (KeyError, TypeError):
            raise UnknownNameError(f"the result has no {name!r}; it has {self._names()}") from None

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[Any]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        """All values, stacked in order."""
        return np.array(list(self._values.values()), dtype)

    @functools.cached_property
    def _listed(self) -> list[Any]:
        return list(self._values)

    def _names(self) -> str:
        return listed(self._listed) or "nothing"

    def __repr__(self) -> str:
        return f"<Result for {self._names()}. {self.report.summary}>"


@dataclass(frozen=True)
class Status:
    """How a job stood when the master last answered."""

    job: str
    state: str
    """One of unknown, waiting, running, done, failed and cancelled."""
    function: str
    waiting_for: tuple[str, ...]
    """Users by name, or "workers"."""
    busy_workers: tuple[str, ...]
    """The workers that a running job waits for, with the one that is furthest behind first."""
    silent_workers: tuple[str, ...]
    """Those of them that have missed their heartbeats."""
    evaluated: int
    to_evaluate: int
    error: str | None
    report: Report

    @property
    def ended(self) -> bool:
        return self.state in ("done", "failed", "cancelled")

    @property
    def detail(self) -> str:
        if self.state == "waiting":
            only_workers = self.waiting_for == ("workers",)
            return "for workers" if only_workers else f"for {listed(self.waiting_for)}"
        if self.state == "running":
            return f"{self.evaluated:,} of {self.to_evaluate:,} evaluations{self._awaited()}"
        return self.report.summary if self.state == "done" else self.error or ""

    def _awaited(self) -> str:
        named, more = self.busy_workers[:_MOST_NAMED], len(self.busy_workers) - _MOST_NAMED
        if not named:
            return ""
        names = ", ".join(it + " (silent)" * (it in self.silent_workers) for it in named)
        others = f" and {more:,} more" if more > 0 else ""
        return f"; waiting for worker{'s' * (len(named) > 1)} {names}{others}"

    def __str__(self) -> str:
        return f"{self.job} {self.state}" + (f": {self.detail}" if self.detail else "")


def unpack_status(status: pb.Status) -> Status:
    return Status(
        job=status.job,
        state=pb.Status.State.Name(status.state).lower(),
        function=status.function,
        waiting_for=tuple(status.waiting_for),
        busy_workers=tuple(status.busy_workers),
        silent_workers=tuple(status.silent_workers),
        evaluated=status.evaluated,
        to_evaluate=status.to_evaluate,
        error=status.problem.text or None,
        report=unpack_report(status.report),
    )
