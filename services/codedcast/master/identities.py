"""Tell a job's files apart by what they are, and never by their positions.

A file is its name. With no names, it is its contents and how often those have come before. So a
file keeps its random stream and its cached output when others are added or moved.
"""

from collections import Counter

import numpy as np
from xxhash import xxh32_intdigest

from codedcast.fields import Array
from codedcast.wire import pb
from codedcast.wire.blobs import digest_in
from codedcast.wire.limits import count_files


def identities(spec: pb.Open) -> list[bytes]:
    """One for each file, or for each bundle of files that have no names."""
    if spec.file_names:
        return list(map(str.encode, spec.file_names))
    seen, found = Counter[bytes](), []
    for digest in map(digest_in, spec.files):
        seen[digest] += 1
        found.append(b"%b%d" % (digest, seen[digest]))
    return found


def streams(spec: pb.Open) -> Array:
    """A different number for each file. PyTorch takes only 32 bits of a seed."""
    numbers = np.fromiter(map(xxh32_intdigest, identities(spec)), np.uint32)
    if len(numbers) < (count := count_files(spec)):
        places = np.arange(spec.linear.bundling.files_per_bundle, dtype=np.uint32)
        numbers = (numbers[:, None] + places).ravel()[:count]
    # Where numbers collide, the later ones move up to the next that are free.
    order, rank = np.argsort(numbers, kind="stable"), np.arange(count)
    numbers[order] = np.maximum.accumulate(numbers[order] - rank) + rank
    return numbers
