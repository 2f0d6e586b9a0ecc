"""What workers have reported about the outputs of one attempt."""

from collections.abc import Callable

import numpy as np

from codedcast.errors import InputError
from codedcast.fields import Array
from codedcast.master.plans import Measurement
from codedcast.wire import pb
from codedcast.wire.arrays import unpack_vector


class MismatchError(InputError):
    """The outputs of two files can't be added."""

    def __init__(self, text: str, files: tuple[int, int]) -> None:
        super().__init__(text)
        self.files = files


class Evidence:
    """The form, size and digest of each file's output. An attempt checks its plan against them."""

    def __init__(self, files: int, dtype: str, name_of_file: Callable[[int], str]) -> None:
        self.dtype = dtype
        """The narrowest that holds every output so far."""
        self.form = pb.Mixed()
        """The first report, which has the outputs' shape and structure."""
        self.peaks = np.full(files, np.inf)
        self.unsteady = np.zeros(files, bool)
        """The files whose outputs differed between two evaluations."""
        self.suspect: int | None = None
        """One of those, for error messages."""
        self._name_of_file = name_of_file
        self._first_file: int | None = None
        self._digests, self._seen = np.zeros(files, np.uint64), np.zeros(files, bool)
        self._seconds, self._evaluations = 0.0, 0

    def compare(self, files: Array, mixed: pb.Mixed) -> None:
        if mixed.HasField("digests"):
            differs = self._seen[files] & (self._digests[files] != unpack_vector(mixed.digests))
            if differs.any():
                self.unsteady[files[differs]] = True
                self.suspect = int(files[differs][0])

    def accept(self, files: Array, mixed: pb.Mixed) -> bool:
        """Take a task's report in. False if all the tasks must run again, with a wider dtype."""
        if self._first_file is None:
            self.form, self._first_file = mixed, int(files[0])
        first = self.form
        if mixed.must_widen or mixed.dtype != first.dtype:
            self.dtype = np.promote_types(mixed.dtype, first.dtype).str
            return False
        if mixed.shape != first.shape:
            one, other = pair = self._first_file, int(files[0])
            raise MismatchError(
                f"outputs differ in shape: that of {self._name_of_file(one)} is "
                f"{tuple(first.shape)}, and that of {self._name_of_file(other)} is "
                f"{tuple(mixed.shape)}",
                pair,
            )
        self.dtype = mixed.dtype
        if mixed.HasField("peaks"):
            earlier = np.where(self._seen[files], self.peaks[files], 0)
            self.peaks[files] = np.maximum(unpack_vector(mixed.peaks), earlier)
        if mixed.HasField("digests"):
            self._digests[files], self._seen[files] = unpack_vector(mixed.digests), True
        self._seconds += mixed.seconds_evaluating
        self._evaluations += len(files)
        return True

    def measurement(self) -> Measurement:
        size = int(np.prod(self.form.shape)) * np.dtype(self.dtype).itemsize
        return Measurement(self._seconds / self._evaluations, size)
