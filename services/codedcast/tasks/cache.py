"""Hand the outputs of a job with `cache=True` to the worker, which keeps them as blobs."""

from collections.abc import Callable

from codedcast.errors import InputError
from codedcast.wire import pb, values
from codedcast.wire.blobs import Blob, content_key, name_in, pieces
from codedcast.wire.packet import Packet

_BATCH_BYTES = 1 << 16


class OutputKeeper:
    """Gathers one task's small outputs, so that they share a packet."""

    def __init__(self, assign: pb.Assign, keep: Callable[[Packet], None]) -> None:
        self._assign, self._keep = assign, keep
        self._blobs: list[Blob] = []
        self._bytes = 0

    def add(self, position: int, output: object) -> None:
        try:
            blob = values.encode(output)
        except InputError as error:
            raise InputError(
                f"with cache=True, outputs go from worker to worker: {error}"
            ) from None
        self._blobs.append(Blob(name_in(self._assign.outputs[position]) + content_key(blob), blob))
        self._bytes += len(blob)
        if self._bytes >= _BATCH_BYTES:
            self.flush()

    def flush(self) -> None:
        blobs, self._blobs, self._bytes = self._blobs, [], 0
        for packet in pieces(blobs, self._assign.chunk_bytes):
            self._keep(packet)
