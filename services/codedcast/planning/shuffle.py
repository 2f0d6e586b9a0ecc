"""The shuffle of Coded MapReduce (Li, Maddah-Ali, Yu and Avestimehr), for values of any size."""

import functools
import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from codedcast.errors import InputError
from codedcast.fields import Array

Nodes = tuple[int, ...]

SHUFFLE_SCHEMES = ("auto", "coded", "uncoded")
MOST_NODES = 256
MOST_SUBSET_PAIRS = 100_000
MOST_VALUES = 20_000_000


@functools.lru_cache(16)
def _subsets(nodes: int, size: int) -> list[Nodes]:
    """All subsets, each followed by its rotations, so that any first few load nodes evenly."""
    turned = (
        tuple(sorted((node + turn) % nodes for node in subset))
        for subset in itertools.combinations(range(nodes), size)
        for turn in range(nodes)
    )
    return list(dict.fromkeys(turned))


@dataclass(frozen=True)
class Layout:
    """Files are dealt to the r-subsets of nodes, and partitions to the s-subsets."""

    nodes: int
    partitions: int
    redundancy: int
    replicas: int

    def check(self, files: int) -> None:
        for name, value in vars(self).items():
            if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < 1:
                raise InputError(f"{name} must be a whole number of at least 1, not {value!r}")
        n, r, s = self.nodes, self.redundancy, self.replicas
        if n > MOST_NODES:
            raise InputError(f"nodes must be at most {MOST_NODES}, not {n}")
        if max(r, s) > n:
            raise InputError(f"redundancy ({r}) and replicas ({s}) can't exceed nodes ({n})")
        if files * self.partitions > MOST_VALUES:
            raise InputError(
                f"{files:,} files × {self.partitions:,} partitions is over the limit of "
                f"{MOST_VALUES:,} intermediate values"
            )
        if (pairs := math.comb(n, r) * math.comb(n, s)) > MOST_SUBSET_PAIRS:
            fits = [
                (fewer_s, fewer_r)
                for fewer_s, fewer_r in itertools.product(range(1, s + 1), range(1, r + 1))
                if math.comb(n, fewer_r) * math.comb(n, fewer_s) <= MOST_SUBSET_PAIRS
            ]
            replicas, redundancy = max(fits)
            raise InputError(
                f"nodes={n}, redundancy={r} and replicas={s} make {pairs:,} pairs of subsets, and "
                f"the limit is {MOST_SUBSET_PAIRS:,}; redundancy={redundancy} with "
                f"replicas={replicas} works"
            )

    @property
    def batches(self) -> list[Nodes]:
        return _subsets(self.nodes, self.redundancy)

    @property
    def groups(self) -> list[Nodes]:
        return _subsets(self.nodes, self.replicas)

    def files_of(self, node: int, files: int) -> list[int]:
        batches = self.batches
        return [file for file in range(files) if node in batches[file % len(batches)]]

    def partitions_of(self, node: int) -> list[int]:
        return [it for it in range(self.partitions) if node in self.reducers_of(it)]

    def reducers_of(self, partition: int) -> Nodes:
        return self.groups[partition % len(self.groups)]

    def partition_order(self) -> Array:
        """The order of a file's values in its blob: each group's partitions lie together."""
        return np.argsort(np.arange(self.partitions) % len(self.groups), kind="stable")


class Bundle(NamedTuple):
    """U(S, P): the values that just the nodes of P have, and that just the rest of S needs."""

    holders: Nodes
    needers: Nodes
    batch: int
    groups: tuple[int, ...]
    size: int


class Segment(NamedTuple):
    """The share of a bundle that one of its holders sends."""

    bundle: Bundle
    start: int
    size: int


class Multicast(NamedTuple):
    """Row i mixes segment j with weight (j+1)^i, and is cut off at `rows[i]` bytes."""

    sender: int
    receivers: Nodes
    segments: tuple[Segment, ...]
    rows: tuple[int, ...]

    @property
    def name(self) -> str:
        first = self.segments[0].bundle
        return f"{self.sender}{first.holders}{first.needers}"

    @property
    def symbol_bytes(self) -> int:
        return _symbol_bytes(len(self.segments))

    @property
    def padding(self) -> int:
        """The bytes beyond what the average receiver gains."""
        gained = sum(segment.size * len(segment.bundle.needers) for segment in self.segments)
        return sum(self.rows) - gained // len(self.receivers)


def _symbol_bytes(segments: int) -> int:
    """Each segment needs a non-zero element of its own, from GF(2^8) or else GF(2^16)."""
    return 1 if segments < 256 else 2


def group_sizes(layout: Layout, sizes: Array) -> Array:
    """From files × partitions to files × groups, for the groups that have partitions."""
    count = min(len(layout.groups), layout.partitions)
    totals = np.zeros((len(sizes), count), np.int64)
    np.add.at(totals.T, np.arange(layout.partitions) % count, sizes.T)
    return totals


def _bundles(layout: Layout, sizes: Array, node: int | None) -> dict[Nodes, list[Bundle]]:
    """The bundles of each set S, or of each that holds `node`."""
    by_file = group_sizes(layout, sizes)
    batches, groups = layout.batches, layout.groups[: by_file.shape[1]]
    by_batch = np.zeros((min(len(batches), len(sizes)), len(groups)), np.int64)
    np.add.at(by_batch, np.arange(len(sizes)) % len(batches), by_file)
    with_node = [group for group, reducers in enumerate(groups) if node in reducers]
    found: dict[Nodes, list[Bundle]] = defaultdict(list)
    for batch, row in enumerate(by_batch.tolist()):
        holders = batches[batch]
        wanted: dict[Nodes, list[int]] = defaultdict(list)
        for group in range(len(groups)) if node is None or node in holders else with_node:
            needers = tuple(it for it in groups[group] if it not in holders)
            if needers and row[group]:
                wanted[needers].append(group)
        for needers, members in wanted.items():
            bundle = Bundle(holders, needers, batch, tuple(members), sum(row[g] for g in members))
            found[tuple(sorted(holders + needers))].append(bundle)
    return found


def _segment(bundle: Bundle, sender: int) -> Segment:
    place, shares = bundle.holders.index(sender), len(bundle.holders)
    start = bundle.size * place // shares
    return Segment(bundle, start, bundle.size * (place + 1) // shares - start)


def _mix(sender: int, segments: list[Segment]) -> Multicast:
    """Row i need only be as long as the i-th longest segment that some receiver lacks."""
    longest_first = sorted(segments, key=operator.attrgetter("size"), reverse=True)
    unit = _symbol_bytes(len(segments))
    lacking: dict[int, int] = {}
    rows: list[int] = []
    for bundle, _, size in longest_first:
        for receiver in bundle.needers:
            count = lacking[receiver] = lacking.get(receiver, 0) + 1
            if count > len(rows):
                rows.append(size + -size % unit)
    return Multicast(sender, tuple(sorted(lacking)), tuple(segments), tuple(rows))


def multicasts(
    layout: Layout, sizes: Array, *, coded: bool, node: int | None = None, sent: bool = True
) -> Iterator[Multicast]:
    """The whole shuffle for values of `sizes`, or what `node` sends or hears, in a fixed order."""
    for members, bundles in _bundles(layout, sizes, node).items():
        for sender in (it for it in members if node is None or (it == node) == sent):
            held = (_segment(bundle, sender) for bundle in bundles if sender in bundle.holders)
            segments = [segment for segment in held if segment.size]
            for mixed in [segments] if coded and segments else ([it] for it in segments):
                multicast = _mix(sender, mixed)
                if sent or node in multicast.receivers:
                    yield multicast


def uncoded_bytes(layout: Layout, sizes: Array) -> int:
    """What is published if each bundle is multicast as it is."""
    return sum(it.size for bundles in _bundles(layout, sizes, None).values() for it in bundles)
