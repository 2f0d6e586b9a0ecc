"""Choose subsets of a code's mixes that decode within the promised error, and wait the least."""

from collections.abc import Callable, Mapping

import numpy as np

from codedcast.fields import Array
from codedcast.planning.windows import Code, Subset

Slack = Callable[[Array, Array], Array]
"""From a decoding and its mixes, how much of its allowed error each user has left in each leaf."""

# How many stripe times of waiting are worth as much as magnifying errors e times less. Each is
# tried in turn, until the subset passes. Rounded mixes start later, since growth costs them bits.
_WAIT_ALLOWANCES = (0.0, 1.0, 4.0, 30.0)
_ROUNDED_WAIT_ALLOWANCES = (3.0, 30.0)
_LEAST_GAIN, _LEAST_FACTOR = 0.05, 0.01
_BALANCING_STEPS = 6
_MOST_REMEMBERED = 4096


class Subsets:
    """Tests subsets of one code's mixes, and remembers the answers. A striped attempt owns it.

    Over the reals it passes nothing until `watch` has told it what the workers saw.
    """

    def __init__(self, code: Code, *, rounded: bool = False) -> None:
        self.code = code
        self.rounded = rounded
        """Whether mixes are rounded, by as much as the subset that they are sent for allows."""
        self._slack: Slack | None = None
        self._watched: Array = np.ones(len(code.users), bool)
        self._decodings: dict[Subset, Array | None] = {}

    def watch(self, slack: Slack) -> Array:
        """Hold subsets to a bound. Returns the users who fail it even with the first subset."""
        self._slack = slack
        self._decodings.clear()
        first = self.code.first_subset
        self._watched = np.asarray((self._left(first, self.code.decoding(first)) >= 0).all(axis=1))
        return np.asarray(self.code.users[~self._watched])

    def _left(self, subset: Subset, decoding: Array) -> Array:
        if self._slack is None:
            return np.zeros((len(decoding), 1))
        return self._slack(decoding, self.code.mixes[sorted(subset)])

    def decoding(self, subset: Subset) -> Array | None:
        """Users × sorted subset, or None if the subset is singular or magnifies errors too much."""
        if subset not in self._decodings:
            if len(self._decodings) >= _MOST_REMEMBERED:
                self._decodings.clear()
            found = self.code.decoding(subset) if self.code.is_independent(subset) else None
            if found is not None and not (self._left(subset, found)[self._watched] >= 0).all():
                found = None
            self._decodings[subset] = found
        return self._decodings[subset]

    def passes(self, subset: Subset) -> bool:
        return self.decoding(subset) is not None

    def choose(self, waits: Mapping[int, float]) -> Subset | None:
        """A subset that passes, of mixes that would each arrive after so many stripe times."""
        code = self.code
        subset = code.first_independent(sorted(waits, key=waits.__getitem__))
        if len(subset) < code.rank:
            return None
        if code.field.order or not code.has_windows:
            return subset
        for allowance in _ROUNDED_WAIT_ALLOWANCES if self.rounded else _WAIT_ALLOWANCES:
            if allowance:
                subset = self._better_conditioned(subset, waits, allowance)
            if self.passes(subset):
                return subset
        # Whether there is an answer must not depend on the waits.
        if any(waits.values()) or list(waits) != sorted(waits):
            return self.choose(dict.fromkeys(sorted(waits), 0))
        return code.first_subset if code.first_subset <= waits.keys() else None

    def _better_conditioned(
        self, subset: Subset, waits: Mapping[int, float], allowance: float
    ) -> Subset:
        """Exchange mixes while that raises log |det| by more than it adds to the waiting."""
        mixes, costs = np.array(list(waits)), np.array(list(waits.values())) / allowance
        rows = self.code.coordinates[mixes]
        chosen = np.flatnonzero([mix in subset for mix in waits])
        for _ in mixes:
            # Putting mix j in the place of the i-th multiplies the determinant by entry (i, j).
            factors = np.abs(np.linalg.solve(rows[chosen].T, rows.T))
            gains = np.log(np.maximum(factors, _LEAST_FACTOR)) + costs[chosen, None] - costs
            gains[factors < _LEAST_FACTOR] = 0
            out, into = np.unravel_index(gains.argmax(), gains.shape)
            if gains[out, into] < _LEAST_GAIN:
                break
            chosen[out] = into
        return frozenset(mixes[chosen].tolist())

    @np.errstate(all="ignore")
    def errors(self, subset: Subset) -> dict[int, Array]:
        """How far each mix of a subset that passes may be rounded, in each leaf.

        Bits are the logarithms of these errors, so their product is made large. Users whose
        bounds are the tightest get ever more say in how the errors are shared out.
        """
        decoding = self.code.decoding(subset)
        left, weights = self._left(subset, decoding), np.abs(decoding)
        heard = self._watched & weights.any(axis=1)
        left, weights = left[heard], weights[heard]
        if not len(weights):
            return dict.fromkeys(subset, np.zeros(left.shape[1]))
        scale = left.max(axis=1, keepdims=True)
        relative = weights / np.where(scale > 0, scale, weights.max(axis=1, keepdims=True))
        influence = np.ones(len(weights))
        for _ in range(_BALANCING_STEPS):
            shares = np.nan_to_num(1 / (influence @ relative), posinf=0)
            influence *= (relative @ shares / (relative @ shares).max()) ** 2
        # The margin covers the rounding of the errors themselves, as they are added up.
        most = (1 - 1e-5) * (left / (weights @ shares)[:, None]).min(axis=0)
        errors = np.nan_to_num(np.outer(shares, most), posinf=0)
        return dict(zip(sorted(subset), errors, strict=True))
