"""See that all of a job's users get one value of each file, whichever attempts serve them."""

from collections.abc import Collection

import numpy as np

from codedcast.errors import JobError
from codedcast.fields import Array
from codedcast.wire import pb
from codedcast.wire.arrays import ranges, unpack_matrix, unpack_vector
from codedcast.wire.packet import Packet


class UsedOutputs:
    """The digests of the outputs in the results that a client has handed over."""

    def __init__(self) -> None:
        self._digests: dict[str, Array] = {}
        """Zero for a file that is not used yet. A digest depends on the dtype of the mixes."""

    def add(self, opening: Packet, verdict: pb.Verdict, users: Collection[int]) -> None:
        """Raises unless these users' results agree with all the earlier ones."""
        spec: pb.Open = opening.header
        if not self._digests and len(users) == spec.linear.demands.rows:
            return
        demands, rows = unpack_matrix(spec.linear.demands, opening.payload), np.fromiter(users, int)
        sizes = np.diff(demands.indptr)[rows]
        files = np.unique(demands.indices[ranges(demands.indptr[rows], sizes)])
        digests = unpack_vector(verdict.digests)
        known = self._digests.setdefault(verdict.dtype, np.zeros_like(digests))
        if len(changed := files[(known[files] != 0) & (known[files] != digests[files])]):
            raise _two_values(spec, int(changed[0]))
        known[files] = digests[files]


def _two_values(spec: pb.Open, number: int) -> JobError:
    file = spec.file_names[number] if spec.file_names else number
    error = JobError(
        f"{spec.functions[0].name} gives a different output each time for file {file!r}, and some "
        "users had one before it had to be called again. Make it deterministic, or give cache=True"
    )
    error.file = file
    return error
