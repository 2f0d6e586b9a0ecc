"""Compare a job's structured results with a plain loop that uses the outputs' own `*` and `+`."""

import functools
import operator

import numpy as np


def weighted_sum(weights, outputs):
    first = outputs[0]
    if first is None:
        return None
    if isinstance(first, dict):
        result = first.copy()
        result.update({key: weighted_sum(weights, [it[key] for it in outputs]) for key in first})
        return result
    if isinstance(first, list | tuple):
        return type(first)(weighted_sum(weights, items) for items in zip(*outputs, strict=True))
    return functools.reduce(operator.add, map(operator.mul, outputs, map(float, weights)))


def assert_same(got, expected, rtol=1e-4):
    """The same containers, types, labels, shapes and dtypes, and close numbers."""
    assert type(got) is type(expected)
    library = type(expected).__module__.partition(".")[0]
    if isinstance(expected, dict):
        assert list(got) == list(expected)
        assert_same(list(got.values()), list(expected.values()), rtol)
    elif isinstance(expected, list | tuple):
        for own, theirs in zip(got, expected, strict=True):
            assert_same(own, theirs, rtol)
    elif library in ("pandas", "polars"):
        testing = __import__(f"{library}.testing").testing
        kind = "series" if type(expected).__name__ == "Series" else "frame"
        near = {"rtol" if library == "pandas" else "rel_tol": rtol}
        extra = {"check_freq": False} if library == "pandas" else {}
        getattr(testing, f"assert_{kind}_equal")(got, expected, **near, **extra)
    elif library == "xarray":
        import xarray

        xarray.testing.assert_allclose(got, expected, rtol=rtol)
        xarray.testing.assert_identical(got * 0, expected * 0)
    elif expected is not None:
        np.testing.assert_allclose(np.asarray(got), np.asarray(expected), rtol, strict=True)
