"""The arithmetic of a job. numba and galois are imported only when a field first needs them."""

from codedcast.fields.base import (
    ROUNDING_DEPTH,
    Allocate,
    Array,
    ExactField,
    Field,
    Mixes,
    Sums,
    finishing_error,
    promised_error,
)
from codedcast.fields.integers import CHECKED_INTEGERS, INTEGERS
from codedcast.fields.parsing import field_of, galois_class, parse_field
from codedcast.fields.real import REAL

__all__ = [
    "CHECKED_INTEGERS",
    "INTEGERS",
    "REAL",
    "ROUNDING_DEPTH",
    "Allocate",
    "Array",
    "ExactField",
    "Field",
    "Mixes",
    "Sums",
    "field_of",
    "finishing_error",
    "galois_class",
    "parse_field",
    "promised_error",
]
