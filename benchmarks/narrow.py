"""Workers on narrow uplinks, and the same limits for all.

Our users are separate services that save their results. They are private unless a row says so.
A peer's users share one client.
"""

import functools
import math
import operator

import codedcast
from benchmarks.harness import peers
from benchmarks.harness.figures import Figure, least_of, times
from benchmarks.harness.measuring import KIB, MIB, race
from benchmarks.harness.services import Services
from benchmarks.harness.site import Site
from benchmarks.harness.workloads import Workload

MBIT = 20
KINDS = "private", "shared"
SCHEMES = "auto", "tessellated", "unicast", "broadcast"
# Files, users and capacity. There are as many workers as users, and a server may reach them all.
# Then the least gain over any uncoded arrangement and over the peers' sums, and the most time
# over the link's.
ROWS = (15, 8, 8, 1.8, None, 1.15), (12, 9, 4, None, 2.5, None)


def measure(quick):
    size, mbit, rounds = (512 * KIB, 8, 1) if quick else (4 * MIB, MBIT, 3)
    with Site(shaped=True) as site:
        ours, others = Services(site), [peers.Celery(site), peers.Dask(site)]
        # Each host has a private user and a shared one, of whom only one takes part in a job.
        homes = site.new_hosts(ROWS[0][1])
        ours.add_users(homes)
        ours.add_users(homes, shared=True)
        for row, (files, users, capacity, *targets) in enumerate(ROWS):
            hosts = site.new_hosts(users - len(ours.workers), mbit)
            ours.add_workers(hosts, mbit)
            for peer in others:
                peer.add_workers(hosts)
            work, limits = Workload(files, users, size), {"capacity": capacity, "fanout": users}
            seconds, reports = _race(work, limits, ours, others, rounds)
            case = f"{work}, M={capacity}, Δ={users}, {users} workers at {mbit} Mbit/s"
            yield from times(case, seconds)
            yield from _ratios(case, work, limits, mbit, seconds, *targets)
            yield from _gains(case, work, seconds, reports)
            if not row:
                yield from _privacy(case, work, limits, ours, rounds)
                yield from _downlinks(case, work, limits, ours, homes, mbit)


def _race(work, limits, ours, others, rounds):
    """The links set the others' times, which therefore hardly vary, so each runs only once."""
    reports = {}

    def our_trial(scheme):
        seconds = ours.trial(work, scheme=scheme, **limits)()
        reports[scheme] = ours.report
        return seconds

    def peer_trials(work):
        for peer in others:
            sums = functools.partial(peer.per_user_sums, capacity=limits["capacity"])
            yield f"{peer}, per-user sums", work.trial(sums)
            yield f"{peer}, raw outputs to one client", work.trial(peer.raw_outputs)

    for _, warm_up in peer_trials(work._replace(vector_bytes=KIB)):
        warm_up()
    # The master spreads a server over idle workers once a job has shown how long the vectors are.
    trials = {_name(scheme): functools.partial(our_trial, scheme) for scheme in SCHEMES}
    seconds = race({"codedcast": trials.pop("codedcast")}, rounds)
    return seconds | race(trials | dict(peer_trials(work)), 1, warm_up=False), reports


def _privacy(case, work, limits, ours, rounds):
    case, sent, received = f"{case}: private users beside shared ones", {}, []

    def trial(kind):
        before = list(map(ours.received_bytes, ours.names()))
        seconds = ours.trial(work, shared=kind == "shared", **limits)()
        sent[kind] = ours.report.transmitted_bytes
        received.extend(map(operator.sub, map(ours.received_bytes, ours.names()), before))
        return seconds

    trial("shared")
    seconds = race({it: functools.partial(trial, it) for it in KINDS}, rounds, warm_up=False)
    yield from times(case, seconds)
    yield Figure(
        case, "time, private over shared", seconds["private"] / seconds["shared"], most=1.1
    )
    yield Figure(
        case, "workers' bytes, private over shared", sent["private"] / sent["shared"], most=1
    )
    most = max(received) / work.vector_bytes
    yield Figure(case, "most vectors that a private user receives", most, "", most=1.05)


def _downlinks(case, work, limits, ours, homes, mbit):
    case = f"{case}, and users' downlinks at {mbit} Mbit/s"
    for home in homes:
        home.shape_downlink(mbit)
    seconds = {kind: ours.trial(work, shared=kind == "shared", **limits)() for kind in KINDS}
    for home in homes:
        home.free_downlink()
    yield from times(case, seconds)
    yield Figure(
        case, "speed-up, private over shared", seconds["shared"] / seconds["private"], least=3
    )


def _name(scheme):
    return "codedcast" if scheme == "auto" else f"codedcast, {scheme}"


def _ratios(case, work, limits, mbit, seconds, over_uncoded, over_sums, over_link):
    ours = seconds["codedcast"]
    each = math.ceil(codedcast.plan(work.draw(), **limits).rate / work.users)
    link = each * work.vector_bytes * 8 / (mbit * 1e6)
    uncoded = least_of(seconds, "unicast", "broadcast", "Celery", "Dask")
    sums = least_of(seconds, "per-user")
    yield Figure(case, "link time of the coded plan, with no headers", link * 1e3, "ms")
    yield Figure(case, "time over the link time", ours / link, most=over_link)
    yield Figure(case, "speed-up over the best uncoded", uncoded / ours, least=over_uncoded)
    yield Figure(case, "speed-up over the peers' per-user sums", sums / ours, least=over_sums)


def _gains(case, work, seconds, reports):
    """From sending each user each of its terms, one step at a time."""
    sent = {scheme: it.transmissions + it.retransmissions for scheme, it in reports.items()}
    for scheme, count in sent.items():
        yield Figure(case, f"transmissions: {_name(scheme)}", count, "")
    terms = work.files * work.users
    yield Figure(case, "batching (K·L terms → unicast), in bytes", terms / sent["unicast"])
    for step, before, after in (
        ("multicast", "unicast", "broadcast"),
        ("coding", "broadcast", "auto"),
    ):
        label = f"{step} ({before} → {after})"
        yield Figure(case, f"{label}, in bytes", sent[before] / sent[after])
        yield Figure(case, f"{label}, in time", seconds[_name(before)] / seconds[_name(after)])
