"""Name the outputs that jobs with `cache=True` keep, and remember which worker has each."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Sequence

from cachetools import LRUCache

from codedcast.wire import pb

_MOST_REMEMBERED = 1_000_000
_MOST_HOLDERS = 4


def output_keys(function: pb.Function, files: Sequence[bytes], spec: pb.Open) -> list[bytes]:
    """A key for each file's output, made of everything that the output depends on.

    Files with equal contents are numbered, since a random function gives each its own draws.
    """
    job = repr((function.name, function.version, spec.params)).encode()
    seen = Counter[bytes]()
    keys = []
    for file, params in zip(files, spec.file_params or [b""] * len(files), strict=True):
        seen[inputs := file + params] += 1
        text = b"%b%b%d" % (job, inputs, seen[inputs])
        # This is not the hash of files, so no file that a client sends can pass for an output.
        keys.append(hashlib.blake2b(text, digest_size=16).digest())
    return keys


class OutputDirectory:
    """The workers that last used each output. The dispatcher owns it.

    It may be out of date, since a worker that can't get an output evaluates the file again.
    """

    def __init__(self) -> None:
        self._holders: LRUCache[bytes, tuple[str, ...]] = LRUCache(_MOST_REMEMBERED)

    def record(self, keys: Iterable[bytes], worker: str) -> None:
        for key in keys:
            others = [it for it in self._holders.get(key, ()) if it != worker]
            self._holders[key] = (worker, *others)[:_MOST_HOLDERS]

    def holders_for(self, assign: pb.Assign, worker: str, live: Container[str]) -> list[pb.Holder]:
        """Where `worker` can get those of a task's outputs that it does not have itself."""
        keys_at = defaultdict(list)
        for key in assign.outputs:
            holders = [it for it in self._holders.get(key, ()) if it in live]
            if holders and worker not in holders:
                keys_at[holders[0]].append(key)
        return [pb.Holder(address=address, keys=keys) for address, keys in keys_at.items()]
