"""Mix 8 vectors into 8, beside BLAS, galois, ISA-L and FLINT.

Each peer gets one thread and its inputs already in its own form, and its result is checked against
ours. Rates are in millions of input elements a second.
"""

import ctypes
import functools
from collections.abc import Callable, Iterator
from importlib import metadata
from typing import Any, NamedTuple

import flint
import numba
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness.figures import Figure
from benchmarks.harness.measuring import KIB, MIB, race, timed
from codedcast.fields import Array, Field, galois_class, parse_field

VECTORS = 8


class Peer(NamedTuple):
    """What is timed, and how to read its result afterwards."""

    run: Callable[[], Any]
    read: Callable[[Any], Array] = np.asarray


def blas(field: Field, weights: Array, vectors: Array) -> Peer:
    own = weights.astype(vectors.dtype)
    return Peer(lambda: own @ vectors)


def blas_in_double(field: Field, weights: Array, vectors: Array) -> Peer:
    """As accurate as coded mixes of single-precision vectors must be."""
    return Peer(lambda: (weights @ vectors.astype(weights.dtype)).astype(vectors.dtype))


def galois_product(field: Field, weights: Array, vectors: Array) -> Peer:
    kind = galois_class(field)
    left, right = kind(weights.astype(vectors.dtype)), kind(vectors)
    return Peer(lambda: left @ right)


def isal(field: Field, weights: Array, vectors: Array) -> Peer:
    """The build that pyeclib ships, which has GFNI, called with no copies and a reused output."""
    path = next(file for file in metadata.files("pyeclib") or () if "libisal" in file.name)
    library = ctypes.CDLL(str(path.locate()))
    tables = ctypes.create_string_buffer(32 * weights.size)
    library.ec_init_tables(VECTORS, VECTORS, weights.astype(np.uint8).tobytes(), tables)
    mixed = np.empty_like(vectors)
    sources, targets = (
        (ctypes.c_void_p * VECTORS)(*(row.ctypes.data for row in rows)) for rows in (vectors, mixed)
    )

    def run() -> Array:
        library.ec_encode_data(vectors.shape[1], VECTORS, VECTORS, tables, sources, targets)
        return mixed

    return Peer(run)


def flint_product(field: Field, weights: Array, vectors: Array) -> Peer:
    assert field.order is not None
    left, right = (flint.nmod_mat(part.tolist(), field.order) for part in (weights, vectors))
    return Peer(
        lambda: left * right,
        lambda product: np.fromiter(map(int, product.entries()), np.int64).reshape(vectors.shape),
    )


class Case(NamedTuple):
    field: str
    dtype: str
    peer_name: str
    peer: Callable[[Field, Array, Array], Peer]
    target: float
    uncoded: bool = False


CASES = [
    Case("real", "float64", "BLAS", blas, 0.9),
    Case("real", "complex128", "BLAS", blas, 0.9),
    Case("real", "float32", "BLAS in double", blas_in_double, 0.9),
    Case("real", "float32", "BLAS", blas, 0.9, uncoded=True),
    Case("GF(2^8)", "uint8", "galois", galois_product, 50),
    Case("GF(2^8)", "uint8", "ISA-L", isal, 0.5),
    Case("GF(2^16)", "uint16", "galois", galois_product, 20),
    Case("GF(11)", "uint8", "FLINT", flint_product, 4),
    Case("GF(65521)", "uint16", "FLINT", flint_product, 4),
    Case("GF(65537)", "uint32", "FLINT", flint_product, 4),
    Case("GF(2^31-1)", "uint32", "FLINT", flint_product, 4),
    Case("GF(4294967291)", "uint32", "FLINT", flint_product, 4),
    Case("GF(2^61-1)", "int64", "FLINT", flint_product, 2),
]


def draw(field: Field, dtype: np.dtype[Any], length: int) -> tuple[Array, Array]:
    random, shape = np.random.default_rng(0), (VECTORS, VECTORS + length)
    values: Array
    if field.order is not None:
        values = random.integers(0, field.order, shape)
    elif dtype.kind == "c":
        values = random.normal(size=shape) + 1j * random.normal(size=shape)
    else:
        values = random.normal(size=shape)
    return values[:, :VECTORS].copy(), values[:, VECTORS:].astype(dtype)


def _seconds(run: Callable[[], Any]) -> float:
    return timed(run)[1]


def compare(case: Case, size: int, rounds: int) -> Iterator[Figure]:
    field, dtype = parse_field(case.field), np.dtype(case.dtype)
    weights, vectors = draw(field, dtype, size // dtype.itemsize)
    peer = case.peer(field, weights, vectors)

    def combine(weights: Array, vectors: Array) -> Array:
        if case.uncoded:
            return field.combine_uncoded(weights, vectors).values
        return field.combine(weights, vectors)

    ours, theirs = combine(weights, vectors), peer.read(peer.run())
    if field.order is None:
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=200 * np.finfo(dtype).eps)
    else:
        np.testing.assert_array_equal(ours, theirs)
    runs = {"codedcast": lambda: combine(weights, vectors), case.peer_name: peer.run}
    trials = {name: functools.partial(_seconds, run) for name, run in runs.items()}
    seconds = race(trials, rounds, turn=0.02, warm_up=False)
    title = f"{case.field} as {case.dtype}{', uncoded' * case.uncoded}"
    for name, taken in seconds.items():
        yield Figure(title, name, vectors.size / taken / 1e6, "M/s")
    ratio = seconds[case.peer_name] / seconds["codedcast"]
    yield Figure(title, f"speed-up over {case.peer_name}", ratio, least=case.target)


def measure(quick: bool) -> Iterator[Figure]:
    numba.set_num_threads(1)
    with threadpool_limits(1):
        for case in CASES:
            yield from compare(case, *((32 * KIB, 1) if quick else (MIB, 7)))
