"""Users who are planned for together, and the receivers that decode for them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from codedcast.fields import Array
from codedcast.planning.factors import groups
from codedcast.wire.addresses import GATEWAY, role_of


class Cohort(NamedTuple):
    """The users of one plan. Each receiver is the address of a client, gateway or shared user."""

    users: Array
    """Their numbers in the job, in rising order."""
    demands: csr_array
    """A row for each of them."""
    receivers: Sequence[str]
    receiver_of: Array
    """For each of them, an index into `receivers`."""
    ticket: int = 0
    """Tells this cohort from a later one that has taken over some of its users."""
    is_concealed: bool = False
    """A private user's sum has failed a check, and the report leaves out the work that follows.

    A client that saw the repair could find a weight by trying outputs of many sizes.
    """

    @property
    def is_private(self) -> bool:
        return role_of(self.receivers[0]) == GATEWAY

    @property
    def least_dtype(self) -> str:
        """Complex weights need complex mixes, whatever the outputs are."""
        return "<c8" if self.demands.dtype.kind == "c" else ""

    def select(self, chosen: Array) -> "Cohort":
        """The users that a mask chooses."""
        if chosen.all():
            return self
        used, receiver_of = np.unique(self.receiver_of[chosen], return_inverse=True)
        receivers = [self.receivers[index] for index in used.tolist()]
        demands = self.demands[np.flatnonzero(chosen)]
        return self._replace(
            users=self.users[chosen], demands=demands, receivers=receivers, receiver_of=receiver_of
        )

    def rows_by_receiver(self) -> dict[str, Array]:
        return dict(zip(self.receivers, groups(self.receiver_of), strict=True))

    def needs(self, file: int) -> Array:
        """A mask of the users whose weight on a file is not zero."""
        return np.asarray(self.demands[:, [file]].toarray()[:, 0] != 0)

    def by_kind_of_weight(self) -> list["Cohort"]:
        """Users with real weights apart from the others, so that their results stay real."""
        if self.demands.dtype.kind != "c":
            return [self]
        is_complex = abs(self.demands.imag).sum(axis=1) > 0
        if is_complex.all():
            return [self]
        real = self.select(~is_complex)
        real = real._replace(demands=csr_array(real.demands.real, copy=True))
        parts = [real, self.select(is_complex)] if is_complex.any() else [real]
        return sorted(parts, key=lambda part: -part.demands.nnz)  # The first names the scheme.
