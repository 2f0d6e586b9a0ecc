"""Write each tile T as T[:, Y]·A, where the pivot columns Y are independent and A[:, Y] = I."""

import numpy as np

from codedcast.fields.base import Array, ExactField, Field

# What cancels to this fraction of the terms that made it is rounding, and is set to zero. Each
# entry is judged against its own terms, so scaling a row or a column changes no rank.
NOISE = 32 * float(np.finfo(np.float64).eps)

# No entry of A is left larger than this, so a row of |T[:, Y]|·|A| sums to at most this many
# times M times the row of |T|, however ill-conditioned T is.
LARGEST_COEFFICIENT = 2.0

CACHED_CELLS = 1 << 16
"""Batches of about this many cells stay in the processor's cache."""

_SUSPECT = 1e-9
_UNDERFLOW = 1e-280  # keeps every pivot large enough to divide by
_FEW_CELLS = 1 << 11
_LAPACK_SIDE, _LARGE_SIDE = 28, 96
_LONG_LOOP = 16


def reduce(field: Field, tiles: Array, transposed: bool = False) -> tuple[Array, Array]:
    """For n × a × b tiles, give A (n × a × b) and Y (n × a), which is -1 beyond the rank.

    Rounding is kept small beside each user's own weights. Users are columns if `transposed`.
    """
    if isinstance(field, ExactField):
        return field.row_reduce(np.ascontiguousarray(tiles))
    step = 1 if min(tiles.shape[1:]) >= _LARGE_SIDE else max(1, CACHED_CELLS // tiles[0].size)
    with np.errstate(under="ignore"):
        parts = [_reduce(tiles[at : at + step], transposed) for at in range(0, len(tiles), step)]
    reduced, pivots = map(np.concatenate, zip(*parts, strict=True)) if parts[1:] else parts[0]
    return reduced, pivots


def ranks(field: Field, tiles: Array, transposed: bool = False) -> Array:
    return np.asarray((reduce(field, tiles, transposed)[1] >= 0).sum(axis=1))


def product(field: Field, left: Array, right: Array) -> Array:
    """The product of two small dense matrices over the field."""
    if not isinstance(field, ExactField):
        return np.asarray(left @ right)
    total = np.zeros((len(left), right.shape[1]), np.int64)
    for column, row in zip(left.T, right, strict=True):
        total = field.add(total, field.multiply(column[:, None], row))
    return total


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
    reduced, pivots = _eliminate(tiles)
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
    """Try a quick method, and use a careful one on the tiles that show a dependence."""
    _, height, width = tiles.shape
    if tiles.size <= _FEW_CELLS:
        return _careful(tiles)
    large = min(height, width) >= _LARGE_SIDE
    if large and height > width:
        return _householder(tiles[0]) or _careful(tiles)
    work, pivots, suspect = (_by_lapack if _LAPACK_SIDE <= height <= width else _by_rows)(tiles)
    # With no dependence, each row has its pivot and all the shared columns.
    steps, used = min(height, width), tiles.any(axis=1).sum(axis=1)
    suspect |= (np.abs(work) > _SUSPECT).sum(axis=(1, 2)) != steps * (1 + used - steps)
    if suspect.any():
        careful = _householder(tiles[0]) if large else None
        work[suspect], pivots[suspect] = careful or _careful(tiles[suspect])
    return work, pivots


def _by_lapack(tiles: Array) -> tuple[Array, Array, Array]:
    """The same as `_by_rows`, from the LU factors of each tile's transpose."""
    from scipy.linalg import get_blas_funcs, get_lapack_funcs

    [getrf], [trsm] = get_lapack_funcs(["getrf"], [tiles]), get_blas_funcs(["trsm"], [tiles])
    count, height, width = tiles.shape
    work, pivots = np.empty_like(tiles), np.empty((count, height), np.int64)
    suspect = np.empty(count, bool)
    for at, tile in enumerate(tiles):
        factors, swaps, _ = getrf(tile.T)
        order = np.arange(width)
        for row, other in enumerate(swaps.tolist()):
            order[row], order[other] = order[other], order[row]
        shared = trsm(1, factors[:height], factors[height:], side=1, lower=1, diag=1)
        work[at][:, order] = np.hstack([np.eye(height), shared.T])
        pivots[at], suspect[at] = order[:height], np.abs(factors.diagonal()).min() <= _SUSPECT
    return work, pivots, suspect


def _by_rows(tiles: Array) -> tuple[Array, Array, Array]:
    """Gauss-Jordan, row by row. Also says which tiles had a pivot that is nearly zero."""
    count, height, width = tiles.shape
    each, steps = np.arange(count), min(height, width)
    # NumPy's inner loops follow memory, and should be the longest.
    work = tiles.transpose(1, 2, 0).copy("C" if count >= min(width, _LONG_LOOP) else "K")
    update, pivots = np.empty_like(work), np.full((count, height), -1)
    suspect = np.zeros(count, bool)
    for step in range(steps):
        column = pivots[:, step] = np.abs(work[step]).argmax(axis=0)
        factors = work[:, column, each]
        suspect |= np.abs(factors[step]) <= _SUSPECT
        lead = work[step] / np.where(suspect, np.inf, factors[step])
        lead[column, each] = 1
        work -= np.multiply(factors[:, None], lead, out=update)
        work[step] = lead
    return np.ascontiguousarray(work.transpose(2, 0, 1)), pivots, suspect


def _careful(work: Array) -> tuple[Array, Array]:
    """Gauss-Jordan in place, with complete pivoting, and with `NOISE` set to zero."""
    count, height, width = work.shape
    each, pivots = np.arange(count), np.full((count, height), -1)
    terms = np.abs(work) + _UNDERFLOW
    for step in range(min(height, width)):
        row, column = np.divmod(np.abs(work[:, step:]).reshape(count, -1).argmax(axis=1), width)
        row += step
        lead = work[each, row]
        live = lead[each, column] != 0
        if not live.any():
            break
        pivots[:, step] = np.where(live, column, -1)
        work[each, row], terms[each, row] = work[:, step], terms[:, step]
        lead /= np.where(live, lead[each, column], 1)[:, None]
        lead[each, column] = live
        update = work[each, :, column][:, :, None] * lead[:, None]
        work -= update
        terms += np.abs(update)
        work[:, step], terms[:, step] = lead, np.abs(lead)
        work[np.abs(work) <= NOISE * terms] = 0
    return work, pivots


def _exchange_pivots(reduced: Array, pivots: Array) -> None:
    """Make a pivot of any column with a large coefficient.

    That multiplies |det T[:, Y]| by the coefficient, so it can't go on for long.
    """
    tiles, sizes = np.arange(len(reduced)), np.abs(reduced)
    while (large := sizes.max(axis=(1, 2)) > LARGEST_COEFFICIENT).any():
        tiles = tiles[large]
        row, column = np.divmod(sizes[large].reshape(len(tiles), -1).argmax(axis=1), sizes.shape[2])
        lead = reduced[tiles, row] / reduced[tiles, row, column][:, None]
        lead[np.arange(len(tiles)), column] = 1
        reduced[tiles] -= reduced[tiles, :, column][:, :, None] * lead[:, None]
        reduced[tiles, row] = lead
        pivots[tiles, row] = column
        sizes = np.abs(reduced[tiles])
