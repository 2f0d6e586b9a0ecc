"""Send the master's files to the workers that lack them."""

from collections.abc import Callable, Iterator

from codedcast.master.pool import Worker
from codedcast.master.task import Owner
from codedcast.runtime.machine import Effects, Stream
from codedcast.storage.blobs import BlobStore
from codedcast.storage.library import intact_content
from codedcast.wire import pb
from codedcast.wire.blobs import Blob, pieces
from codedcast.wire.packet import Packet


class Shipper:
    """Reads the store of files for the dispatcher, and checks each file that comes from disk."""

    def __init__(
        self,
        effects: Effects,
        files: BlobStore,
        serials: Iterator[int],
        discard: Callable[[bytes], None],
    ) -> None:
        self._effects, self._files, self._serials, self._discard = effects, files, serials, discard

    def size_of(self, keys: list[bytes]) -> int:
        """The bytes of those of these blobs that the master has."""
        return self._files.size_of(filter(self._files.__contains__, keys))

    def ship(
        self, job: Owner, worker: Worker, need: pb.Need, is_wanted: Callable[[], bool]
    ) -> list[bytes]:
        """Stream the needed blobs that the master has, and return the keys of the others."""
        held = [key for key in need.keys if key in self._files]
        # A file that was sent after that Assign, for another task, is still on its way.
        keys = [key for key in held if worker.shipped.get(key, 0) < need.serial]
        worker.shipped |= dict.fromkeys(keys, next(self._serials))
        self._effects.emit(Stream(worker.address, self._packets(job, keys, is_wanted)))
        return [key for key in need.keys if key not in self._files]

    def _packets(
        self, job: Owner, keys: list[bytes], is_wanted: Callable[[], bool]
    ) -> Iterator[Packet]:
        for packet in pieces(self._blobs(keys), self._effects.settings.piece_bytes):
            if not is_wanted():
                return
            job.add_counts(pb.Counts(file_bytes=len(packet.payload)))
            self._effects.meter.count("file_bytes", len(packet.payload))
            yield packet

    def _blobs(self, keys: list[bytes]) -> Iterator[Blob]:
        for key in filter(self._files.__contains__, keys):
            stored = self._files[key]
            if isinstance(stored, bytes | memoryview):
                yield Blob(key, stored)
            elif (content := intact_content(key, stored)) is None:
                self._discard(key)
            else:
                yield Blob(key, content)
