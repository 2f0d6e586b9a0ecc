"""With no limits given, plan for the earliest finish on the workers at hand."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from dataclasses import field as attribute
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from codedcast.fields.base import Array, ExactField, Field
from codedcast.planning.blocks import gather
from codedcast.planning.factors import UNCODED, Factors, Lines, ceil_div, join
from codedcast.planning.limits import Limits
from codedcast.planning.packing import union
from codedcast.planning.plan import Plan
from codedcast.planning.problem import Problem
from codedcast.planning.schemes.tiles import code_tiles

# Assumed until measured: a costly function on a fast network.
_EVALUATION_SECONDS = 0.1
_VECTOR_BYTES = 1 << 16
_LINK_RATE = 1.25e9

_SERVER_SECONDS = 2e-4
_PACKET_BYTES = 1 << 20
# Bytes of terms a second: one at a time, and in a matrix product.
_ADDING_RATE, _PRODUCT_RATE = 8e9, 100e9
_ELIMINATION_SECONDS = 1e-3
_ELIMINATION_RATE = 2e8  # cells updated a second
_MOST_CODED_USERS = 32  # rounding grows with the users that are coded together


@dataclass(frozen=True)
class Costs:
    """What is known of the cluster and the job. None is not known yet."""

    workers: int
    evaluation_seconds: float | None = None
    vector_bytes: int | None = None
    link_rate: float | None = None
    """Each worker's uplink, in bytes a second."""
    delivery_rate: float = 700e6
    """The bytes a second that the broker delivers, to all users together."""
    copies_per_user: bool = True
    """False when one client hosts all users, and gets one copy of each transmission."""


@dataclass(frozen=True)
class Choice:
    """D cut into a grid, and how each cell is sent. Equal choices build equal plans."""

    scheme: str
    """`unicast` sums, a raw `broadcast`, or `nullspace` mixes."""
    user_groups: int
    file_groups: int
    sharing: int = 1
    """How many servers share the mixes of a coded cell."""
    reason: str = attribute(default="", compare=False)

    @property
    def servers(self) -> int:
        return self.user_groups * self.file_groups * self.sharing


class _Load(NamedTuple):
    """Counts of vectors: for each server (or for the busiest), then for the whole job."""

    evaluated: Array | int
    mixed: Array | int
    published: Array | int
    transmissions: int
    deliveries: int


class Grid:
    """Cuts users and files into even groups, and counts what each cell of the grid holds.

    It looks only at where the weights are, so it serves any matrix with the same zeros.
    """

    def __init__(self, matrix: csr_array) -> None:
        self.matrix = matrix
        self.row_sizes = np.diff(matrix.indptr)
        self.full = matrix.nnz == matrix.shape[0] * matrix.shape[1]
        self.users = int(np.count_nonzero(self.row_sizes))
        self.files = int(matrix.shape[1] if self.full else np.count_nonzero(self._column_sizes))
        self.dense = 2 * matrix.nnz > self.users * self.files
        self._loads: dict[Choice, _Load] = {}

    @cached_property
    def _column_sizes(self) -> Array:
        return np.bincount(self.matrix.indices, minlength=self.matrix.shape[1])

    @cached_property
    def user_place(self) -> Array:
        """For each non-zero, its user's place among those that want anything."""
        return np.repeat(np.arange(self.users), self.row_sizes[self.row_sizes > 0])

    @cached_property
    def file_place(self) -> Array:
        """Likewise for files, in order of their first user, to keep a user's files together."""
        if self.full:
            return np.asarray(self.matrix.indices, np.int64)
        first = np.full(self.matrix.shape[1], self.users)
        np.minimum.at(first, self.matrix.indices, self.user_place)
        place = np.empty_like(first)
        place[np.argsort(first, kind="stable")] = np.arange(len(first))
        return np.asarray(place[self.matrix.indices])

    def groups(self, choice: Choice) -> tuple[Array, Array]:
        """The user group and the file group of each non-zero."""
        return (
            self.user_place * choice.user_groups // self.users,
            self.file_place * choice.file_groups // self.files,
        )

    def cells(self, choice: Choice) -> Array:
        """The cell of each non-zero. Neighbouring cells share files."""
        row, column = self.groups(choice)
        return np.asarray(column * choice.user_groups + row)

    def load(self, choice: Choice) -> _Load:
        if choice not in self._loads:
            self._loads[choice] = self._count(choice)
        return self._loads[choice]

    def _count(self, choice: Choice) -> _Load:
        down, across = choice.user_groups, choice.file_groups
        height, width = ceil_div(self.users, down), ceil_div(self.files, across)
        if choice.scheme == "nullspace":
            mixes, shared = ceil_div(height, choice.sharing), width - self.users // down
            rate = self.users * across
            return _Load(shared + mixes, mixes * (shared + 1), mixes, rate, rate * height)
        if choice.scheme == "broadcast":
            return _Load(width, 0, width, self.files, self.matrix.nnz)
        if self.full:
            return _Load(width, height * width, height, self.users * across, self.users * across)
        row, column = self.groups(choice)
        cell = row * across + column
        published = _distinct(self.user_place * across + column, cell, down * across)
        evaluated = _distinct(self.file_place * down + row, cell, down * across)
        rate = int(published.sum())
        return _Load(evaluated, np.bincount(cell, minlength=down * across), published, rate, rate)


def _distinct(key: Array, cell: Array, cells: int) -> Array:
    """How many distinct keys each cell has, where a key is only ever in one cell."""
    if key.max() > 16 * len(key):
        return np.bincount(cell[np.unique(key, return_index=True)[1]], minlength=cells)
    cell_of = np.full(key.max() + 1, cells)
    cell_of[key] = cell
    return np.bincount(cell_of, minlength=cells + 1)[:cells]


@cache
def _counts_to_try(top: int) -> tuple[int, ...]:
    """1, 2, 4, …, and `top` halved again and again: few counts, with no wide gap."""
    steps = range(top.bit_length())
    return tuple(sorted({1 << step for step in steps} | {top >> step for step in steps}))


def _candidates(grid: Grid, workers: int) -> Iterator[Choice]:
    for down in _counts_to_try(min(workers, grid.users)):
        height = ceil_div(grid.users, down)
        for across in _counts_to_try(min(workers // down, grid.files)):
            yield Choice("unicast", down, across)
            sharing = min(workers // (down * across), height)
            if (
                grid.dense
                and sharing > 1
                and height <= min(grid.files // across - 1, _MOST_CODED_USERS)
            ):
                yield Choice("nullspace", down, across, sharing)
    for across in _counts_to_try(min(workers, grid.files)):
        yield Choice("broadcast", 1, across)


def _seconds(grid: Grid, choice: Choice, costs: Costs) -> dict[str, float]:
    """The expected time of each stage."""
    load = grid.load(choice)
    size = _VECTOR_BYTES if costs.vector_bytes is None else costs.vector_bytes
    each = _EVALUATION_SECONDS if costs.evaluation_seconds is None else costs.evaluation_seconds
    mixing_rate = _PRODUCT_RATE if grid.dense else _ADDING_RATE
    computing = load.evaluated * (each + size / _ADDING_RATE) + load.mixed * (size / mixing_rate)
    publishing = load.published * (size / (costs.link_rate or _LINK_RATE))
    if isinstance(computing, np.ndarray) and isinstance(publishing, np.ndarray):
        slowest = np.argmax(computing + publishing)
        computing, publishing = computing[slowest], publishing[slowest]
    copies = load.deliveries if costs.copies_per_user else load.transmissions
    # Short transmissions arrive packed, and are added to many users in one product.
    packed = max(1, min(_PACKET_BYTES // max(size, 1), load.transmissions // choice.servers))
    shared = not costs.copies_per_user and load.deliveries > load.transmissions
    adding_rate = min(_ADDING_RATE * (packed if shared else 1), mixing_rate)
    decoding = load.deliveries / (grid.users if costs.copies_per_user else 1) * size / adding_rate
    starting = choice.servers * _SERVER_SECONDS
    if choice.scheme == "nullspace":
        updates = grid.users * grid.files * ceil_div(grid.users, choice.user_groups)
        starting += _ELIMINATION_SECONDS + updates / _ELIMINATION_RATE
    return {
        "computing": float(computing),
        "publishing": float(publishing),
        "delivering": copies * size / costs.delivery_rate + decoding,
        "starting servers": starting,
    }


def choose(grid: Grid, costs: Costs) -> Choice:
    """Pick, by counting alone, the arrangement that should finish first."""
    if not grid.users:
        return Choice("unicast", 1, 1, reason="Every weight is zero, so nothing is sent.")
    workers = max(costs.workers, 1)
    stages = {choice: _seconds(grid, choice, costs) for choice in _candidates(grid, workers)}
    best = min(stages, key=lambda choice: sum(stages[choice].values()))
    what = {"unicast": "Per-user sums", "broadcast": "Raw outputs", "nullspace": "Coded mixes"}
    known = costs.evaluation_seconds is not None and costs.vector_bytes is not None
    longest = max(stages[best], key=stages[best].__getitem__)
    why = (
        f"in about {sum(stages[best].values()):.2g} s, with {longest} the largest part"
        if known
        else "assuming a costly function until it has been measured"
    )
    reason = (
        f"{what[best.scheme]} from {best.servers} of {workers} workers ({best.user_groups} × "
        f"{best.file_groups} groups of users and files) should finish first, {why}."
    )
    return replace(best, reason=reason)


def build(matrix: csr_array, field: Field, choice: Choice) -> Plan:
    """The plan of a choice. Its capacity and fanout are those of its largest servers."""
    problem = Problem.of(matrix, field, Limits())
    reason = choice.reason or "The arrangement was given."
    if not problem.matrix.nnz:
        return Plan(problem, "unicast", join([]), reason=reason)
    has_algebra = isinstance(field, ExactField) or matrix.dtype.kind in "fc"
    if choice.scheme == "nullspace" and not has_algebra:
        choice = Choice("unicast", choice.user_groups * choice.sharing, choice.file_groups)
    grid = Grid(problem.matrix)
    if choice.scheme == "nullspace":
        factors, server = _coded(problem, choice, grid.cells(choice))
    elif choice.scheme == "broadcast":
        group_of = np.zeros(matrix.shape[1], np.int64)
        group_of[problem.files] = grid.groups(choice)[1]
        columns = problem.transpose
        factors, server = _sums(columns, group_of[columns.users])
        factors = factors.transpose()
    elif grid.full:
        factors, server = _full_sums(problem, choice)
    else:
        factors, server = _sums(problem, grid.cells(choice))
    server = np.cumsum(np.bincount(server) > 0)[server] - 1
    if grid.full and choice.scheme != "nullspace":
        capacity = ceil_div(grid.files, choice.file_groups)
        fanout = ceil_div(grid.users, choice.user_groups)
    else:
        capacity, fanout = (
            int(np.diff(union(lines.matrix(width), server).indptr).max())
            for lines, width in zip((factors.mixed, factors.heard), matrix.shape[::-1], strict=True)
        )
    problem = replace(problem, capacity=capacity, fanout=fanout)
    return Plan(problem, choice.scheme, factors, server, reason)


def _sums(problem: Problem, cell: Array) -> tuple[Factors, Array]:
    """One sum for each user in each cell, and the cell of each sum."""
    key = problem.users * (int(cell.max()) + 1) + cell
    files, weights = problem.files, problem.matrix.data
    if not problem.full:
        order = np.argsort(key, kind="stable")
        key, cell, files, weights = key[order], cell[order], files[order], weights[order]
    bounds = np.concatenate([[0], np.flatnonzero(key[1:] != key[:-1]) + 1, [len(key)]])
    starts = bounds[:-1]
    heard = Lines.units(problem.users[starts], like=weights)
    mixed = Lines(np.diff(bounds), files, weights)
    return Factors(heard, mixed, np.full(len(starts), UNCODED)), cell[starts]


def _full_sums(problem: Problem, choice: Choice) -> tuple[Factors, Array]:
    """`_sums` for a matrix with no zeros, whose weights need not be looked at."""
    users, files = problem.matrix.shape
    widths = np.bincount(np.arange(files) * choice.file_groups // files)
    groups = np.flatnonzero(widths)
    user, group = np.repeat(np.arange(users), len(groups)), np.tile(groups, users)
    heard = Lines.units(user, like=problem.matrix.data)
    mixed = Lines(widths[group], problem.files, problem.matrix.data)
    cell = group * choice.user_groups + user * choice.user_groups // users
    return Factors(heard, mixed, np.full(len(user), UNCODED)), cell


def _coded(problem: Problem, choice: Choice, cell: Array) -> tuple[Factors, Array]:
    """Code each cell as one tile, and deal its mixes out to the cell's servers."""
    parts, servers = [], []
    for number in np.flatnonzero(np.bincount(cell)):
        part = problem.only(cell == number)
        [tile] = gather(part, np.zeros(part.matrix.nnz, np.int64))
        _, height, width = tile.weights.shape
        narrowest = max(width - height + 1, 1)
        parts.append(code_tiles(problem, tile, narrowest))
        servers.append(number * choice.sharing + np.arange(parts[-1].rate) % choice.sharing)
    return join(parts), np.concatenate(servers)
