"""Try each way to plan on a placement, and keep the one with the fewest transmissions."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from codedcast.errors import InputError
from codedcast.fields.base import Array, Field
from codedcast.planning.factors import Factors, Lines, groups, join
from codedcast.planning.limits import Limits, check_scheme
from codedcast.planning.packing import pack, union
from codedcast.planning.placement.coding import code_across
from codedcast.planning.placement.senders import RAW, deal, greedy_senders, optimal_senders
from codedcast.planning.plan import Plan
from codedcast.planning.planner import plan_problem, too_few_servers
from codedcast.planning.problem import Problem
from codedcast.planning.schemes.classic import CLASSIC, broadcast, unicast
from codedcast.planning.schemes.cover import cover, least_uncoded_rate
from codedcast.planning.structure import components

_MOST_STRIPS = 64
Pieces = list[Factors]
"""Transmissions in groups. One worker holds all the files of a group."""


def plan_on_placement(
    matrix: csr_array,
    field: Field,
    limits: Limits,
    holds: Array,
    *,
    coded: bool = True,
    scheme: str = "auto",
) -> tuple[Plan, Array]:
    """A plan, and the worker of each of its servers, given which worker holds which file.

    `holds` is a workers × files table. A worker may get several servers. If not `coded`, every
    transmission is a plain sum or a raw output. A named `scheme` is applied to each worker's files.
    """
    check_scheme(scheme)
    problem = Problem.of(matrix, field, limits)
    holders = csr_array(np.asarray(holds, bool)).T.tocsr()
    wanted = np.flatnonzero(problem.column_sizes)
    if len(missing := wanted[np.diff(holders.indptr)[wanted] == 0]):
        raise InputError(f"no worker holds file {missing[0]}")
    if not len(wanted):
        return Plan(problem, "unicast", join([])), np.zeros(0, np.int64)

    # Sets of workers that share no file are planned apart.
    site = components(Problem(holders[wanted], field, 1, 1))
    sites = [wanted[files] for files in groups(site)]
    ways, shares = [], []
    for files in sites:
        part = problem.columns(files)
        worker = _fewest_workers(part, holders[files])
        ways.append(list(_ways(part, holders[files], worker, coded, scheme)))
        shares += [files[own] for own in groups(worker)]

    def finish(choices: list[tuple[str, Pieces]]) -> Plan:
        names = {name for name, _ in choices}
        uncoded = names <= {"unicast", "broadcast", "covered"}
        name = names.pop() if len(names) == 1 else "covered" if uncoded else "placed"
        pieces = [
            piece.of_files(files)
            for files, (_, pieces) in zip(sites, choices, strict=True)
            for piece in pieces
        ]
        return _assemble(problem, name, pieces)

    plan = finish([min(each, key=lambda way: _rate(way[1])) for each in ways])
    if limits.servers is not None and plan.server_count > limits.servers:
        plan = _within_servers(problem, shares, limits.servers, scheme if coded else "unicast")
    # The other schemes, too, could mix only files that one worker holds.
    parts = [problem.columns(files) for files in shares]
    plan.alternatives = {
        name: sum(CLASSIC[name](part).rate for part in parts) for name in sorted(CLASSIC)
    }
    return plan, assign_workers(plan, holders)


def _ways(
    problem: Problem, holders: csr_array, worker: Array, coded: bool, scheme: str
) -> Iterator[tuple[str, Pieces]]:
    """Plans for one site, the plainest first. Every file is wanted, and has its `worker`."""
    shares = [(files, problem.columns(files)) for files in groups(worker)]
    if scheme != "auto":
        yield scheme, [plan_problem(it, scheme).factors.of_files(files) for files, it in shares]
        return
    ways = [("covered", [cover(it).of_files(files) for files, it in shares])]
    if len(shares) > 1:
        ways.append(("covered", _uncoded(problem, holders, greedy_senders(problem, holders))))
    if _rate(ways[0][1]) > least_uncoded_rate(problem) and len(shares) > 1:
        senders = optimal_senders(problem, holders)
        ways += [] if senders is None else [("covered", _uncoded(problem, holders, senders))]
    if coded:
        alone = [plan_problem(it).factors.of_files(files) for files, it in shares]
        ways.append(("placed", alone))
    if coded and len(shares) > 1 and problem.ordinary:
        below = min(_rate(pieces) for _, pieces in ways)
        ways += [("placed", pieces) for pieces in _across(problem, holders, below)]
    yield from ways


def _fewest_workers(problem: Problem, holders: csr_array) -> Array:
    """A worker for each file, from as few workers as can be found, who share the files evenly."""
    files = holders.shape[0]
    everything = Problem(csr_array(np.ones((1, files))), problem.field, files, 1)
    used = np.unique(greedy_senders(everything, holders))
    if len(used) > 2 and (senders := optimal_senders(everything, holders)) is not None:
        used = min(used, np.unique(np.where(senders == RAW, deal(holders), senders)), key=len)
    return np.asarray(used[deal(holders[:, used])])


def _uncoded(problem: Problem, holders: csr_array, sender: Array) -> Pieces:
    """Plain sums from the sender of each non-zero, and broadcasts of those that go raw."""
    worker = np.where(sender == RAW, -1 - deal(holders)[problem.files], sender)
    return [
        (broadcast if sender[entries[0]] == RAW else unicast)(problem.only(entries))
        for entries in groups(worker)
    ]


def _across(problem: Problem, holders: csr_array, below: int) -> Iterator[Pieces]:
    """Each strip of Δ users coded across the workers, or on each worker alone if that is less."""
    wanting = np.flatnonzero(problem.row_sizes)
    strips = groups(np.arange(len(wanting)) // problem.fanout)
    if len(strips) > _MOST_STRIPS:
        return
    pieces, gained = [], False
    for users in (wanting[strip] for strip in strips):
        rows = problem.only(np.isin(problem.users, users))
        files = np.flatnonzero(rows.column_sizes)
        alone: Pieces = []
        if len(strips) > 1:
            senders = greedy_senders(rows, holders)
            alone = _uncoded(rows, holders, senders)
            raw = _uncoded(rows, holders, np.full_like(senders, RAW))
            alone = min(alone, raw, key=_rate)
        weights = problem.matrix[users][:, files]
        code = code_across(problem, weights, holders[files], _rate(alone) or below)
        if code is None:
            pieces += alone
            continue
        gained = True
        heard, mixed = code
        mixes = Factors(
            Lines.of_dense(heard, np.tile(users, (len(heard), 1))),
            Lines.of_dense(mixed, np.tile(files, (len(mixed), 1))),
            np.zeros(len(mixed), np.int64),
        )
        worker = ((mixed != 0).astype(np.int64) @ holders[files]).argmax(axis=1)
        sent = heard.any(axis=1) & mixed.any(axis=1)
        pieces += [mixes.select(sent & (worker == each)) for each in np.unique(worker[sent])]
    if gained:
        yield pieces


def _within_servers(problem: Problem, shares: list[Array], servers: int, scheme: str) -> Plan:
    """Give each worker's files the fewest servers that hold them, and a part of those left over."""
    parts = [problem.columns(files) for files in shares]
    least = np.array([plan_problem(part, scheme, 1, strict=False).server_count for part in parts])
    if least.sum() > servers:
        raise too_few_servers(problem, "the plan on these holders", int(least.sum()), servers)
    allowed = np.diff(least.cumsum() * servers // least.sum(), prepend=0)
    plans = [plan_problem(it, scheme, int(most)) for it, most in zip(parts, allowed, strict=True)]
    factors = join(plan.factors.of_files(files) for plan, files in zip(plans, shares, strict=True))
    name = "placed" if scheme == "auto" else scheme
    return Plan(problem, name, factors, _numbered([plan.server_of for plan in plans]))


def _assemble(problem: Problem, scheme: str, pieces: Pieces) -> Plan:
    plan = Plan(problem, scheme, join(pieces))
    ends = np.cumsum([piece.rate for piece in pieces])
    rows = [slice(end - piece.rate, end) for piece, end in zip(pieces, ends, strict=True)]
    plan.server_of = _numbered(
        [pack(plan.listeners[it], plan.encoding[it], plan.capacity, plan.fanout) for it in rows]
    )
    return plan


def _numbered(servers: list[Array]) -> Array:
    """Number the servers of several plans in one sequence."""
    starts = np.cumsum([0, *(each.max(initial=-1) + 1 for each in servers)])
    return np.concatenate([each + start for each, start in zip(servers, starts, strict=False)])


def assign_workers(plan: Plan, holders: csr_array) -> Array:
    """Give each server the least loaded worker that holds its files, in a files × workers table."""
    files = union(plan.encoding, plan.server_of).astype(np.int64)
    held, sizes = files @ holders.astype(np.int64), np.diff(files.indptr)
    held.data = held.data == np.repeat(sizes, np.diff(held.indptr))
    held.eliminate_zeros()
    load, worker = np.zeros(holders.shape[1]), np.empty(len(sizes), np.int64)
    for server in np.argsort(np.diff(held.indptr), kind="stable").tolist():
        able = held.indices[held.indptr[server] : held.indptr[server + 1]]
        if not len(able):
            raise InputError(f"no worker holds all the files of the plan's server {server}")
        worker[server] = able[load[able].argmin()]
        load[worker[server]] += sizes[server]
    return worker


def _rate(pieces: Pieces) -> int:
    return sum(piece.rate for piece in pieces)
