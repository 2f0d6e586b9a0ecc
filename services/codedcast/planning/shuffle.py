"""The shuffle of Coded MapReduce (Li, Maddah-Ali, Yu and Avestimehr), for values of any size."""

import functools
import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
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
    found: dict[Nodes, None] = {}
    for subset in itertools.combinations(range(nodes), size):
        rotated = subset
        while rotated not in found:
            found[rotated] = None
            rotated = tuple(sorted((node + 1) % nodes for node in rotated))
    return list(found)


@functools.lru_cache(16)
def _membership(nodes: int, size: int) -> Array:
    """Nodes × subsets: whether each node is in each subset."""
    subsets = np.array(_subsets(nodes, size))
    member = np.zeros((nodes, len(subsets)), bool)
    member[subsets.T, np.arange(len(subsets))] = True
    return member


@dataclass(frozen=True)
class Layout:
    """Which nodes map each file, and which reduce each partition.

    A batch is the files that one subset of r = `redundancy` nodes maps. A group is the partitions
    that one subset of s = `replicas` nodes reduces. Both are dealt out in turn.
    """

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
        """The nodes that map each batch."""
        return _subsets(self.nodes, self.redundancy)

    @property
    def groups(self) -> list[Nodes]:
        """The nodes that reduce each group."""
        return _subsets(self.nodes, self.replicas)

    @property
    def group_count(self) -> int:
        """How many groups have any partitions."""
        return min(len(self.groups), self.partitions)

    def deal(self, files: int) -> Array:
        """The batch of each file."""
        return np.arange(files) % len(self.batches)

    def files_of(self, node: int, files: int) -> list[int]:
        return _indices(_membership(self.nodes, self.redundancy)[node][self.deal(files)])

    def groups_of(self, node: int) -> list[int]:
        return _indices(_membership(self.nodes, self.replicas)[node][: self.partitions])

    def partitions_of(self, node: int) -> list[int]:
        member = _membership(self.nodes, self.replicas)[node]
        return _indices(member[np.arange(self.partitions) % len(member)])

    def reducers_of(self, partition: int) -> Nodes:
        return self.groups[partition % len(self.groups)]

    def partition_order(self) -> Array:
        """The order of a file's values in its blob: each group's partitions lie together."""
        return np.argsort(np.arange(self.partitions) % len(self.groups), kind="stable")


def _indices(mask: Array) -> list[int]:
    indices: list[int] = np.flatnonzero(mask).tolist()
    return indices


class Bundle(NamedTuple):
    """The values that only `holders` have mapped and that only `needers` lack."""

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
    """One message of the shuffle, from which each receiver decodes the segments that it lacks.

    Row i mixes segment j with weight (j+1)^i, and is cut off at `rows[i]` bytes.
    """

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
    """Add up a table of files × partitions to one of files × groups."""
    count = layout.group_count
    padded = np.pad(sizes, ((0, 0), (0, -layout.partitions % count)))
    return np.asarray(padded.reshape(len(sizes), padded.shape[1] // count, count).sum(axis=1))


def batch_sizes(layout: Layout, sizes: Array) -> dict[tuple[int, int], int]:
    """The bytes that each batch has for each group, where it has any."""
    totals = np.zeros((len(layout.batches), layout.group_count), np.int64)
    np.add.at(totals, layout.deal(len(sizes)), group_sizes(layout, sizes))
    cells = map(tuple, np.argwhere(totals).tolist())
    return dict(zip(cells, totals[totals > 0].tolist(), strict=True))


def find_bundles(layout: Layout, totals: Mapping[tuple[int, int], int]) -> list[list[Bundle]]:
    """The bundles that each set of nodes exchanges, given the bytes by batch and group."""
    batches, groups = layout.batches, layout.groups
    found: dict[Nodes, list[Bundle]] = defaultdict(list)
    for batch, cells in itertools.groupby(sorted(totals), operator.itemgetter(0)):
        holders = batches[batch]
        holds = set(holders).__contains__
        wanted: dict[Nodes, list[int]] = defaultdict(list)
        for _, group in cells:
            if needers := tuple(itertools.filterfalse(holds, groups[group])):
                wanted[needers].append(group)
        for needers, members in wanted.items():
            size = sum(totals[batch, group] for group in members)
            bundle = Bundle(holders, needers, batch, tuple(members), size)
            found[tuple(sorted(holders + needers))].append(bundle)
    return list(found.values())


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


def exchange(bundles: list[Bundle], senders: Iterable[int], *, coded: bool) -> Iterator[Multicast]:
    """What `senders` multicast of one set's bundles, in a fixed order."""
    for sender in senders:
        held = (_segment(bundle, sender) for bundle in bundles if sender in bundle.holders)
        segments = [segment for segment in held if segment.size]
        for mixed in [segments] if coded and segments else ([it] for it in segments):
            yield _mix(sender, mixed)


def members_of(bundles: list[Bundle]) -> list[int]:
    """The set of nodes that exchanges these bundles."""
    return sorted(bundles[0].holders + bundles[0].needers)


def multicasts(layout: Layout, sizes: Array, *, coded: bool) -> Iterator[Multicast]:
    """The whole shuffle, for values of `sizes`."""
    for bundles in find_bundles(layout, batch_sizes(layout, sizes)):
        yield from exchange(bundles, members_of(bundles), coded=coded)


def uncoded_bytes(layout: Layout, sizes: Array) -> int:
    """What is published if each bundle is multicast as it is."""
    return sum(it.size for own in find_bundles(layout, batch_sizes(layout, sizes)) for it in own)
