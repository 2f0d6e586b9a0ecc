"""What the planner and the services ask of a field."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
DType = np.dtype[Any]
# Makes an array of zeros from a shape and a dtype, in memory or on a disk.
Allocate = Callable[[tuple[int, ...], DType], Array]

# However many terms a float sum has, none of them passes through more roundings than this.
ROUNDING_DEPTH = 600


def promised_error(dtype: DType) -> float:
    """A float result's error, as a share of the sum of |weight| × max|output| over its terms."""
    return 1e-5 if np.finfo(dtype).bits == 32 else 1e-12


def finishing_error(dtype: DType) -> float:
    """The part of the promised error that is kept for making a finished sum whole or round."""
    return promised_error(dtype) / (2 if np.finfo(dtype).bits == 32 else 4)


class Mixes(NamedTuple):
    """Partial sums on their way to users. Each row of `values` stands for itself times its scale.

    A partial sum may be too large for the outputs' dtype, although other terms will cancel it.
    Its values then have double precision, and if that is not enough, a scale above 1.
    """

    values: Array
    scales: Array | None = None

    def part(self, rows: Array | slice, columns: slice = slice(None)) -> "Mixes":
        return Mixes(self.values[rows, columns], None if self.scales is None else self.scales[rows])


class Sums(ABC):
    """Running weighted sums: a block of rows, all of one length, that start at zero.

    A worker's mixer or a receiver's decoder owns them, and ends them with `total` or `mixes`.
    """

    @abstractmethod
    def add(
        self, rows: Array, start: int, weights: Array, vectors: Array, *, finite: bool = False
    ) -> None:
        """Add `weights @ vectors` to the distinct, ascending `rows`, from element `start` on."""

    def add_mixes(self, rows: Array, start: int, weights: Array, mixes: Mixes) -> None:
        """`add` for mixes from workers, with their scales already in the weights."""
        self.add(rows, start, weights, mixes.values)

    @abstractmethod
    def total(self) -> Array:
        """Give up the sums, as a writable rows × length array of the payload's dtype."""

    def mixes(self) -> Mixes:
        """Give up the sums as partial sums, which never overflow."""
        return Mixes(self.total())

    def overflows(self) -> dict[int, int]:
        """The rows that `total` would give wrongly, each with its first element that is too big."""
        return {}


class Field(ABC):
    """The arithmetic of a job.

    Weights are float64 or complex128 over the reals, and int64 everywhere else. Payloads have the
    narrowest dtype that suits the field.
    """

    name: str
    """The canonical name, from which `parse_field` makes the same field again."""

    order: int | None
    """How many elements the plan's coefficients are drawn from. None for the reals."""

    def __repr__(self) -> str:
        return f"<field {self.name}>"

    @abstractmethod
    def weights(self, values: object) -> Array:
        """Check users' weights, of any shape. Raises InputError that names a bad value."""

    @abstractmethod
    def vector(self, output: object) -> Array:
        """Check one subfunction's output, and give it as a native array of the same shape."""

    def coefficients(self, weights: Array) -> Array:
        """Turn checked weights into what plans are made of: residues, for the integers."""
        return weights

    def payload(self, vectors: Array) -> Array:
        """Turn checked vectors into what is mixed: residues, for the integers."""
        return vectors

    def result(self, total: Array) -> Array:
        """Turn a decoded payload into what the user gets: signed, for the integers."""
        return total

    @abstractmethod
    def combine(self, weights: Array, vectors: Array, *, finite: bool = False) -> Array:
        """Mix k × n payloads by r × k coefficients into a new r × n array of the same dtype.

        A zero weight takes nothing from its vector, not even a NaN. `finite` promises that there
        is no NaN or infinity to keep out.
        """

    def combine_uncoded(self, weights: Array, vectors: Array, *, finite: bool = False) -> Mixes:
        """`combine` for partial sums that the master does not check, so they must not overflow."""
        return Mixes(self.combine(weights, vectors, finite=finite))

    @np.errstate(all="ignore")
    def scaled(self, values: Array, scales: Array) -> Array:
        """Multiply each row of weights or of payloads by its scale."""
        return np.asarray(values * scales[:, None])

    @abstractmethod
    def sums(
        self, rows: int, length: int, dtype: DType, terms: int, allocate: Allocate = np.zeros
    ) -> Sums:
        """Start running sums of payloads of `dtype`, each of at most `terms` terms."""


class ExactField(Field):
    """A finite field, with the small-matrix algebra that planning needs, on int64 elements."""

    order: int

    def scaled(self, values: Array, scales: Array) -> Array:
        return self.multiply(values, scales[:, None]).astype(values.dtype, copy=False)

    @abstractmethod
    def multiply(self, left: Array, right: Array) -> Array:
        """The elementwise product, with broadcasting."""

    @abstractmethod
    def add(self, left: Array, right: Array) -> Array:
        """The elementwise sum, with broadcasting."""

    @abstractmethod
    def subtract(self, left: Array, right: Array) -> Array:
        """The elementwise difference, with broadcasting."""

    @abstractmethod
    def inverse(self, values: Array) -> Array:
        """The elementwise inverse of non-zero elements."""

    @abstractmethod
    def row_reduce(self, tiles: Array) -> tuple[Array, Array]:
        """Bring each of n × a × b tiles to reduced row echelon form.

        Returns the reduced tiles, and n × a pivot columns: the first independent ones, then -1.
        """


def shape_error(weights: Array, vectors: Array, sums: Array, start: int) -> ValueError:
    """The error for a call of `Sums.add` that reaches outside the sums or the field."""
    return ValueError(
        f"weights of shape {weights.shape} must be field elements that take vectors of shape "
        f"{vectors.shape} into rows of sums of shape {sums.shape}, from element {start}"
    )
