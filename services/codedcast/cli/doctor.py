"""Check each link in the chain, and say which one is broken."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import click

import codedcast
from codedcast.cli import options
from codedcast.cli.output import show
from codedcast.errors import BrokerError, Error

if TYPE_CHECKING:
    from codedcast.api.overview import Overview

_CHECKS = ("broker", "login", "master", "workers", "datasets", "versions")


class _Finding(NamedTuple):
    """One line of the output. `ok` is None if the check could not be made."""

    check: str
    ok: bool | None
    detail: str


def _findings(url: str, ca_file: str | None) -> Iterator[_Finding]:
    """Stops at the first failure that hides the rest."""
    from codedcast.transport.amqp import Broker, RefusedError
    from codedcast.transport.base import run_loop
    from codedcast.transport.joining import NoMasterError, VersionError
    from codedcast.transport.probe import probe
    from codedcast.wire.addresses import CLIENT

    broker = Broker(url, ca_file)
    try:
        found = run_loop(probe(broker))
    except RefusedError as error:
        yield _Finding("broker", True, f"answers at {broker}")
        yield _Finding("login", False, str(error))
        return
    except BrokerError as error:
        yield _Finding("broker", False, str(error))
        return
    alarm = ", which takes no messages: it has a memory or disk alarm" if found.alarm else ""
    yield _Finding("broker", not alarm, f"RabbitMQ {found.version} at {broker}{alarm}")
    if alarm:
        return
    rights = f"may act as {', '.join(found.roles)}" if found.roles else "has no rights"
    yield _Finding("login", bool(found.roles), f"{broker.login!r} {rights}")
    if found.roles and not found.master_listens:
        yield _Finding("master", False, str(NoMasterError(broker)))
    elif CLIENT in found.roles:
        try:
            with codedcast.connect(url, ca_file=ca_file) as cluster:
                yield from _cluster_findings(cluster.overview())
        except Error as error:
            yield _Finding(
                "versions" if isinstance(error, VersionError) else "master", False, str(error)
            )
    elif found.roles:
        yield _Finding("master", True, "is running")
        yield _Finding("workers", None, "only a client's account can list them")


def _cluster_findings(overview: "Overview") -> Iterator[_Finding]:
    yield _Finding("master", True, f"runs codedcast {overview.release}")
    workers = overview.workers
    functions = [function for worker in workers for function in worker.functions.items()]
    counts = Counter(name for name, _ in functions)
    listed = ", ".join(f"{name} ({count})" for name, count in sorted(counts.items()))
    none = "none is running; start one with `codedcast worker`"
    yield _Finding("workers", bool(workers), f"{len(workers)}, with {listed}" if workers else none)
    offers = overview.datasets
    usable = not any(offer.problem for offer in offers)
    yield _Finding("datasets", usable, "; ".join(map(str, offers)) or "none is offered")
    versions = defaultdict(set)
    releases = (it.release for it in workers)
    versions["codedcast"] = {codedcast.__version__, overview.release, *releases}
    for name, version in functions:
        versions[name].add(version)
    mismatches = [*overview.mismatches] + [
        f"{name} runs as {' and '.join(sorted(seen))}"
        for name, seen in versions.items()
        if len(seen) > 1
    ]
    yield _Finding("versions", not mismatches, "; ".join(mismatches) or "all agree")


@click.command()
@options.broker_options(required=True)
@options.json_option
def doctor(broker: str, ca_file: str | None, as_json: bool) -> int:
    """Check the broker, the login and its rights, the master, the workers, datasets and versions.

    \b
    Example:
      codedcast doctor --broker amqp://localhost
    """
    found = {check: _Finding(check, None, "not checked") for check in _CHECKS}
    found |= {finding.check: finding for finding in _findings(broker, ca_file)}
    marks = {True: "ok", False: "FAIL", None: "-"}
    lines = [f"{marks[ok]:4} {check:8} {detail}" for check, ok, detail in found.values()]
    as_object = {it.check: {"ok": it.ok, "detail": it.detail} for it in found.values()}
    show(as_object, as_json, "\n".join(lines))
    failed = {it.check for it in found.values() if it.ok is False}
    return BrokerError.exit_status if failed & {"broker", "login"} else int(bool(failed))
