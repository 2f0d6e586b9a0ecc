"""Write each tile T as T[:, Y]·A, where the pivot columns Y are independent and A[:, Y] = I."""

import numpy as np

from codedcast.fields.base import Array, ExactField, Field

# What cancels to this fraction of the terms that made it is rounding, and is set to zero. Each
# entry is judged against its own terms, so scaling a row or a column changes no rank.
NOISE = 32 * float(np.finfo(np.float64).eps)

# No entry of A is left larger than this, so a row of |T[:, Y]|·|A| sums to at most this many
# times M times the row of |T|, however ill-conditioned T is.
LARGEST_COEFFICIENT = 2.0

_SUSPECT = 1e-9
_FEW_CELLS = 1 << 11
_CACHED_CELLS = 1 << 15
_LARGE_SIDE = 129  # from here on, a batch is a single tile


def reduce(field: Field, tiles: Array, transposed: bool = False) -> tuple[Array, Array]:
    """For n × a × b tiles, give A (n × a × b) and Y (n × a), which is -1 beyond the rank.

    Rounding is kept small beside each user's own weights. Users are columns if `transposed`.
    """
    if isinstance(field, ExactField):
        return field.row_reduce(np.ascontiguousarray(tiles))
    step = max(1, _CACHED_CELLS // tiles[0].size)
    with np.errstate(under="ignore"):
        parts = [_reduce(tiles[at : at + step], transposed) for at in range(0, len(tiles), step)]
    reduced, pivots = map(np.concatenate, zip(*parts, strict=True))
    return reduced, pivots


def ranks(field: Field, tiles: Array, transposed: bool = False) -> Array:
    return np.asarray((reduce(field, tiles, transposed)[1] >= 0).sum(axis=1))


def balance(tiles: Array, axis: int) -> Array:
    """The powers of two, which scale exactly, that bring each line's largest entry near 1."""
    exponents = np.frexp(np.abs(tiles).max(axis=axis, keepdims=True))[1]
    return np.asarray(np.ldexp(1.0, -np.maximum(exponents, -1000)))


def _reduce(tiles: Array, transposed: bool) -> tuple[Array, Array]:
    if transposed:
        scales = balance(tiles, axis=1)
        reduced, pivots = _reduce(tiles * scales, transposed=False)
        return reduced * np.take_along_axis(scales[:, 0], pivots, 1)[..., None] / scales, pivots
    tiles = tiles * balance(tiles, axis=2)
    large = min(tiles.shape[1:]) >= _LARGE_SIDE and len(tiles) == 1
    reduced, pivots = (_householder(tiles[0]) if large else None) or _eliminate(tiles)
    _exchange_pivots(reduced, pivots)
    return reduced, pivots


def _householder(tile: Array) -> tuple[Array, Array] | None:
    """LAPACK's pivoted QR. None if its rank, judged on the whole tile, drops a small column."""
    from scipy.linalg import qr, solve_triangular

    upper, order = qr(tile, mode="r", pivoting=True, check_finite=False)
    sizes = np.abs(np.diag(upper))
    rank = np.count_nonzero(sizes > NOISE * sizes[0])
    dropped = np.abs(upper[rank:]).max(axis=0, initial=0)
    if not rank or (dropped > NOISE * np.abs(upper).max(axis=0)).any():
        return None
    reduced, pivots = np.zeros_like(tile), np.full(len(tile), -1)
    pivots[:rank] = order[:rank]
    reduced[:rank, order[rank:]] = solve_triangular(upper[:rank, :rank], upper[:rank, rank:])
    reduced[np.arange(rank), order[:rank]] = 1
    return reduced[None], pivots[None]


def _eliminate(tiles: Array) -> tuple[Array, Array]:
    if tiles.size <= _FEW_CELLS:
        return _gauss_jordan(tiles, flush=True)
    reduced, pivots = _gauss_jordan(tiles.copy(), flush=False)
    # Tracking noise doubles the work, so only tiles that show a sign of it are done again.
    rank, width = (pivots >= 0).sum(axis=1), tiles.any(axis=1).sum(axis=1)
    suspect = (np.abs(reduced) > _SUSPECT).sum(axis=(1, 2)) != rank * (1 + width - rank)
    suspect |= rank < np.minimum(width, tiles.any(axis=2).sum(axis=1))
    if suspect.any():
        reduced[suspect], pivots[suspect] = _gauss_jordan(tiles[suspect], flush=True)
    return reduced, pivots


def _gauss_jordan(work: Array, flush: bool) -> tuple[Array, Array]:
    """Eliminate in place with complete pivoting. Without `flush`, stop at a suspect pivot."""
    count, height, width = work.shape
    each = np.arange(count)
    pivots = np.full((count, height), -1)
    terms = np.abs(work) if flush else None
    for step in range(min(height, width)):
        row, column = np.divmod(np.abs(work[:, step:]).reshape(count, -1).argmax(axis=1), width)
        row += step
        live = np.abs(work[each, row, column]) > (0 if flush else _SUSPECT)
        if not live.any():
            break
        pivots[:, step] = np.where(live, column, -1)
        lead = work[each, row]
        work[each, row] = work[:, step]
        pivot = np.where(live, lead[each, column], 1)[:, None]
        lead = lead / pivot
        lead[each, column] = live
        update = np.einsum("na,nb->nab", work[each, :, column] * live[:, None], lead)
        work -= update
        work[:, step] = lead
        if terms is not None:
            terms[each, row] = terms[:, step]
            terms += np.abs(update)
            terms[:, step] = np.abs(lead)
            work[np.abs(work) <= NOISE * terms] = 0
    work[pivots < 0] = 0
    return work, pivots


def _exchange_pivots(reduced: Array, pivots: Array) -> None:
    """Make a pivot of any column with a large coefficient.

    That multiplies |det T[:, Y]| by the coefficient, so it can't go on for long.
    """
    count, _, width = reduced.shape
    while True:
        sizes = np.abs(reduced).reshape(count, -1)
        tiles = np.flatnonzero(sizes.max(axis=1) > LARGEST_COEFFICIENT)
        if not len(tiles):
            return
        row, column = np.divmod(sizes[tiles].argmax(axis=1), width)
        lead = reduced[tiles, row] / reduced[tiles, row, column][:, None]
        lead[np.arange(len(tiles)), column] = 1
        reduced[tiles] -= reduced[tiles, :, column][:, :, None] * lead[:, None]
        reduced[tiles, row] = lead
        pivots[tiles, row] = column
