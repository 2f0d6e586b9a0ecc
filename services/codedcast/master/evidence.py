"""What workers have reported about the outputs of one attempt."""

from collections.abc import Callable
from typing import Any

import numpy as np

from codedcast.data import trees
from codedcast.errors import InputError
from codedcast.fields import Array
from codedcast.master.own_forms import OwnForms
from codedcast.master.plans import Measurement
from codedcast.tasks.rounding import rounded_leaves
from codedcast.wire import pb
from codedcast.wire.arrays import unpack_vector


class OutputsDifferError(InputError):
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
        """The shape and structure of a sum of the outputs so far."""
        self.peaks = np.full((files, 1), np.inf)
        """Files × leaves."""
        self.suspect: int | None = None
        """A file whose output differed between two evaluations, for error messages."""
        self.own_forms = OwnForms(files)
        self.ever_integral, self._always_integral = np.zeros(1, bool), np.ones(1, bool)
        """For each leaf, whether some task has found integers there, and whether all have."""
        self._name_of_file = name_of_file
        self._least_dtype = dtype
        self._first_file: int | None = None
        self.digests, self._seen = np.zeros(files, np.uint64), np.zeros(files, bool)
        self._seconds, self._evaluations = 0.0, 0

    def disagrees(self, files: Array, mixed: pb.Mixed) -> bool:
        """Whether a task has got another output for some file than an earlier task did."""
        if not mixed.HasField("digests"):
            return False
        differs = self._seen[files] & (self.digests[files] != unpack_vector(mixed.digests))
        if differs.any():
            self.suspect = int(files[differs][0])
        return bool(differs.any())

    def accept(self, files: Array, mixed: pb.Mixed) -> bool:
        """Take a task's report in. False if all the tasks must run again, with a wider dtype."""
        file = int(files[0])
        if mixed.mismatch:
            raise self._mismatch(file, int(files[mixed.mismatch_at]), mixed.mismatch)
        if mixed.must_widen or not self._merge(file, mixed):
            self.dtype = np.promote_types(mixed.dtype, self.form.dtype or mixed.dtype).str
            return False
        self.dtype = mixed.dtype
        if mixed.HasField("peaks"):
            peaks = unpack_vector(mixed.peaks).reshape(len(files), -1)
            if peaks.shape[1] != self.peaks.shape[1]:
                self.peaks = np.full((len(self.peaks), peaks.shape[1]), np.inf)
            earlier = np.where(self._seen[files, None], self.peaks[files], 0)
            self.peaks[files] = np.maximum(peaks, earlier)
        if mixed.HasField("integral"):
            self.ever_integral = self.ever_integral | unpack_vector(mixed.integral)
            self._always_integral = self._always_integral & unpack_vector(mixed.integral)
        if mixed.forms:
            self.own_forms.note(files, mixed)
        self.digests[files], self._seen[files] = unpack_vector(mixed.digests), True
        self._seconds += mixed.seconds_evaluating
        self._evaluations += len(files)
        return True

    def _merge(self, file: int, mixed: pb.Mixed) -> bool:
        """Whether these outputs were mixed in the same dtypes as the others, leaf by leaf."""
        form = self.form
        if self._first_file is None:
            self.form = pb.Mixed(dtype=mixed.dtype, shape=mixed.shape, structure=mixed.structure)
            self._first_file = file
            return True
        if (mixed.shape, mixed.structure) == (form.shape, form.structure):
            self._first_file = min(file, self._first_file)
            return mixed.dtype == form.dtype
        # Keys and labels keep the order of the earlier file, as they would in a plain loop.
        pairs = [(self._first_file, _structure_of(form)), (file, _structure_of(mixed))]
        (first_file, first), (second_file, second) = sorted(pairs, key=lambda pair: pair[0])
        try:
            form.structure = first.merged(second).pack()
        except trees.MismatchError as error:
            raise self._mismatch(first_file, second_file, str(error)) from None
        self._first_file = first_file
        all_widened = self._least_dtype == form.dtype
        return mixed.dtype == form.dtype and (all_widened or first.dtypes == second.dtypes)

    def _mismatch(self, one: int, other: int, how: str) -> OutputsDifferError:
        names = f"{self._name_of_file(one)} and {self._name_of_file(other)}"
        return OutputsDifferError(f"the outputs of {names} differ {how}", (one, other))

    def leaf_dtypes(self) -> list[np.dtype[Any]]:
        """What each leaf of a result is returned in. It is complex if the whole vector is."""
        least = np.complex64 if np.dtype(self.dtype).kind == "c" else np.bool_
        return [np.promote_types(dtype, least) for dtype in _structure_of(self.form).dtypes]

    def tolerances(self, tolerance: float) -> Array | float:
        """The job's tolerance for each leaf. It is zero for those that are spared."""
        if not tolerance:
            return 0
        return tolerance * rounded_leaves(_structure_of(self.form), self._always_integral)

    def measurement(self) -> Measurement:
        size = int(np.prod(self.form.shape)) * np.dtype(self.dtype).itemsize
        return Measurement(self._seconds / self._evaluations, size)


def _structure_of(mixed: pb.Mixed) -> trees.Structure:
    return trees.Structure.unpack(mixed.structure, mixed.shape, mixed.dtype)
