"""Match the columns of demands to the files of a library."""

import operator
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral

import numpy as np
from scipy.sparse import csr_array

from codedcast.data.matrix import Demands, from_entries
from codedcast.data.names import FileFinder, Labels, as_text, folded, listed, quoted, suggestion
from codedcast.data.tables.long_tables import numbered
from codedcast.data.tables.numerals import is_whole
from codedcast.errors import InputError

_TRANSPOSE = (
    "Demands have a row for each user and a column for each file, so transpose them "
    "(.T in Python), or swap the first two names of --long"
)


def files_for(demands: Demands, names: Sequence[object] | None, count: int) -> list[int] | None:
    """Which of a library's `count` files each column of the demands means. None is by position."""
    files, (height, width) = demands.files, demands.matrix.shape
    if files is None:
        targets = None
    elif names is None:
        targets = _by_number(files, demands.ordered, count)
    else:
        try:
            targets = _by_name(files, names)
        except InputError as error:
            users = set(map(as_text, demands.users or ()))
            if 2 * len(users.intersection(map(as_text, names))) > len(users):
                raise InputError(f"{error} The rows are named after files. {_TRANSPOSE}") from None
            raise
    if targets is None and width != count:
        hint = f". They have that many rows. {_TRANSPOSE}" if height == count else ""
        raise InputError(
            f"the demands have weights for {width:,} files, but there are {count:,}. "
            f"Unless both have names, they are matched by position{hint}"
        )
    return targets


def join_spellings(demands: Demands, names: Sequence[object] | None) -> Demands:
    """The demands with one column for each file, where users spell its name in different cases."""
    files = demands.files or ()
    if names is None or len(set(map(folded, files))) == len(files):
        return demands
    finder = FileFinder(names)
    # A name that matches no one file keeps its own column, for `files_for` to refuse.
    keys = [fits[0] if len(fits := finder.fits(file)) == 1 else str(file) for file in files]
    _, firsts, columns = np.unique(numbered(keys, {}), return_index=True, return_inverse=True)
    entries, kept = demands.matrix.tocoo(), tuple(files[at] for at in firsts)
    shape = entries.shape[0], len(kept)
    joined = from_entries(
        entries.row, columns[entries.col], entries.data, shape, demands.field, demands.users, kept
    )
    return replace(joined, ordered=demands.ordered)


def align(demands: Demands, names: Sequence[object] | None, count: int) -> csr_array:
    """The weights, with one column for each of a library's `count` files, in its order."""
    demands = join_spellings(demands, names)
    matrix, targets = demands.matrix, files_for(demands, names, count)
    if targets is None:
        return matrix
    columns = np.array(targets, dtype=matrix.indices.dtype)[matrix.indices]
    moved = csr_array((matrix.data, columns, matrix.indptr), (matrix.shape[0], count), copy=True)
    moved.sort_indices()
    return moved


def _by_name(files: Labels, names: Sequence[object]) -> list[int]:
    finder = FileFinder(names)
    demanded: dict[int, object] = {}
    missing = []
    for file in files:
        targets = finder.fits(file)
        if len(targets) != 1:
            missing.append(file)
        elif demanded.setdefault(targets[0], file) is not file:
            other = demanded[targets[0]]
            raise InputError(f"{quoted(other)} and {quoted(file)} name the same file")
    if missing:
        raise InputError(
            f"the demands name {listed(missing)}, which {'match' if missing[1:] else 'matches'} "
            f"no file. {suggestion(as_text(missing[0]), list(finder.known))}"
        )
    return list(demanded)


def _by_number(files: Labels, ordered: bool, count: int) -> list[int] | None:
    """Where labelled columns go among files that have no names. None is by position."""
    texts = [as_text(file) for file in files]
    if all(isinstance(file, Integral) for file in files):
        numbers = [operator.index(file) for file in files]  # type: ignore[arg-type]
        outside = [number for number in numbers if not 0 <= number < count]
        if not outside:
            return numbers
        if not ordered:
            raise InputError(
                f"the demands name file {outside[0]}, but the files are numbered 0 to {count - 1}"
            )
    elif all(is_whole(text) and len(text) < 10 for text in texts):
        # Numbers in a file may count from 0 or from 1; they are used only where they show which.
        numbers = [int(text) for text in texts]
        if min(numbers) == 0 and max(numbers) < count:
            return numbers
        if min(numbers) == 1 and max(numbers) == count == len(numbers):
            return [number - 1 for number in numbers]
    if not ordered and len(files) == count:
        from natsort import natsorted

        if natsorted(texts) != texts:
            raise InputError(
                f"the demands name their files ({listed(files)}) in no fixed order, and the files "
                "have no names to match. Give the files as a mapping, a folder or a .npz"
            )
    return None
