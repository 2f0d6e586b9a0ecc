"""The three tasks of a MapReduce node. Each takes blobs in and gives blobs out."""

import functools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from codedcast.errors import InputError
from codedcast.fields import Array
from codedcast.planning.shuffle import Bundle, Multicast, Segment, group_sizes
from codedcast.storage.blobs import Stored, read
from codedcast.tasks import coding, keyed
from codedcast.tasks.order import KEEP, Emission, Emissions, Order
from codedcast.wire import pb, values
from codedcast.wire.blobs import Blob, content_key, multicast_key, pieces
from codedcast.wire.shuffles import View, pack_table, unpack_layout, unpack_table

_MOST_OPEN_FILES = 128


def map_files(order: Order) -> Emissions:
    given = order.assign.map.layout
    layout = unpack_layout(given)
    sizes, form_of = np.zeros((2, len(order.inputs), layout.partitions), np.int64)
    forms: dict[str, int] = {}
    keys = []

    def blobs() -> Iterator[Blob]:
        partition_order = layout.partition_order().tolist()
        mapped = order.evaluations() if given.keyed else order.evaluations(layout.partitions)
        for position in range(len(order.inputs)):
            flat = [values.flatten(value) for value in _partitioned(next(mapped), given)]
            sizes[position] = [len(data) for _, data in flat]
            form_of[position] = [forms.setdefault(form, len(forms)) for form, _ in flat]
            blob = b"".join(flat[partition][1] for partition in partition_order)
            del flat
            keys.append(content_key(blob))
            yield Blob(keys[-1], blob)

    for packet in pieces(blobs(), order.assign.chunk_bytes, order.assign.job):
        yield Emission(KEEP, packet)
    mapped = pb.Mapped(sizes=pack_table(sizes), forms=forms, form_of=pack_table(form_of))
    return pb.Outcome(keys=keys, mapped=mapped)


def _partitioned(mapped: Any, layout: pb.MapReduce) -> Sequence[object]:
    if layout.keyed:
        return keyed.partition(mapped, layout.partitions)
    listed = isinstance(mapped, list | tuple) or (isinstance(mapped, np.ndarray) and mapped.ndim)
    if not listed or len(mapped) != layout.partitions:
        found = f"{len(mapped)} values" if listed else f"a {type(mapped).__name__}"
        raise InputError(
            f"a mapper must give one value for each of {layout.partitions} partitions, not {found}"
        )
    return list(mapped)


class _Mapped:
    """The values that a node has mapped itself."""

    def __init__(self, view: View, blobs: Sequence[Stored]) -> None:
        self._view = view
        self._stored = dict(zip(view.files, blobs, strict=False))
        self.group_sizes = group_sizes(view.layout, view.sizes)
        self._ends = np.cumsum(self.group_sizes, axis=1)
        self._open = functools.lru_cache(_MOST_OPEN_FILES)(
            lambda file: np.frombuffer(read(self._stored[file]), np.uint8)
        )

    def holds(self, file: int) -> bool:
        return file in self._stored

    def run(self, file: int, group: int) -> Array:
        """One file's values for one group of partitions."""
        end = self._ends.item(file, group)
        return self._open(file)[end - self.group_sizes.item(file, group) : end]

    def runs_of(self, bundle: Bundle) -> Iterator[tuple[int, int, int, int]]:
        """The file, group, start and size of each run, in the bundle's order."""
        files = range(bundle.batch, len(self._view.sizes), len(self._view.layout.batches))
        start = 0
        for group in bundle.groups:
            for file in files:
                size = self.group_sizes.item(file, group)
                yield file, group, start, size
                start += size

    def read(self, segment: Segment) -> list[Array]:
        first, last = segment.start, segment.start + segment.size
        return [
            self.run(file, group)[max(first - start, 0) : last - start]
            for file, group, start, size in self.runs_of(segment.bundle)
            if start < last and start + size > first
        ]


def shuffle(order: Order) -> Emissions:
    job, work = order.assign.job, order.assign.shuffle
    view = View(work.view)
    mapped = _Mapped(view, order.inputs)
    only, addresses = set(work.only), list(work.addresses)
    by_audience = defaultdict(list)

    def turn(multicast: Multicast) -> list[int]:
        """Each node begins with the next, or all would fill one downlink at a time."""
        return sorted((node - view.node) % view.layout.nodes for node in multicast.receivers)

    for multicast in sorted(view.multicasts(sent=True), key=turn):
        key = multicast_key(work.view.attempt, multicast.name)
        if not only or key in only:
            audience = {addresses[node] for node in multicast.receivers} - {""}
            by_audience[tuple(sorted(audience))].append((key, multicast))
    for to, listed in by_audience.items():
        blobs = (Blob(key, coding.encode(it, mapped.read), len(it.rows)) for key, it in listed)
        for packet in pieces(blobs, order.assign.chunk_bytes, job):
            yield Emission(to, packet)
    return pb.Outcome()


def _receive(
    view: View, mapped: _Mapped, blobs: Sequence[Stored], counts: pb.Counts
) -> dict[tuple[int, int], Array]:
    """The runs that this node did not map, by file and group."""
    bundles: dict[Bundle, Array] = {}
    for multicast, stored in zip(view.multicasts(sent=False), blobs, strict=True):
        blob = read(stored)
        counts.deliveries += len(multicast.rows)
        counts.delivered_bytes += len(blob)
        for segment, data in coding.decode(multicast, view.node, blob, mapped.read).items():
            if segment.bundle not in bundles:
                bundles[segment.bundle] = np.empty(segment.bundle.size, np.uint8)
            bundles[segment.bundle][segment.start : segment.start + segment.size] = data
    return {
        (file, group): data[start : start + size]
        for bundle, data in bundles.items()
        for file, group, start, size in mapped.runs_of(bundle)
    }


def reduce_partitions(order: Order) -> Emissions:
    work = order.assign.reduce
    view = View(work.view)
    mapped = _Mapped(view, order.inputs)
    outcome = pb.Outcome()
    received = _receive(view, mapped, order.inputs[len(view.files) :], outcome.counts)
    form_of, forms = unpack_table(work.form_of, view.layout.partitions), list(work.forms)
    groups, deliver = len(view.layout.groups), set(work.deliver)

    def values_of(partition: int) -> Iterator[bytes | Array]:
        group = partition % groups
        starts = view.sizes[:, group:partition:groups].sum(axis=1).tolist()
        sizes, form_numbers = view.sizes[:, partition].tolist(), form_of[:, partition].tolist()
        for file, (start, size, form) in enumerate(zip(starts, sizes, form_numbers, strict=True)):
            if not size:
                yield values.restore(forms[form], b"")
                continue
            run = mapped.run(file, group) if mapped.holds(file) else received[file, group]
            yield values.restore(forms[form], run[start : start + size].data)

    def results() -> Iterator[Blob]:
        for partition in view.layout.partitions_of(view.node):
            if work.view.layout.keyed:
                reduce_key = functools.partial(order.call, partition)
                result = keyed.reduce(values_of(partition), reduce_key)
            else:
                result = order.call(partition, list(values_of(partition)))
            if partition in deliver:
                blob = values.encode(result)
                del result
                outcome.keys.append(content_key(blob))
                yield Blob(outcome.keys[-1], blob)

    for packet in pieces(results(), order.assign.chunk_bytes, order.assign.job):
        yield Emission((work.client,), packet)
    return outcome
