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
from codedcast.planning.limits import is_count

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
            if not is_count(value):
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
        if not self.fits:
            fitting = self.within(n, r)
            raise InputError(
                f"nodes={n}, redundancy={r} and replicas={s} make {self._pairs:,} pairs of "
                f"subsets, and the limit is {MOST_SUBSET_PAIRS:,}; redundancy="
                f"{fitting.redundancy} with replicas={fitting.replicas} works"
            )

    @property
    def _pairs(self) -> int:
        return math.comb(self.nodes, self.redundancy) * math.comb(self.nodes, self.replicas)

    @property
    def fits(self) -> bool:
        """Whether the shuffle has few enough pairs of a batch and a group to be planned."""
        return self._pairs <= MOST_SUBSET_PAIRS

    def within(self, nodes: int, copies: int) -> "Layout":
        """The nearest layout that fits on `nodes`, and maps each file at most `copies` times."""
        replicas = range(min(self.replicas, nodes), 0, -1)
        redundancies = range(min(self.redundancy, copies), 0, -1)
        smaller = (Layout(nodes, self.partitions, r, s) for s in replicas for r in redundancies)
        return next((it for it in smaller if it.fits), Layout(nodes, self.partitions, 1, 1))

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

    def deal_to_holders(self, holds: Array) -> Array:
        """A batch for each file whose nodes all have it, given a table of nodes × files.

        The files that have the same holders are dealt in turn to the batches of those nodes.
        """
        member = _membership(self.nodes, self.redundancy)
        patterns, pattern_of = np.unique(holds, axis=1, return_inverse=True)
        by_pattern = np.argsort(pattern_of.ravel(), kind="stable")
        ends = np.cumsum(np.bincount(pattern_of.ravel()))[:-1]
        batch_of = np.empty(holds.shape[1], np.int64)
        for holders, files in zip(patterns.T, np.split(by_pattern, ends), strict=True):
            batches = np.flatnonzero(member[holders].sum(axis=0) == self.redundancy)
            batch_of[files] = batches[(files[0] + np.arange(len(files))) % len(batches)]
        return batch_of

    def files_of(self, node: int, batch_of: Array) -> list[int]:
        return _indices(_membership(self.nodes, self.redundancy)[node][batch_of])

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


class Shuffle(NamedTuple):
    """The plan of a whole shuffle."""

    coded: bool
    multicasts: list[Multicast]
    uncoded_bytes: int
    """What would be published if each bundle were multicast as it is."""

    @property
    def size(self) -> int:
        return sum(sum(it.rows) for it in self.multicasts)


def _symbol_bytes(segments: int) -> int:
    """Each segment needs a non-zero element of its own, from GF(2^8) or else GF(2^16)."""
    return 1 if segments < 256 else 2


def group_sizes(layout: Layout, sizes: Array) -> Array:
    """Add up a table of files × partitions to one of files × groups."""
    count = layout.group_count
    padded = np.pad(sizes, ((0, 0), (0, -layout.partitions % count)))
    return np.asarray(padded.reshape(len(sizes), padded.shape[1] // count, count).sum(axis=1))


def batch_sizes(layout: Layout, by_group: Array, batch_of: Array) -> dict[tuple[int, int], int]:
    """The bytes that each batch has for each group, where it has any."""
    totals = np.zeros((len(layout.batches), layout.group_count), np.int64)
    np.add.at(totals, batch_of, by_group)
    cells = [(batch, group) for batch, group in np.argwhere(totals).tolist()]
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


def plan_shuffle(layout: Layout, by_group: Array, batch_of: Array, scheme: str) -> Shuffle:
    """`by_group` has the bytes of files × groups. "auto" codes only where that sends fewer."""
    sets = find_bundles(layout, batch_sizes(layout, by_group, batch_of))
    uncoded_bytes = sum(bundle.size for bundles in sets for bundle in bundles)

    def plan(coded: bool) -> Shuffle:
        each = (exchange(it, sorted(it[0].holders + it[0].needers), coded=coded) for it in sets)
        return Shuffle(coded, list(itertools.chain.from_iterable(each)), uncoded_bytes)

    # With one copy of each file, no receiver has anything to subtract from a mix.
    if scheme == "uncoded" or (scheme == "auto" and layout.redundancy == layout.replicas == 1):
        return plan(coded=False)
    shuffle = plan(coded=True)
    return shuffle if scheme == "coded" or shuffle.size < uncoded_bytes else plan(coded=False)
