"""Reed-Solomon parity, and recovery of lost files: `python -m codedcast.examples.parity FOLDER`.

Both are weighted sums of files over GF(2^8), so neither needs a function.
"""

import sys

import galois
import numpy as np

import codedcast
from codedcast.data.library import load_library

FIELD = galois.GF(2**8)


def generator(files: int, parities: int) -> galois.FieldArray:
    """The identity over a Cauchy matrix, so that any `files` of its rows are independent."""
    rows, columns = FIELD.Range(files, files + parities), FIELD.Range(0, files)
    return FIELD(np.vstack([FIELD.Identity(files), np.reciprocal(rows[:, None] + columns)]))


def encode(files: list[bytes], parities: int) -> list[bytes]:
    """Parity blocks, each as long as the longest file."""
    result = codedcast.run(generator(len(files), parities)[len(files) :], files)
    return [block.tobytes() for block in result.values()]


def recover(blocks: list[bytes | None], sizes: list[int]) -> dict[int, bytes]:
    """The lost files, by place. `blocks` are the files and then the parities, None where lost."""
    count = len(sizes)
    kept = {at: block for at, block in enumerate(blocks) if block is not None}
    lost = [at for at in range(count) if at not in kept]
    if len(kept) < count:
        raise codedcast.InputError(f"{count} blocks are needed, but only {len(kept)} are left")
    if not lost:
        return {}
    used = list(kept)[:count]
    weights = np.linalg.inv(generator(count, len(blocks) - count)[used])[lost]
    result = codedcast.run(weights, [kept[at] for at in used])
    return {at: result[row].tobytes()[: sizes[at]] for row, at in enumerate(lost)}


def main(folder: str) -> None:
    files = [file for file in load_library(folder).values if isinstance(file, bytes)]
    blocks: list[bytes | None] = [*files, *encode(files, 3)]
    blocks[:3] = None, None, None
    for at, file in recover(blocks, [len(file) for file in files]).items():
        print(f"file {at}: {len(file):,} bytes recovered, identical: {file == files[at]}")


if __name__ == "__main__":
    main(sys.argv[1])
