"""A finished plan: who computes what, and who hears which mix."""

import copy
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy.sparse import csr_array

from codedcast.fields.base import Array
from codedcast.planning import bounds
from codedcast.planning.factors import Factors, Lines, offsets
from codedcast.planning.packing import pack, union
from codedcast.planning.problem import Problem
from codedcast.planning.schemes.classic import CLASSIC

CUSTOM = "custom"
"""The scheme of a plan made from a caller's own factors."""


class Server(NamedTuple):
    """One role in a plan, as ascending indices."""

    subfunctions: tuple[int, ...]
    users: tuple[int, ...]
    transmissions: tuple[int, ...]


class Plan:
    """A factorisation D = C·A of the demands, and the server of each transmission."""

    def __init__(
        self,
        problem: Problem,
        scheme: str,
        factors: Factors,
        server_of: Array | None = None,
        reason: str = "",
    ) -> None:
        users, files = problem.matrix.shape
        self.problem = problem
        self.scheme = scheme
        self.reason = reason
        """Why a plan made for time was chosen. Empty for plans made under limits."""
        self.field = problem.field.name
        self.capacity = problem.capacity
        self.fanout = problem.fanout
        self.rate = factors.rate
        self.piece_of = factors.piece
        """For each transmission, the tile or strip that it belongs to, or -1."""
        self.encoding = _canonical(factors.mixed.matrix(files), problem)
        """A, R × K: what each transmission mixes."""
        self.listeners = _canonical(factors.heard.matrix(users), problem)
        """Cᵀ, R × L: who hears each transmission."""
        self.deliveries = int(self.listeners.nnz)
        if server_of is not None:
            self.server_of = server_of

    @property
    def factors(self) -> Factors:
        return Factors(Lines.of_rows(self.listeners), Lines.of_rows(self.encoding), self.piece_of)

    @cached_property
    def decoding(self) -> csr_array:
        """C, L × R: the weights with which each user adds what it hears."""
        return self.listeners.T.tocsr()

    @cached_property
    def server_of(self) -> Array:
        """Each transmission's server. Servers with neighbouring numbers share subfunctions."""
        return pack(self.listeners, self.encoding, self.capacity, self.fanout)

    @property
    def server_count(self) -> int:
        return int(self.server_of.max(initial=-1)) + 1

    @cached_property
    def servers(self) -> tuple[Server, ...]:
        columns = []
        for lines in self.encoding, self.listeners:
            touched = union(lines, self.server_of).sorted_indices()
            columns.append(_tuples(touched.indices, touched.indptr))
        order = np.argsort(self.server_of, kind="stable")
        columns.append(_tuples(order, offsets(np.bincount(self.server_of))))
        return tuple(map(Server, *columns))

    @cached_property
    def evaluations(self) -> int:
        return int(union(self.encoding, self.server_of).nnz)

    @cached_property
    def uncoded(self) -> bool:
        """Whether each weight reaches its user by one path, and nothing has to cancel."""
        paths = np.diff(self.listeners.indptr).astype(np.int64) @ np.diff(self.encoding.indptr)
        return bool(paths == self.problem.matrix.nnz)

    @cached_property
    def plain(self) -> bool:
        """Whether each transmission is one user's own sum or a raw output, and needs no check."""
        if self.scheme == CUSTOM or not self.uncoded:
            return False
        sums, raw = (
            (np.diff(lines.indptr) == 1) & (lines.data[lines.indptr[:-1]] == 1)
            for lines in (self.listeners, self.encoding)
        )
        return bool((sums | raw).all())

    def with_values(self, problem: Problem, listeners: csr_array, encoding: csr_array) -> Self:
        """A plan of the same form for other weights. It keeps the servers and the counts."""
        _ = self.server_of, self.alternatives, self.plain
        twin = copy.copy(self)
        twin.problem, twin.field = problem, problem.field.name
        twin.listeners, twin.encoding = listeners, encoding
        for name in "decoding", "lower_bound", "converse":
            vars(twin).pop(name, None)
        return twin

    @cached_property
    def lower_bound(self) -> int:
        """No plan for this matrix and these limits has a lower rate."""
        return bounds.lower_bound(self.problem, self.rate)

    @cached_property
    def converse(self) -> int:
        """Some matrix of this shape needs this rate. A sparse or low-rank one may need less."""
        users, files = map(int, self.problem.matrix.shape)
        return bounds.converse(users, files, self.capacity, self.fanout, self.problem.field.order)

    @cached_property
    def alternatives(self) -> dict[str, int]:
        """The rates of the classic schemes: only the uncoded ones, for a plan made for time."""
        rates = self.problem.uncoded_rates
        if not self.reason:
            rates |= {name: CLASSIC[name](self.problem).rate for name in CLASSIC.keys() - rates}
        return dict(sorted(rates.items()))

    def __repr__(self) -> str:
        users, files = self.problem.matrix.shape
        return (
            f"<Plan {self.scheme} over {self.field}: {users} users, {files} subfunctions, "
            f"{self.rate} transmissions from {self.server_count} servers>"
        )


def _canonical(lines: csr_array, problem: Problem) -> csr_array:
    lines = lines.astype(problem.matrix.dtype, copy=False)
    return lines if lines.has_sorted_indices else lines.sorted_indices()


def _tuples(values: Array, bounds: Array) -> list[tuple[int, ...]]:
    flat = values.tolist()
    return [tuple(flat[start:end]) for start, end in pairwise(bounds.tolist())]
