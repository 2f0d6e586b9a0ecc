"""Decode an attempt in which each stripe of the vector may come from different workers."""

import numpy as np

from codedcast.decoding.decoder import Decoder
from codedcast.fields import Allocate, Array
from codedcast.wire import chunks, pb
from codedcast.wire.arrays import unpack_vector
from codedcast.wire.packet import MalformedError, Packet
from codedcast.wire.stripes import position


class StripeDecoder(Decoder):
    """Holds a stripe's mixes until its recipe comes, and then adds it to the sums once.

    The receiver owns it from the `Decoding` to the `Verdict`. The master limits how many stripes
    are open, and so how much is held here.
    """

    def __init__(self, decoding: pb.Decoding, allocate: Allocate = np.zeros) -> None:
        super().__init__(decoding, allocate)
        self._terms = decoding.terms
        self._held: dict[int, dict[tuple[int, int, int], Array]] = {}
        """By position, and then by stripe, mix and stamp."""
        self._recipes: dict[int, pb.Recipe] = {}
        """By position, those that still wait for a mix."""
        self._added: dict[int, dict[int, int]] = {code: {} for code in decoding.codes}
        """For each code, the start and the stop of each stripe that is in the sums."""

    def add(self, packet: Packet) -> int:
        """Take in a `Chunk` or `Recipes`, and return the deliveries that it completes."""
        header = packet.header
        if isinstance(header, pb.Recipes):
            self._form = header.dtype, header.length
            wanted = [it for it in header.recipes if self._lacks(it.code, it.start)]
            self._recipes |= {position(it.code, it.start): it for it in wanted}
            return sum(self._add_stripe(position(it.code, it.start)) for it in wanted)
        self.counts.delivered_bytes += len(packet.payload)
        if not self._lacks(header.code, header.start):
            return 0
        rows = chunks.decode(packet, self._field)
        mixes, stamps = (unpack_vector(it).tolist() for it in (header.transmissions, header.stamps))
        held = self._held.setdefault(at := position(header.code, header.start), {})
        for mix, stamp, row in zip(mixes, stamps, rows, strict=False):
            held[header.stripe, mix, stamp] = row
        return self._add_stripe(at)

    def _lacks(self, code: int, start: int) -> bool:
        if code not in self._added:
            raise MalformedError("a stripe reached a user that it is not for")
        return start not in self._added[code]

    def _add_stripe(self, at: int) -> int:
        """Add a stripe to the sums, if its recipe and all that this names have come."""
        recipe, held = self._recipes.get(at), self._held.get(at, {})
        if recipe is None:
            return 0
        keys = [(recipe.stripe, *it) for it in zip(recipe.mixes, recipe.stamps, strict=True)]
        if not all(key in held and len(held[key]) == recipe.stop - recipe.start for key in keys):
            return 0
        dtype, length = self._form
        if self._sums is None:
            form = len(self.users), length, np.dtype(dtype), self._terms
            self._sums = self._field.sums(*form, self._allocate)
        rows = unpack_vector(recipe.rows)
        weights = unpack_vector(recipe.weights).reshape(len(rows), len(keys))
        if length:
            self._sums.add(rows, recipe.start, weights, np.stack([held[key] for key in keys]))
        del self._recipes[at]
        self._held.pop(at, None)
        self._added[recipe.code][recipe.start] = recipe.stop
        deliveries = int(np.count_nonzero(weights)) if recipe.stop == length else 0
        self.counts.deliveries += deliveries
        return deliveries

    def lacking(self) -> Array:
        """The gaps in the sums, each as the positions where it begins and ends."""
        gaps = []
        for code, added in self._added.items():
            reached = 0
            for start in sorted(added):
                if start > reached:
                    gaps += [position(code, reached), position(code, start)]
                reached = added[start]
            if not added or reached < self._form[1]:
                gaps += [position(code, reached), position(code + 1, 0)]
        return np.array(gaps, np.int64)
