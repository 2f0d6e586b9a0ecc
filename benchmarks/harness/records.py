"""Records to sort, and their right order."""

import functools

import numpy as np

from codedcast.examples.terasort import RECORD_BYTES, digest, records


class Library:
    def __init__(self, files, size, first_seed=0):
        count = size // files // RECORD_BYTES
        self.files = [records(count, first_seed + file) for file in range(files)]
        self.bytes = sum(map(len, self.files))

    def rows(self):
        return np.frombuffer(b"".join(self.files), np.uint8).reshape(-1, RECORD_BYTES)

    @functools.cached_property
    def in_order(self):
        """As NumPy sorts the keys, taken as strings."""
        rows = self.rows()
        return rows[np.argsort(rows[:, :10].view("S10")[:, 0])]

    def check_sorted(self, partitions):
        for expected, rows in zip(self._cut(map(len, partitions)), partitions, strict=True):
            assert np.array_equal(expected, rows), "a partition is wrong"

    def check_digests(self, digests):
        for expected, found in zip(self._cut(it[1] for it in digests), digests, strict=True):
            assert np.array_equal(digest([expected]), found), "a partition's digest is wrong"

    def _cut(self, counts):
        """A record too few leaves one too many in the last part."""
        return np.split(self.in_order, np.cumsum(list(map(int, counts)))[:-1])
