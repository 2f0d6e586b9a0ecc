"""A MapReduce job's layout and tables, as they travel."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from codedcast.fields import Array
from codedcast.planning.shuffle import Layout, Multicast, exchange, find_bundles
from codedcast.wire import pb
from codedcast.wire.arrays import pack_vector, unpack_vector


def unpack_layout(layout: pb.MapReduce) -> Layout:
    return Layout(layout.nodes, layout.partitions, layout.redundancy, layout.replicas)


def pack_table(table: Array) -> pb.Vector:
    return pack_vector(table.astype(np.min_scalar_type(table.max(initial=0))))


def unpack_table(table: pb.Vector, rows: int) -> Array:
    return unpack_vector(table).astype(np.int64).reshape(rows, -1 if rows else 0)


class View:
    """What one node knows of the shuffle. A shuffle or reduce task makes it from its message.

    A run is one file's values for one group of partitions. The node knows the size of each run
    that it has mapped or must reduce, which is enough to work out what it sends and hears.
    """

    def __init__(self, view: pb.ShuffleView) -> None:
        self.node, self._coded = view.node, view.coded
        layout = self.layout = unpack_layout(view.layout)
        batch_of = unpack_vector(view.batch_of)
        self.file_count = len(batch_of)
        self.files, self.groups = layout.files_of(self.node, batch_of), layout.groups_of(self.node)
        self.held = unpack_table(view.sizes, len(self.files))
        """The sizes of the runs that the node has mapped: its files × all groups."""
        self.runs: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)
        """By batch and group, the size of each file's run that is not empty, in file order."""
        for row, group, size in _cells(self.held):
            self.runs[batch_of.item(self.files[row]), group][self.files[row]] = size
        for file, column, size in _cells(unpack_table(view.wanted, self.file_count)):
            self.runs[batch_of.item(file), self.groups[column]][file] = size
        totals = {cell: sum(sizes.values()) for cell, sizes in self.runs.items()}
        self._bundles = find_bundles(layout, totals)

    def sent(self) -> Iterator[Multicast]:
        for bundles in self._bundles:
            yield from exchange(bundles, [self.node], coded=self._coded)

    def heard(self) -> Iterator[Multicast]:
        """In the order in which the master lists them."""
        for bundles in self._bundles:
            lacking = [it for it in bundles if self.node in it.needers]
            senders = sorted({holder for it in lacking for holder in it.holders})
            for multicast in exchange(bundles, senders, coded=self._coded):
                if self.node in multicast.receivers:
                    yield multicast


def _cells(table: Array) -> Iterator[tuple[int, int, int]]:
    """The row, column and value of each entry that is not zero."""
    rows, columns = np.nonzero(table)
    return zip(rows.tolist(), columns.tolist(), table[rows, columns].tolist(), strict=True)
