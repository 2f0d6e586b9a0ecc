"""Weights keep their labels in every library's table, and in Parquet."""

import collections

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr

from codedcast.data.alignment import align
from codedcast.data.demands import load_demands, load_user_demand
from codedcast.errors import InputError

WIDE = {"user": ["ann", "bob"], "oil": [1.0, 3.0], "gold": [2, 0]}
LONG = {"file": ["oil", "gold", "oil"], "user": ["ann", "ann", "bob"], "weight": [1.0, 2.0, 3.0]}
ARRAY = xr.DataArray([[1.0, 2], [3, 0]], {"user": ["ann", "bob"], "file": ["oil", "gold"]})
INDEXED = pd.DataFrame(WIDE).set_index("user")
TABLES = pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, pa.record_batch
Pair = collections.namedtuple("Pair", "oil gold")


def aligned(demands):
    return align(demands, ["gold", "oil"], 2).toarray().tolist()


@pytest.mark.parametrize(
    "source",
    [
        *(table(columns) for table in TABLES for columns in (WIDE, LONG)),
        *(table(dict(reversed(WIDE.items()))) for table in TABLES),
        pl.DataFrame(WIDE).rename({"user": "desk"}),
        pa.Table.from_pandas(INDEXED.rename_axis(None)),
        pa.Table.from_pandas(INDEXED.rename_axis("desk")),
        INDEXED.T,
        pl.DataFrame(WIDE).to_struct(),
        ARRAY,
        ARRAY.T,
        ARRAY.rename(user="desk", file="asset"),
        ARRAY.stack(pair=("file", "user")),
        ARRAY.to_dataset("user"),
        ARRAY.to_dataset("file"),
        ARRAY.to_dataset(name="weight"),
        {"ann": ARRAY[0], "bob": ARRAY[1, ::-1]},
        {"ann": Pair(1, 2), "bob": Pair(3, 0)},
    ],
    ids=lambda it: type(it).__name__,
)
def test_names_are_honoured(source):
    demands = load_demands(source)
    assert (demands.users, aligned(demands)) == (("ann", "bob"), [[2, 1], [0, 3]])


@pytest.mark.parametrize(
    "write",
    [
        lambda path: INDEXED.to_parquet(path),
        lambda path: INDEXED.rename_axis(None).to_parquet(path),
        lambda path: pd.DataFrame(LONG, [7, 3, 5]).to_parquet(path),
        lambda path: pl.DataFrame(WIDE).write_parquet(path),
        lambda path: pl.DataFrame(LONG).write_parquet(path),
    ],
)
def test_parquet(tmp_path, write):
    write(tmp_path / "w.parquet")
    demands = load_demands(tmp_path / "w.parquet")
    assert (demands.users, aligned(demands)) == (("ann", "bob"), [[2, 1], [0, 3]])
    assert aligned(load_user_demand(tmp_path / "w.parquet", "bob", "real")) == [[0, 3]]


def test_long_names_the_columns_of_any_table():
    for table in TABLES:
        source = table(dict(zip(("ticker", "fund", "held"), LONG.values(), strict=True)))
        assert aligned(load_demands(source, long="fund,ticker,held")) == [[2, 1], [0, 3]]


def test_a_bare_polars_matrix_has_no_names_and_large_integers_stay_exact():
    assert load_demands(pl.DataFrame(np.eye(2))).files is None
    demands = load_demands(pl.DataFrame({"a": [2**60 + 1], "b": [2.0]}), "int")
    assert demands.matrix.toarray().tolist() == [[2**60 + 1, 2]]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (pl.DataFrame({"a": [1.0, None], "b": [1.0, 2.0]}), "fill_null"),
        (pl.DataFrame({"user": ["ann", None], "a": [1.0, 2.0]}), "names no user"),
        (pl.DataFrame({"user": ["ann", "ann"], "a": [1.0, 2.0]}), "repeated"),
        (pl.DataFrame({"user": ["ann"]}), "no files"),
        (pl.DataFrame(), "no users"),
        (pa.table([[1], [2]], ["a", "a"]), "repeated"),
        (ARRAY.expand_dims("day"), "matrix"),
        ({"ann": pl.DataFrame({"a": [1]})}, "can't be a table"),
        ([{"a": 1}, [1]], "one form"),
    ],
)
def test_faulty_tables(source, cause):
    with pytest.raises(InputError, match=cause):
        load_demands(source)


@pytest.mark.parametrize(
    "source",
    [
        {"oil": 1, "gold": 2},
        [2, 1],
        np.array([[2], [1]]),
        Pair(1, 2),
        pd.Series({"oil": 1, "gold": 2}),
        ARRAY[0],
        ARRAY,
        pl.Series([2, 1]),
        pd.DataFrame({"weight": {"oil": 1, "gold": 2}}),
        pd.DataFrame({"weight": [2, 1]}),
        pl.DataFrame({"oil": [1], "gold": [2]}),
        pl.DataFrame({"file": ["oil", "gold"], "weight": [1, 2]}),
        pd.DataFrame({"ticker": ["oil", "gold"], "weight": [1, 2]}),
        pl.DataFrame(WIDE),
    ],
    ids=lambda it: type(it).__name__,
)
def test_one_users_weights_in_memory(source):
    assert aligned(load_user_demand(source, "ann", "real")) == [[2, 1]]


def test_a_user_may_want_nothing():
    demands = load_user_demand({}, "ann", "real")
    assert aligned(demands) == align(demands, None, 2).toarray().tolist() == [[0, 0]]
