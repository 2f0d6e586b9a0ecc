"""Small dense parts of D, stacked so that one array operation treats them all."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from codedcast.fields.base import Array
from codedcast.planning.factors import ceil_div, groups, offsets
from codedcast.planning.problem import Problem


class Blocks(NamedTuple):
    """n blocks of a users and b files. Rows and columns of zeros are padding."""

    users: Array
    files: Array
    weights: Array

    def transpose(self) -> "Blocks":
        return Blocks(self.files, self.users, self.weights.transpose(0, 2, 1))

    def select(self, kept: Array | slice) -> "Blocks":
        return Blocks(self.users[kept], self.files[kept], self.weights[kept])

    def batches(self, size: int) -> Iterator["Blocks"]:
        size = max(size, 1)
        return (self.select(slice(at, at + size)) for at in range(0, len(self.weights), size))

    def crop(self, rows: slice, columns: slice) -> "Blocks":
        return Blocks(self.users[:, rows], self.files[:, columns], self.weights[:, rows, columns])

    def cut(self, height: int, width: int) -> "Blocks":
        """Cut every block into a grid, row by row."""
        count, rows, columns = self.weights.shape
        height, width = min(height, rows), min(width, columns)
        down, across = ceil_div(rows, height), ceil_div(columns, width)
        users = _padded(self.users, (count, down * height)).reshape(-1, height)
        files = _padded(self.files, (count, across * width))
        weights = _padded(self.weights, (count, down * height, across * width))
        return Blocks(
            np.repeat(users, across, axis=0),
            np.repeat(files, down, axis=0).reshape(-1, width),
            weights.reshape(-1, height, across, width).swapaxes(1, 2).reshape(-1, height, width),
        )


def _padded(values: Array, shape: tuple[int, ...]) -> Array:
    if values.shape == shape:
        return values
    padded = np.zeros(shape, values.dtype)
    padded[tuple(map(slice, values.shape))] = values
    return padded


def whole(problem: Problem) -> Blocks:
    """A matrix with few zeros, as one block."""
    matrix = problem.matrix
    users, files = matrix.shape
    weights = matrix.data.reshape(users, files) if problem.full else matrix.toarray()
    lines = np.arange(max(users, files), dtype=matrix.indices.dtype)[None]
    return Blocks(lines[:, :users], lines[:, :files], weights[None])


class Members(NamedTuple):
    """The distinct users, or files, of each group of non-zeros."""

    counts: Array
    lines: Array
    """Those of each group in turn, ascending."""
    place: Array
    """For each non-zero, the place of its line within its group."""

    @classmethod
    def of(cls, group: Array, line: Array) -> "Members":
        span = int(line.max(initial=0)) + 1
        pairs, pair = np.unique(group.astype(np.int64) * span + line, return_inverse=True)
        counts = np.bincount(pairs // span)
        return cls(counts, pairs % span, pair - offsets(counts)[group])

    def table(self, numbers: Array) -> Array:
        """A row for each of the groups with these numbers, padded with its last line."""
        counts = self.counts[numbers, None]
        places = np.minimum(np.arange(counts.max()), counts - 1)
        return np.asarray(self.lines[offsets(self.counts)[numbers, None] + places])


def gather(problem: Problem, group: Array, padded: bool = True) -> Iterator[Blocks]:
    """One block for each group of non-zeros, of only the rows and columns that it touches.

    Blocks of nearly one shape share a stack, or of exactly one shape if not `padded`.
    """
    if not len(group):
        return
    group = np.unique(group, return_inverse=True)[1]
    rows, columns = Members.of(group, problem.users), Members.of(group, problem.files)
    heights, widths = rows.counts, columns.counts
    if padded:
        heights, widths = np.frexp(heights - 1)[1], np.frexp(widths - 1)[1]
    stack = np.unique(heights * (int(widths.max()) + 1) + widths, return_inverse=True)[1]
    for entries in groups(stack[group]):
        numbers, block = np.unique(group[entries], return_inverse=True)
        users, files = rows.table(numbers), columns.table(numbers)
        weights = np.zeros((*users.shape, files.shape[1]), problem.matrix.dtype)
        weights[block, rows.place[entries], columns.place[entries]] = problem.matrix.data[entries]
        yield Blocks(users, files, weights)
