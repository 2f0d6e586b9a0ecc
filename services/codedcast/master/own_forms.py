"""The form of each private user's result, which that user's own files alone decide."""

import functools

import numpy as np
from scipy.sparse import csr_array

from codedcast.data.trees import Forms, Structure, unpack_forms
from codedcast.fields import Array
from codedcast.wire import pb
from codedcast.wire.arrays import unpack_vector


class OwnForms:
    """The structure of each file's output in one attempt. Its `Evidence` owns it."""

    def __init__(self, files: int) -> None:
        self._forms = Forms()
        self._structures: dict[int, Structure] = {}
        self._form_of = np.zeros(files, np.uint32)

    def note(self, files: Array, mixed: pb.Mixed) -> None:
        numbers = []
        for structure in unpack_forms(mixed.forms):
            numbers.append(self._forms.number(structure))
            self._structures.setdefault(numbers[-1], structure)
        self._form_of[files] = np.array(numbers)[unpack_vector(mixed.form_of)]

    def of_sums(self, demands: csr_array) -> tuple[list[Structure], Array]:
        """The different structures of these users' sums, and the index of each user's."""
        indices: dict[tuple[int, ...], int] = {}
        index_of = []
        for files in np.split(demands.indices, demands.indptr[1:-1]):
            # A user with no weights gets zeros in the form of the first file.
            forms = self._form_of[files if len(files) else [0]]
            index_of.append(indices.setdefault(tuple(dict.fromkeys(forms.tolist())), len(indices)))
        sums = [
            functools.reduce(Structure.merged, map(self._structures.__getitem__, forms))
            for forms in indices
        ]
        if demands.dtype.kind == "c":
            sums = [structure.widened(np.dtype(np.complex64)) for structure in sums]
        return sums, np.array(index_of, np.uint32)
