"""Write a striped attempt's decisions as messages to its workers and receivers."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from codedcast.fields import Array
from codedcast.master.cohort import Cohort
from codedcast.master.striping.links import Stripe
from codedcast.planning.windows import Code
from codedcast.wire import pb
from codedcast.wire.arrays import pack_vector


class Solved(NamedTuple):
    """A stripe whose mixes have all been sent, and how to decode it."""

    stripe: Stripe
    stamps: Mapping[int, int]
    """By mix, in rising order."""
    decoding: Array
    """The code's users × those mixes."""


class _Rows(NamedTuple):
    """Where one receiver's users are, among a code's users and among its own."""

    in_code: Array
    in_receiver: pb.Vector


class Routes:
    """Which receivers hear each code's mixes. It is fixed for an attempt."""

    def __init__(self, codes: Sequence[Code], cohort: Cohort, rows: Mapping[str, Array]) -> None:
        self._rows_of: list[dict[str, _Rows]] = []
        self._audiences: list[list[list[str]]] = []
        for code in codes:
            rows_of: dict[str, _Rows] = {}
            audiences: list[list[str]] = [[] for _ in code.mixes]
            receiver_of = cohort.receiver_of[code.users]
            for index in np.unique(receiver_of).tolist():
                receiver, own = cohort.receivers[index], np.flatnonzero(receiver_of == index)
                places = np.searchsorted(rows[receiver], code.users[own])
                rows_of[receiver] = _Rows(own, pack_vector(places))
                for mix in np.flatnonzero(code.listeners[:, own].any(axis=1)).tolist():
                    audiences[mix].append(receiver)
            self._rows_of.append(rows_of)
            self._audiences.append(audiences)

    def codes_of(self, receiver: str) -> list[int]:
        return [code for code, rows_of in enumerate(self._rows_of) if receiver in rows_of]

    def add_part(
        self, grant: pb.Grant, code: int, mix: int, among: Collection[str]
    ) -> pb.Grant.Part:
        """Add a part that sends a mix to those of its receivers that are `among` these."""
        audience = pb.Audience(addresses=[it for it in self._audiences[code][mix] if it in among])
        if not (grant.audiences and grant.audiences[-1] == audience):
            grant.audiences.append(audience)
        return grant.parts.add(mix=mix, audience=len(grant.audiences) - 1)

    def recipes(self, solved: Iterable[Solved], receiver: str) -> Iterator[pb.Recipe]:
        """A receiver learns only its own users' weights."""
        for stripe, stamps, decoding in solved:
            own_rows = self._rows_of[stripe.code].get(receiver)
            if own_rows and (stripe.receivers is None or receiver in stripe.receivers):
                weights = decoding[own_rows.in_code]
                used = np.asarray(weights.any(axis=0))
                mixes = [mix for mix, is_used in zip(stamps, used, strict=True) if is_used]
                yield pb.Recipe(
                    code=stripe.code,
                    stripe=stripe.number,
                    start=stripe.start,
                    stop=stripe.stop,
                    mixes=mixes,
                    stamps=[stamps[mix] for mix in mixes],
                    rows=own_rows.in_receiver,
                    weights=pack_vector(weights[:, used]),
                )
