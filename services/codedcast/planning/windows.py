"""A plan's transmissions, regrouped so that spare servers can stand in for one another.

Take a tile that the plan sends in ρ transmissions over w columns. A server that holds a cyclic
window of M of those columns can make t = ρ + M − w mixes of the tile's rows, in which the other
columns cancel. For all but special weights, any ρ mixes from windows that start at least t apart
decode the tile. What is not a tile keeps the plan's own mixes, which a spare server can only copy.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.linalg import qr

from codedcast.fields import Array, ExactField, Field
from codedcast.planning.elimination import product
from codedcast.planning.plan import Plan

Subset = frozenset[int]
"""Some of a code's mixes, by number."""

# Windows are not used if even their best subset magnifies rounding more than this. float32
# results keep their promised error up to about twice as much.
_MOST_GROWTH = 40
_DEPENDENT = 1e-7
# A tile's windows take time in the fourth power of its height.
_TALLEST_TILE = 64


class Role(NamedTuple):
    """What one server does for a code, within its capacity and fanout."""

    mixes: tuple[int, ...]
    places: tuple[int, ...]
    """Roles that share none of these can stand in for each other the most."""


@dataclass(frozen=True, eq=False)
class Code:
    """Mixes of which enough give some users their part of D. It is immutable, and jobs share it."""

    field: Field
    users: Array
    files: Array
    demands: Array
    """Users × files: the part of D that this code delivers."""
    mixes: Array
    """Mixes × files."""
    coordinates: Array
    """Each mix as a combination of the plan's transmissions."""
    plan_decoding: Array
    """Users × the plan's transmissions."""
    roles: Sequence[Role]
    first_roles: Sequence[Role]
    """The fewest roles that decode."""
    first_subset: Subset
    """The mixes of `first_roles` that are sent if no spare server takes part."""

    @property
    def rank(self) -> int:
        """How many mixes a stripe needs."""
        return int(self.coordinates.shape[1])

    @property
    def has_windows(self) -> bool:
        return len(self.mixes) > self.rank

    @cached_property
    def listeners(self) -> Array:
        """Mixes × users: who may need each mix."""
        if self.has_windows:
            return np.ones((len(self.mixes), len(self.users)), bool)
        return np.asarray(self.plan_decoding.T != 0)

    def is_independent(self, subset: Subset) -> bool:
        return len(self.first_independent(sorted(subset))) == self.rank == len(subset)

    def first_independent(self, mixes: list[int]) -> Subset:
        """Those of `mixes` that are no combination of earlier ones."""
        if not (self.has_windows and mixes):
            return frozenset(mixes)
        columns = self.coordinates[mixes].T
        if isinstance(self.field, ExactField):
            pivots = self.field.row_reduce(np.ascontiguousarray(columns)[None])[1][0]
            return frozenset(mixes[it] for it in pivots[pivots >= 0])
        # A QR factorisation's diagonal shows the first column that adds no new direction.
        kept = np.arange(len(mixes))
        while True:
            triangle = np.asarray(np.linalg.qr(columns[:, kept[: self.rank]], "r"))
            new = np.abs(triangle.diagonal()) > _DEPENDENT
            if new.all():
                return frozenset(mixes[it] for it in kept[: self.rank])
            kept = np.delete(kept, new.argmin())

    def decoding(self, subset: Subset) -> Array:
        """Users × sorted subset: the weights that give `demands` from `rank` independent mixes."""
        if not self.has_windows:
            return self.plan_decoding
        rows = self.coordinates[sorted(subset)]
        if isinstance(self.field, ExactField):
            system = np.hstack([rows.T, self.plan_decoding.T])
            return np.ascontiguousarray(self.field.row_reduce(system[None])[0][0, :, self.rank :].T)
        return np.asarray(np.linalg.solve(rows.T, self.plan_decoding.T).T)


def codes_of(plan: Plan) -> list[Code]:
    """A code for each tile of the plan, and one for all its other transmissions."""
    field = plan.problem.field
    decoding, encoding = plan.decoding.toarray(), plan.encoding.toarray()
    left = plan.problem.matrix.toarray()
    codes, unused = [], np.ones(plan.rate, bool)
    for piece in np.unique(plan.piece_of[plan.piece_of >= 0]):
        rows = np.flatnonzero(plan.piece_of == piece)
        users, files = _touched(decoding[:, rows], encoding[rows])
        if not (
            len(users) <= plan.fanout
            and plan.capacity < len(files) < len(rows) + plan.capacity
            and len(rows) < len(files)
            and len(rows) <= _TALLEST_TILE
        ):
            continue
        weights, basis = decoding[np.ix_(users, rows)], encoding[np.ix_(rows, files)]
        demands = left[np.ix_(users, files)]
        if not isinstance(field, ExactField):
            # Another piece may deliver some of the weights that lie in this one's rectangle.
            demands = np.where(np.isclose(weights @ basis, demands, 1e-6, 0), demands, 0)
        if code := _windows(field, users, files, demands, weights, basis, plan.capacity):
            codes.append(code)
            unused[rows] = False
            left[np.ix_(users, files)] -= demands
    if unused.any():
        weights, basis, servers = decoding[:, unused], encoding[unused], plan.server_of[unused]
        users, files = _touched(weights, basis)
        sent = (tuple(np.flatnonzero(servers == it).tolist()) for it in np.unique(servers))
        roles = [Role(mixes, mixes) for mixes in sent]
        own = left[np.ix_(users, files)], basis[:, files], np.eye(len(basis)), weights[users]
        codes.append(Code(field, users, files, *own, roles, roles, frozenset(range(len(basis)))))
    return codes


def _touched(decoding: Array, encoding: Array) -> tuple[Array, Array]:
    return np.flatnonzero(decoding.any(axis=1)), np.flatnonzero(encoding.any(axis=0))


def _windows(
    field: Field,
    users: Array,
    files: Array,
    demands: Array,
    weights: Array,
    basis: Array,
    capacity: int,
) -> Code | None:
    """None where the weights are so special that the windows' mixes decode badly or not at all."""
    rank, width = basis.shape
    each = rank + capacity - width
    starts = np.arange(width)[:, None]
    outside = (starts + np.arange(capacity, width)) % width
    coordinates = _null_vectors(field, basis.T[outside])
    flat = coordinates.reshape(-1, rank)
    mixes = product(field, flat, basis)
    mixes[np.arange(len(mixes))[:, None], outside.repeat(each, axis=0)] = 0
    held = (starts * each + np.arange(each)).tolist()
    shares = ((starts + np.arange(each)) % width).tolist()
    roles = [Role(*map(tuple, role)) for role in zip(held, shares, strict=True)]
    first_roles = [roles[it] for it in _first_windows(field, coordinates)]
    first = np.concatenate([role.mixes for role in first_roles])
    subset = frozenset(first[_most_independent(field, flat[first])].tolist())
    code = Code(field, users, files, demands, mixes, flat, weights, roles, first_roles, subset)
    if not (code.is_independent(subset) and mixes.any(axis=1).all()):
        return None
    if isinstance(field, ExactField):
        return code
    magnified = np.abs(code.decoding(subset)) @ np.abs(mixes[sorted(subset)]).sum(axis=1)
    return code if (magnified <= _MOST_GROWTH * np.abs(demands).sum(axis=1)).all() else None


def _first_windows(field: Field, coordinates: Array) -> list[int]:
    """The starts of the fewest windows that decode, with as little rounding as is easily found."""
    width, each, rank = coordinates.shape
    if each == 1:
        return _most_independent(field, coordinates[:, 0])
    needed = -(-rank // each)
    spread = np.arange(needed) * max(width // each, needed) // needed * each
    choices = (np.arange(width)[:, None] + spread) % width
    stacked = coordinates[choices].reshape(width, -1, rank)
    if isinstance(field, ExactField):
        quality = np.count_nonzero(field.row_reduce(stacked)[1] >= 0, axis=1)
    else:
        quality = np.linalg.svd(stacked, compute_uv=False)[:, -1]
    return list(choices[np.argmax(quality)].tolist())


def _null_vectors(field: Field, matrices: Array) -> Array:
    """For each of n matrices of a × b, b − a independent rows u with matrix·u = 0."""
    count, height, width = matrices.shape
    if not isinstance(field, ExactField):
        complete = np.linalg.qr(matrices.swapaxes(1, 2), "complete").Q
        return np.ascontiguousarray(complete[..., height:].swapaxes(1, 2).conj())
    reduced, pivots = field.row_reduce(np.ascontiguousarray(matrices))
    negated = field.subtract(np.zeros_like(reduced), reduced)
    vectors = np.zeros((count, width - height, width), np.int64)
    for own, rows, columns in zip(vectors, negated, pivots, strict=True):
        free = np.delete(np.arange(width), columns[columns >= 0])[: width - height]
        own[:, columns[columns >= 0]] = rows[columns >= 0][:, free].T
        own[np.arange(len(free)), free] = 1
    return vectors


def _most_independent(field: Field, rows: Array) -> list[int]:
    """As many rows as there are columns, or fewer if an exact field has no more to give."""
    if isinstance(field, ExactField):
        order = field.row_reduce(np.ascontiguousarray(rows.T)[None])[1][0]
    else:
        order = qr(rows.T, mode="r", pivoting=True, check_finite=False)[1][: rows.shape[1]]
    return sorted(order[order >= 0].tolist())
