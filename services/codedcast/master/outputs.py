"""Name the outputs that jobs with `cache=True` keep, and remember which worker has each.

An output's name says what it was computed from. Its key as a blob is that name and its digest,
since a random function may have left different outputs under one name.
"""

from collections import defaultdict
from collections.abc import Container, Iterable
from typing import NamedTuple

from cachetools import LRUCache

from codedcast.master.identities import identities
from codedcast.wire import pb
from codedcast.wire.blobs import content_key, name_in

_MOST_REMEMBERED = 1_000_000
_MOST_HOLDERS = 4


def output_names(account: str, function: pb.Function, spec: pb.Open) -> list[bytes]:
    """A name for each file's output. It includes the account, so that no other gets a hit."""
    job = repr((account, function.name, function.version, spec.dataset, spec.params)).encode()
    files = spec.files or spec.dataset_keys
    inputs = zip(files, spec.file_params or [b""] * len(files), identities(spec), strict=True)
    return [content_key(b"".join([job, *parts])) for parts in inputs]


class _Kept(NamedTuple):
    """The output that all workers are to use for one name."""

    key: bytes
    holders: tuple[str, ...]


class OutputDirectory:
    """The latest output under each name, and the workers that used it. The dispatcher owns it.

    It may be out of date, since a worker that can't get an output evaluates the file again.
    """

    def __init__(self) -> None:
        self._kept: LRUCache[bytes, _Kept] = LRUCache(_MOST_REMEMBERED)

    def record(self, keys: Iterable[bytes], worker: str) -> None:
        for key in keys:
            kept = self._kept.get(name_in(key))
            others = (
                [one for one in kept.holders if one != worker] if kept and kept.key == key else []
            )
            self._kept[name_in(key)] = _Kept(key, (worker, *others)[:_MOST_HOLDERS])

    def complete(self, assign: pb.Assign, worker: str, live: Container[str]) -> None:
        """Say which output to use for each name, and where `worker` can get those it lacks."""
        keys_at = defaultdict(list)
        for position, name in enumerate(assign.outputs):
            kept = self._kept.get(name)
            if kept and (holders := [one for one in kept.holders if one in live]):
                assign.outputs[position] = kept.key
                if worker not in holders:
                    keys_at[holders[0]].append(kept.key)
        assign.holders.extend(pb.Holder(address=at, keys=keys) for at, keys in keys_at.items())
