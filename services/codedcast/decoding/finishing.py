"""Take the traces of rounding out of finished sums.

No number moves further than its leaf's *reach*, a share of the promised error that the master's
checks have left unused. It depends only on the user's own weights and files.
"""

from collections.abc import Iterator

import numpy as np

from codedcast.data.trees import Structure
from codedcast.fields import Array, finishing_error
from codedcast.wire import pb
from codedcast.wire.arrays import unpack_vector

# Temporaries have about this many elements, so that they stay in the cache.
_TILE = 1 << 14
# A count that is further than this from a whole number is taken to be a real fraction.
_NEARLY_WHOLE = 2.0**-10


@np.errstate(all="ignore")
def finish(sums: Array, rows: Array, verdict: pb.Verdict) -> None:
    """Change users × length `sums` in place. `rows` are those of the verdict's users."""
    is_coded, integral = verdict.HasField("reach"), unpack_vector(verdict.integral)
    if not (len(rows) and (is_coded or integral.any())):
        return
    structure = Structure.unpack(verdict.structure, verdict.shape, verdict.dtype)
    # The two parts of a complex number move at right angles.
    parts = 2 if sums.dtype.kind == "c" else 1
    numbers, edges = sums.view(sums.real.dtype), parts * np.cumsum([0, *structure.sizes])
    reaches = np.zeros((len(sums), len(integral)))
    if is_coded:
        reaches[rows] = unpack_vector(verdict.reach).reshape(len(rows), len(integral))
        reaches /= np.sqrt(parts)
    is_private, every_row = bool(verdict.forms), np.ones((len(sums), 1), bool)
    for leaf, dtype in enumerate(structure.dtypes):
        values, reach = numbers[:, edges[leaf] : edges[leaf + 1]], reaches[:, leaf, None]
        if is_coded and is_private:
            _round_to_grid(values, reach)
        elif is_coded:
            counts = every_row if integral[leaf] else _are_whole(values, reach)
            _make_whole(values, reach, counts, dtype)
        elif integral[leaf]:
            # The master has seen no peaks, but a sum is no larger than its terms together.
            for band, tile in _tiles(values):
                peaks = np.nan_to_num(np.abs(tile), posinf=0).max(axis=1, keepdims=True)
                reach[band] = np.maximum(reach[band], finishing_error(dtype) / 2 * peaks)
            _make_whole(values, reach, ~every_row, dtype)


def _tiles(values: Array) -> Iterator[tuple[slice, Array]]:
    """Views of all the values, each with its band of rows."""
    width = max(1, min(values.shape[1], _TILE))
    for top in range(0, len(values), _TILE // width):
        band = slice(top, top + _TILE // width)
        for left in range(0, values.shape[1], width):
            yield band, values[band, left : left + width]


def _are_whole(values: Array, reach: Array) -> Array:
    """Whether each row holds only whole numbers, but for rounding."""
    whole, limit = np.full_like(reach, True, bool), np.minimum(reach, _NEARLY_WHOLE)
    for band, tile in _tiles(values):
        if whole[band].any():
            whole[band] &= (np.abs(tile - np.rint(tile)) <= limit[band]).all(axis=1, keepdims=True)
    return whole


def _make_whole(values: Array, reach: Array, counts: Array, dtype: np.dtype[np.generic]) -> None:
    """Turn 3.9999999999999996 into 4.

    Outside the rows of `counts`, only a number's own last digits change. A small variance beside
    a large one is within reach of zero, but it was decoded far more exactly than that.
    """
    last_digits = float(np.finfo(dtype.name).eps) ** (2 / 3)
    least = np.where(counts, _NEARLY_WHOLE, 0)
    for band, tile in _tiles(values):
        whole = np.rint(tile)
        distance = np.abs(tile - whole)
        if (near := distance <= reach[band]).any():
            near &= distance <= np.maximum(least[band], last_digits * np.abs(whole))
            np.copyto(tile, whole + 0.0, where=near)


def _round_to_grid(values: Array, reach: Array) -> None:
    """Terms that cancel leave marks in the last digits, which show what others have asked for.

    The step is a power of two, so rounding to it is exact. Zero and the other whole numbers take
    all that is within reach, which is more than half a step.
    """
    steps = np.ldexp(1.0, np.frexp(reach)[1])
    coarse_steps = np.maximum(1, 4 * steps)
    for band, tile in _tiles(values):
        coarse = np.rint(tile / coarse_steps[band]) * coarse_steps[band]
        fine = np.where(reach[band] > 0, np.rint(tile / steps[band]) * steps[band], tile)
        # Adding zero takes the sign from a negative zero.
        tile[...] = np.where(np.abs(tile - coarse) <= reach[band], coarse, fine) + 0.0
