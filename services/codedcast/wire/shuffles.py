"""A MapReduce job's layout and tables, as they travel."""

from collections.abc import Iterator

import numpy as np

from codedcast.fields import Array
from codedcast.planning.shuffle import Layout, Multicast, multicasts
from codedcast.wire import pb
from codedcast.wire.arrays import pack_vector, unpack_vector


def unpack_layout(layout: pb.MapReduce) -> Layout:
    return Layout(layout.nodes, layout.partitions, layout.redundancy, layout.replicas)


def pack_table(table: Array) -> pb.Vector:
    return pack_vector(table.astype(np.min_scalar_type(table.max(initial=0))))


def unpack_table(table: pb.Vector, partitions: int) -> Array:
    return unpack_vector(table).astype(np.int64).reshape(-1, partitions)


class View:
    """One node's part in the shuffle."""

    def __init__(self, view: pb.ShuffleView) -> None:
        self.node = view.node
        self.layout = unpack_layout(view.layout)
        self.sizes = unpack_table(view.sizes, self.layout.partitions)
        self.files = self.layout.files_of(self.node, len(self.sizes))
        self._coded = view.coded

    def multicasts(self, *, sent: bool) -> Iterator[Multicast]:
        return multicasts(self.layout, self.sizes, coded=self._coded, node=self.node, sent=sent)
