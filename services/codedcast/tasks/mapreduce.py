"""The three tasks of a MapReduce node. Each takes blobs in and gives blobs out."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from codedcast.errors import InputError
from codedcast.fields import Array
from codedcast.planning.shuffle import Bundle, Multicast, Segment
from codedcast.storage.blobs import Stored, read
from codedcast.tasks import coding, keyed
from codedcast.tasks.context import KEEP, Emission, Emissions, TaskContext
from codedcast.wire import pb, values
from codedcast.wire.blobs import Blob, content_key, multicast_key, pieces
from codedcast.wire.shuffles import View, pack_table, unpack_layout, unpack_table

_MOST_OPEN_FILES = 128  # Each blob that is mapped from disk holds a descriptor.


def map_files(context: TaskContext) -> Emissions:
    """Keep a blob of values for each file, and tell the master their sizes and forms."""
    given = context.assign.map.layout
    layout = unpack_layout(given)
    sizes, form_of = np.zeros((2, len(context.inputs), layout.partitions), np.int64)
    forms = {"": 0}
    keys = []

    def blobs() -> Iterator[Blob]:
        rank = np.argsort(layout.partition_order()).tolist()
        if given.keyed:
            replicated = layout.redundancy > 1
            mapped = context.evaluations(layout.partitions, replicated, through=keyed.map_file)
        else:
            mapped = context.evaluations(layout.partitions, through=_map_values)
        for position in range(len(context.inputs)):
            parts: dict[int, Any]
            if given.keyed:
                parts = next(mapped)
            else:
                own_forms, contents = zip(*map(values.flatten, next(mapped)), strict=True)
                form_of[position] = [forms.setdefault(form, len(forms)) for form in own_forms]
                parts = dict(enumerate(contents))
                del contents
            sizes[position, list(parts)] = list(map(len, parts.values()))
            blob = b"".join(map(parts.pop, sorted(parts, key=rank.__getitem__)))
            keys.append(content_key(blob))
            yield Blob(keys[-1], blob)

    for packet in pieces(blobs(), context.assign.chunk_bytes, context.assign.job):
        yield Emission(KEEP, packet)
    mapped = pb.Mapped(sizes=pack_table(sizes), forms=forms, form_of=pack_table(form_of))
    return pb.Outcome(keys=keys, mapped=mapped)


def _map_values(mapper: Callable[[Any, int], Any], file: object, partitions: int) -> list[Any]:
    """Call the mapper on one file, and check that it gives a value for each partition."""
    mapped = mapper(file, partitions)
    if isinstance(mapped, Iterator):
        mapped = keyed.snapshot(mapped)
    listed = isinstance(mapped, list | tuple) or (isinstance(mapped, np.ndarray) and mapped.ndim)
    if not listed or len(mapped) != partitions:
        found = f"{len(mapped)} values" if listed else f"a {type(mapped).__name__}"
        raise InputError(
            f"a mapper must give one value for each of {partitions} partitions, not {found}"
        )
    return list(mapped)


class _Runs:
    """The runs that a node has, during one task: those that it mapped, and then those it decodes.

    A run is one file's values for one group of partitions.
    """

    def __init__(self, view: View, blobs: Sequence[Stored]) -> None:
        self._view, self._blobs = view, blobs
        self._row_of = {file: row for row, file in enumerate(view.files)}
        self._starts = np.cumsum(view.held, axis=1) - view.held
        self._opened: dict[int, Array] = {}
        self._decoded: dict[tuple[int, int], Array] = {}

    def read(self, file: int, group: int, start: int, size: int) -> Array:
        """A stretch of one run."""
        row = self._row_of.get(file)
        if row is None:
            return self._decoded[file, group][start : start + size]
        start += self._starts.item(row, group)
        if row not in self._opened:
            blob = self._blobs[row]
            if isinstance(blob, Path) and len(self._row_of) > _MOST_OPEN_FILES:
                return np.fromfile(blob, np.uint8, size, offset=start)
            self._opened[row] = np.frombuffer(read(blob), np.uint8)
        return self._opened[row][start : start + size]

    def _spans(self, bundle: Bundle) -> Iterator[tuple[int, int, int, int]]:
        """The file and group of each run in a bundle, and where in there it starts and stops."""
        start = 0
        for group in bundle.groups:
            for file, size in self._view.runs[bundle.batch, group].items():
                yield file, group, start, start + size
                start += size

    def read_segment(self, segment: Segment) -> Iterator[Array]:
        first, last = segment.start, segment.start + segment.size
        for file, group, start, stop in self._spans(segment.bundle):
            if start >= last:
                return
            if stop > first:
                begin = max(first, start)
                yield self.read(file, group, begin - start, min(last, stop) - begin)

    def decode(self, counts: pb.Counts) -> None:
        """Gain the runs in the multicasts that the node heard, whose blobs follow its own."""
        view = self._view
        bundles: dict[Bundle, Array] = {}
        for multicast, stored in zip(view.heard(), self._blobs[len(view.files) :], strict=True):
            blob = read(stored)
            counts.deliveries += len(multicast.rows)
            counts.delivered_bytes += len(blob)
            decoded = coding.decode(multicast, view.node, blob, self.read_segment)
            for (bundle, start, size), data in decoded.items():
                if bundle not in bundles:
                    bundles[bundle] = np.empty(bundle.size, np.uint8)
                bundles[bundle][start : start + size] = data
        for bundle, data in bundles.items():
            for file, group, start, stop in self._spans(bundle):
                self._decoded[file, group] = data[start:stop]


def shuffle(context: TaskContext) -> Emissions:
    """Publish the node's multicasts, or only those that a repair asks for."""
    job, work = context.assign.job, context.assign.shuffle
    view = View(work.view)
    runs = _Runs(view, context.inputs)
    only, addresses = set(work.only), list(work.addresses)
    by_audience = defaultdict(list)

    def turn(multicast: Multicast) -> list[int]:
        """Each node serves its successor first, or else all would fill one downlink at a time."""
        return sorted((node - view.node) % view.layout.nodes for node in multicast.receivers)

    for multicast in sorted(view.sent(), key=turn):
        key = multicast_key(work.view.attempt, multicast.name)
        if not only or key in only:
            audience = {addresses[node] for node in multicast.receivers} - {""}
            by_audience[tuple(sorted(audience))].append((key, multicast))
    for to, listed in by_audience.items():
        blobs = (
            Blob(key, coding.encode(it, runs.read_segment), len(it.rows)) for key, it in listed
        )
        for packet in pieces(blobs, context.assign.chunk_bytes, job):
            yield Emission(to, packet)
    return pb.Outcome()


def reduce_partitions(context: TaskContext) -> Emissions:
    """Decode what the node heard, reduce its partitions, and send the client those it asked for."""
    work = context.assign.reduce
    view, outcome = View(work.view), pb.Outcome()
    runs = _Runs(view, context.inputs)
    runs.decode(outcome.counts)
    partitions = view.layout.partitions_of(view.node)
    sizes, form_of = (unpack_table(it, view.file_count) for it in (work.sizes, work.form_of))
    forms, deliver, by_key = list(work.forms), set(work.deliver), work.view.layout.keyed
    # For each group, how far into each file's run the partitions so far have reached.
    reached = {group: np.zeros(len(sizes), np.int64) for group in view.groups}

    def reduce(column: int, partition: int) -> object:
        group = partition % view.layout.group_count
        starts, own_sizes = reached[group], sizes[:, column]
        reached[group] = starts + own_sizes
        parts = {
            file: runs.read(file, group, starts.item(file), own_sizes.item(file)).data
            for file in own_sizes.nonzero()[0].tolist()
        }
        if by_key:
            packed = list(map(bytes, parts.values()))
            return context.call(partition, packed, through=keyed.reduce_partition) if parts else b""
        own_forms = enumerate(form_of[:, column].tolist())
        restored = [values.restore(forms[form], parts.pop(file, b"")) for file, form in own_forms]
        return context.call(partition, restored, through=_reduce_values)

    def results() -> Iterator[Blob]:
        for column, partition in enumerate(partitions):
            result = reduce(column, partition)
            if partition in deliver:
                blob = values.encode(result)
                del result
                outcome.keys.append(content_key(blob))
                yield Blob(outcome.keys[-1], blob)

    for packet in pieces(results(), context.assign.chunk_bytes, context.assign.job):
        yield Emission((work.client,), packet)
    return outcome


def _reduce_values(reducer: Callable[[list[Any]], Any], parts: list[Any]) -> object:
    result = reducer(parts)
    return keyed.snapshot(result) if isinstance(result, Iterator) else result
