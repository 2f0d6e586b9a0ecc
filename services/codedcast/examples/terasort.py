"""Sort 100-byte records by their first ten bytes: `python -m codedcast.examples.terasort`."""

import numpy as np
import xxhash

import codedcast
from codedcast.fields import Array

RECORD_BYTES = 100


def records(count: int, seed: int) -> bytes:
    return np.random.default_rng(seed).bytes(count * RECORD_BYTES)


@codedcast.subfunction
def split(file: bytes, partitions: int) -> list[Array]:
    """Keys are uniform, so equal ranges of their first four bytes make even partitions."""
    rows = np.frombuffer(file, np.uint8).reshape(-1, RECORD_BYTES)
    partition = rows[:, :4].view(">u4")[:, 0].astype(np.uint64) * partitions >> 32
    order = np.argsort(partition.astype(np.min_scalar_type(partitions)), kind="stable")
    starts = np.searchsorted(partition[order], np.arange(1, partitions, dtype=np.uint64))
    return np.split(rows.take(order, axis=0), starts)


@codedcast.subfunction
def sort(values: list[Array]) -> Array:
    rows = np.concatenate(values)
    order = np.lexsort((rows[:, 8:10].view(">u2")[:, 0], rows[:, :8].view(">u8")[:, 0]))
    return np.asarray(rows.take(order, axis=0))


@codedcast.subfunction
def digest(values: list[Array]) -> Array:
    """Sort, but give only a digest and a count."""
    rows = sort(values)
    return np.array([xxhash.xxh3_64_intdigest(rows.ravel().data), len(rows)], np.uint64)


if __name__ == "__main__":
    files = [records(20_000, seed) for seed in range(24)]
    result = codedcast.mapreduce(files, split, sort, nodes=4, redundancy=2)
    keys = np.concatenate(list(result.values()))[:, :10].view("S10")[:, 0]
    print(f"{len(keys):,} records, in order: {(keys[:-1] <= keys[1:]).all()}\n{result.report}")
