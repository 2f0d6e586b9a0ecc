"""Values whose libraries align, convert or compare them in ways of their own."""

import collections
import datetime as dt
import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

import codedcast
from codedcast.data.library import load_library
from codedcast.data.values.packing import pack_plain, unpack_plain

DAY = dt.date(2020, 1, 1)


def total(*outputs):
    """The outputs travel as files first, so both ways are tested."""
    return codedcast.run([[1] * len(outputs)], list(outputs), lambda output: output)[0]


def test_a_fixed_offset_is_kept():
    file = io.BytesIO()
    pd.DataFrame({"v": [1.0]}, pd.to_datetime(["2024-01-01T09:00+09:00"])).to_parquet(file)
    table = pd.read_parquet(file)
    assert total(table, table).index[0].isoformat() == "2024-01-01T09:00:00+09:00"
    assert unpack_plain(pack_plain(table.index[0])).isoformat() == "2024-01-01T09:00:00+09:00"


@pytest.mark.parametrize(
    "kind", [pa.date32(), pa.date64(), pa.timestamp("s"), pa.timestamp("ns", "+09:00")], ids=str
)
def test_an_index_of_arrow_times(kind):
    days = pa.array([DAY, dt.date(2019, 1, 1)]).cast(kind)
    series = pd.Series([1.0, 10.0], pd.Index(pd.arrays.ArrowExtensionArray(days)))
    pd.testing.assert_series_equal(total(series, series[::-1]), 2 * series.sort_index())


def named(**coordinates):
    array = xr.DataArray([1.0, 100.0], {k: ("x", v) for k, v in coordinates.items()}, "x")
    for name in coordinates.keys() - {"x"}:
        array = array.set_xindex(name)
    return array


@pytest.mark.parametrize("others", [{}, {"x": [5, 6]}, {"day": pd.date_range("2020", periods=2)}])
def test_xarray_aligns_by_any_index(others):
    array = named(name=["b", "a"], **others)
    result = total(array, array[::-1])
    xr.testing.assert_identical(result, 2 * array)
    assert result.sel(name="a") == 200
    assert total(array.to_dataset(name="v"), array[::-1].to_dataset(name="v")).v.equals(2 * array)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ({"name": ["a", "b"]}, {"name": ["a", "c"]}),
        ({"name": ["a", "b"]}, {"title": ["a", "b"]}),
        ({"name": ["a", "b"]}, {}),
        ({"x": [1, 2], "name": ["a", "b"]}, {"x": [1, 2], "name": ["b", "a"]}),
    ],
)
def test_xarray_indexes_that_disagree_are_refused(one, other):
    with pytest.raises(codedcast.Error, match="label"):
        total(named(**one), named(**other))


def test_a_dropped_index_stays_dropped():
    assert not unpack_plain(pack_plain(named(x=[2, 1]).drop_indexes("x"))).xindexes


@pytest.mark.parametrize(
    "table",
    [
        pl.DataFrame({"s": [{"a": 1.0, "b": 2.0}]}),
        pl.Series("s", [[{"a": 1.0}]], pl.Array(pl.Struct({"a": pl.Float64}), 1)),
        pa.table({"s": [{"a": 1.0, "b": 2.0}]}),
    ],
)
def test_a_struct_is_not_added_by_position(table):
    with pytest.raises(codedcast.Error, match="unnest 's'"):
        total(table, table)


@pytest.mark.parametrize("calendar", ["noleap", "360_day", "all_leap", "julian", "standard"])
def test_a_climate_models_calendar(calendar):
    cftime = pytest.importorskip("cftime")
    time = xr.date_range("0001-02-27", periods=4, calendar=calendar, use_cftime=True)
    run = xr.DataArray([1.0, 2.0, 3.0, 4.0], {"time": time})
    plain = [cftime.datetime(day.year, day.month, day.day, calendar=calendar) for day in time]
    result = total(run, run[::-1], run.assign_coords(time=plain))
    assert result.identical(3 * run)
    assert result.time.dt.calendar == calendar
    assert isinstance(result.indexes["time"], xr.CFTimeIndex)
    assert total(run.to_series(), run.to_series()[::-1]).equals(2 * run.to_series())
    other = xr.date_range("0001-02-27", periods=4, calendar="366_day", use_cftime=True)
    with pytest.raises(codedcast.Error, match="labels"):
        total(run, run.assign_coords(time=other.shift(int(calendar == "all_leap"), "D")))


@pytest.mark.parametrize("key", [pd.NA, ("a", pd.NA)])
def test_a_missing_key_of_pandas_is_one_key(key):
    pairs = lambda number: [(key, number), ("b", 1)]  # noqa: E731
    result = codedcast.mapreduce([1, 2], pairs, lambda _, values: sum(values), by_key=True)
    assert dict(result) == {key: 3, "b": 2}


@pytest.mark.parametrize("make", [pl.DataFrame, pa.table, pd.DataFrame])
@pytest.mark.parametrize(
    "cells",
    [
        [DAY, 1.5],
        [dt.timedelta(1), 2],
        ["a", 1],
        [DAY, dt.datetime(2020, 1, 1, 12)],
        [dt.datetime(2020, 1, 1, tzinfo=dt.UTC)],
        [[1, 2], 0.5],
    ],
)
def test_a_row_keeps_each_cell_as_it_is(make, cells):
    (row,) = load_library(make({f"c{at}": [cell] for at, cell in enumerate(cells)})).values
    assert unpack_plain(pack_plain(row)).tolist() == cells


def test_a_value_past_4_gib_is_refused_before_it_is_copied():
    half = np.broadcast_to(np.float32(0), 2**29)
    whole = np.broadcast_to(np.float32(0), (2**29, 2))
    for value in {"w": whole}, collections.OrderedDict(a=half, b=half), xr.DataArray(whole):
        with pytest.raises(codedcast.InputError, match="under 4 GiB"):
            pack_plain(value)
