"""Send each weight uncoded, in its user's sum or by its file's broadcast, in few transmissions.

Users and files are the nodes of a graph, and the weights its edges. Each edge is given to one of
its ends, and a node pays one transmission for every M edges (a user) or Δ edges (a file).
"""

import numpy as np

from codedcast.fields.base import Array
from codedcast.planning.cancellation import check_cancelled
from codedcast.planning.factors import Factors, ceil_div, join, offsets, owners, places
from codedcast.planning.problem import Problem
from codedcast.planning.schemes.classic import broadcast, unicast

# Work is counted in edges looked at: by one search for a spare slot, and by each whole stage.
_SEARCH_WORK = 150
_CLOSING_WORK = 10_000_000
_TRADING_WORK = 250_000
_TRADING_ROUNDS = 4
_MOST_EDGES = 1_000_000
_NEGLIGIBLE, _LARGE_RATE = 0.005, 5_000


def least_uncoded_rate(problem: Problem) -> int:
    return ceil_div(problem.matrix.nnz, max(problem.capacity, problem.fanout))


def cover(problem: Problem, other_rate: int = 0) -> Factors:
    """Start with every sum and every broadcast, and close the emptiest while the rest can cope.

    `other_rate` is that of the rest of the plan, beside which a saving may be too small to seek.
    """
    if not problem.matrix.nnz:
        return join([])
    rates, least = problem.uncoded_rates, least_uncoded_rate(problem)
    plain = min(rates.values())
    negligible = _NEGLIGIBLE * (plain + other_rate) if plain + other_rate > _LARGE_RATE else 0
    if plain - least <= negligible and (problem.full or negligible):
        return (unicast if rates["unicast"] == plain else broadcast)(problem)
    users, files = problem.matrix.shape
    degrees = np.concatenate([problem.row_sizes, problem.column_sizes])
    limits = np.repeat([problem.capacity, problem.fanout], [users, files])
    paid = -(-degrees // limits)
    fill = degrees / np.maximum(paid, 1)
    user, file = problem.users, problem.files.astype(np.int64) + users
    owner = np.where(fill[user] >= fill[file], user, file)
    if problem.matrix.nnz <= _MOST_EDGES:
        graph = _Graph(user, file, owner, limits, paid)
        # Where nodes have many edges, the first, short paths already leave few slots spare.
        budget = _CLOSING_WORK // (4 if problem.large and problem.fill > 1 / 32 else 1)
        node = owners(paid)
        holds = np.minimum(degrees[node] - places(paid) * limits[node], limits[node])
        share = np.bincount(owner, minlength=len(degrees))[node] / degrees[node]
        for each in node[np.lexsort((degrees[node], share, holds))].tolist():
            check_cancelled()
            if graph.work > budget:
                break
            graph.close_unless_stuck(each)
        graph.trade(np.argsort(-fill, kind="stable")[: np.count_nonzero(fill > 1)].tolist())
        owner = np.array(graph.owner)
    return join([unicast(problem.only(owner == user)), broadcast(problem.only(owner == file))])


class _Graph:
    """The owner of each edge, and the transmissions that each node pays for, during one search."""

    def __init__(self, user: Array, file: Array, owner: Array, limits: Array, paid: Array) -> None:
        nodes = np.concatenate([user, file])
        self.owner: list[int] = owner.tolist()
        self.work = 0
        self._ends: list[int] = (user + file).tolist()
        self._edges: list[int] = (np.argsort(nodes, kind="stable") % len(user)).tolist()
        self._bounds: list[int] = offsets(np.bincount(nodes, minlength=len(paid))).tolist()
        self._limit: list[int] = limits.tolist()
        self._paid: list[int] = paid.tolist()
        self._spare: list[int] = (paid * limits - np.bincount(owner, minlength=len(paid))).tolist()
        self._stuck: set[int] = set()

    def close_unless_stuck(self, node: int) -> None:
        if node not in self._stuck and not self._close(node):
            self._stuck.add(node)

    def trade(self, nodes: list[int]) -> None:
        """Open a transmission at each node in turn, and keep it if any next to it can then close.

        An even trade is kept too, since it moves spare slots to where a later one may use them.
        """
        enough = self.work + _TRADING_WORK
        for node in nodes * _TRADING_ROUNDS:
            if self.work > enough:
                return
            limit = self._limit[node]
            givers = [self.owner[edge] for edge in self._around(node) if self.owner[edge] != node]
            if len(givers) < 2:
                continue
            self._buy(node, 1)
            closed = False
            for giver in sorted(givers, key=self._excess)[: limit + 1]:
                if self._excess(giver) <= limit:
                    closed |= self._close(giver)
            if not closed:
                self._buy(node, -1)

    def _excess(self, node: int) -> int:
        """The edges that the node must pass on to close a transmission."""
        return self._limit[node] - self._spare[node]

    def _around(self, node: int) -> list[int]:
        edges = self._edges[self._bounds[node] : self._bounds[node + 1]]
        self.work += len(edges)
        return edges

    def _buy(self, node: int, transmissions: int) -> None:
        self._paid[node] += transmissions
        self._spare[node] += transmissions * self._limit[node]

    def _close(self, node: int) -> bool:
        """Drop one of the node's transmissions if its edges can be passed on, or change nothing."""
        if not self._paid[node]:
            return False
        self._buy(node, -1)
        flipped = self._pass_to_neighbours(node)
        while self._spare[node] < 0:
            path = self._path_to_spare(node)
            if not path:
                self._flip(flipped)
                self._buy(node, 1)
                return False
            self._flip(path)
            flipped += path
        return True

    def _pass_to_neighbours(self, node: int) -> list[int]:
        """Find all the paths of one edge in a single pass, until the node has no excess."""
        owner, ends, spare = self.owner, self._ends, self._spare
        flipped = []
        for edge in self._around(node) if spare[node] < -1 else ():
            if owner[edge] == node and spare[other := ends[edge] - node] > 0:
                owner[edge] = other
                spare[other] -= 1
                spare[node] += 1
                flipped.append(edge)
                if not spare[node]:
                    break
        return flipped

    def _flip(self, edges: list[int]) -> None:
        """Give each edge to its other end."""
        for edge in edges:
            self._spare[self.owner[edge]] += 1
            self.owner[edge] = self._ends[edge] - self.owner[edge]
            self._spare[self.owner[edge]] -= 1

    def _path_to_spare(self, start: int) -> list[int]:
        """An augmenting path: edges, each held by the node before it, that end at a spare slot."""
        owner, ends, spare = self.owner, self._ends, self._spare
        reached_by, queue, enough = {start: -1}, [start], self.work + _SEARCH_WORK
        for node in queue:
            for edge in self._around(node):
                if owner[edge] != node or (other := ends[edge] - node) in reached_by:
                    continue
                reached_by[other] = edge
                if spare[other] > 0:
                    path = []
                    while other != start:
                        path.append(reached_by[other])
                        other = owner[path[-1]]
                    return path
                queue.append(other)
            if self.work > enough:
                break
        return []
