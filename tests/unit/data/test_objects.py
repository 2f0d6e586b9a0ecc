"""Demands given as Python objects, and how they meet a library."""

import subprocess
import sys

import galois
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from codedcast.data.alignment import align
from codedcast.data.demands import load_demands, load_user_demand
from codedcast.errors import InputError

ROWS = [[1, 0, 2], [1, 3, 0]]
USERS, FILES = ("ann", "bob"), ("rates", "fx", "equity")
FRAME = pd.DataFrame(ROWS, USERS, FILES)
STACKED = FRAME.stack().rename_axis(["user", "file"]).rename("weight")


@pytest.mark.parametrize(
    ("source", "users", "files"),
    [
        (ROWS, None, None),
        (np.array(ROWS, ">i2", order="F"), None, None),
        (sparse.csc_matrix(ROWS), None, None),
        (sparse.dok_array(np.array(ROWS)), None, None),
        (
            sparse.coo_array(([3, 1, 1, 1, 1, 0], ([1, 1, 0, 0, 0, 1], [1, 0, 2, 2, 0, 2]))),
            None,
            None,
        ),
        (pd.DataFrame(ROWS), None, None),
        (pd.DataFrame(ROWS, columns=FILES), None, FILES),
        (FRAME, USERS, FILES),
        (FRAME.astype("Int64"), USERS, FILES),
        (FRAME.astype(pd.SparseDtype(float, 0)), USERS, FILES),
        (FRAME.reset_index(), USERS, FILES),
        (STACKED, USERS, FILES),
        (STACKED.reset_index(), USERS, FILES),
        ([FRAME.iloc[0], FRAME.iloc[1, ::-1]], None, FILES),
        ({7: ROWS[0], 9: np.array(ROWS[1])}, (7, 9), None),
        ({"ann": FRAME.iloc[0], "bob": {"fx": 3, "rates": 1}}, USERS, FILES),
        (load_demands(FRAME), USERS, FILES),
    ],
)
def test_every_form_gives_the_same_canonical_matrix(source, users, files):
    demands = load_demands(source)
    matrix = demands.matrix
    assert (demands.users, demands.files, demands.field.name) == (users, files, "real")
    assert isinstance(matrix, sparse.csr_array)
    assert matrix.dtype == np.float64
    assert matrix.data.tolist() == [1, 2, 1, 3]
    assert (matrix.indices.tolist(), matrix.indptr.tolist()) == ([0, 2, 0, 1], [0, 2, 4])


@pytest.mark.parametrize("source", [[1, 2], pd.Series([1, 2]), sparse.coo_array(np.array([1, 2]))])
def test_one_dimension_is_one_user(source):
    assert load_demands(source).matrix.toarray().tolist() == [[1, 2]]


@pytest.mark.parametrize("form", [np.array, sparse.csr_array, sparse.coo_array])
def test_the_callers_data_is_not_shared(form):
    source = form(np.ones((2, 2)))
    load_demands(source).matrix.data[:] = 5
    assert source.sum() == 4


def test_a_million_by_a_million_stays_sparse():
    demands = load_demands(sparse.eye_array(1_000_000))
    assert (demands.matrix.shape, demands.matrix.nnz) == ((1_000_000, 1_000_000), 1_000_000)


@pytest.mark.parametrize("form", [lambda array: array, list, lambda array: dict(enumerate(array))])
def test_galois_arrays_keep_their_field(form):
    source = form(galois.GF(2)([[1, 0], [1, 1]]))
    assert load_demands(source).field.name == "GF(2)"
    with pytest.raises(InputError, match=r"GF\(2\).*real"):
        load_demands(source, "real")


@pytest.mark.parametrize(
    "source",
    [
        [[2**60 + 1, 1.0]],
        {"ann": {"a": 2**60 + 1, "b": 1.0}},
        pd.DataFrame({"a": [2**60 + 1], "b": [1.0]}),
    ],
)
def test_a_large_integer_beside_a_float_is_not_rounded(source):
    assert load_demands(source, "int").matrix.data.tolist() == [2**60 + 1, 1]
    with pytest.raises(InputError, match="int"):
        load_demands(source)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (None, "not NoneType"),
        ([], "no files"),
        ({}, "no users"),
        (np.zeros((0, 3)), "no users"),
        (np.zeros((2, 2, 2)), "shape"),
        ([[1, 2], [3]], "ragged"),
        ([[1, 2], [3, "4"]], "user 1, file 1"),
        ([[1, 2], [np.nan, 4]], "user 1, file 0"),
        (np.ma.masked_equal(ROWS, 0), "masked"),
        (FRAME.replace(3, np.nan), "user 'bob', file 'fx'"),
        (pd.DataFrame(ROWS, ["ann", "ann"]), "'ann' is repeated"),
        ({1: [1], "1": [2]}, "'1' is repeated"),
        ({"a": 1, "b": 2}, "{user: {file: weight}}"),
        ({"ann": {"a": 1}, "bob": [1]}, "one form"),
        ({"ann": {"a": [1, 2]}}, "one number"),
        (pd.DataFrame({"hrr": [1, 2], "fips": [5, 6], "weight": [0.5, 1]}, [4, 2]), "--long"),
        (sparse.coo_array((10**9, 10**9)), "limit"),
        (np.broadcast_to(1.0, (10**6, 10**6)), "limit"),
    ],
)
def test_bad_demands_are_refused_with_their_cause(source, message):
    with pytest.raises(InputError, match=message):
        load_demands(source)


@pytest.mark.parametrize(
    ("source", "names", "expected"),
    [
        ([1, 2, 3], ["c", "b", "a"], [1, 2, 3]),
        ({"u": {"c": 1, "a": 2}}, ["a", "b", "c"], [2, 0, 1]),
        ({"u": {"e\u0301": 1, 7: 2, "a.npy": 3}}, ["a", "7", "é"], [3, 2, 1]),
        ({"u": {2: 5, 0: 7}}, None, [7, 0, 5]),
        ({"u": {"2": 5, "0": 7}}, None, [7, 0, 5]),
        ({"u": {"3": 5, "1": 7, "2": 6}}, None, [7, 6, 5]),
        ({"u": {"x": 1, "y": 2, "z": 3}}, None, [1, 2, 3]),
        ({"u": {"f1": 1, "f2": 2}, "v": {"f10": 3}}, None, [1, 2, 0]),
        (pd.Series([1, 2, 3], [2021, 2022, 2020]), None, [1, 2, 3]),
    ],
)
def test_alignment(source, names, expected):
    matrix = align(load_demands(source), names, 3)
    assert matrix.toarray()[0].tolist() == expected
    assert matrix[:1].indices.tolist() == np.flatnonzero(expected).tolist()


@pytest.mark.parametrize(
    ("source", "names", "message"),
    [
        ([1, 2], None, "2 files, but there are 3"),
        ({"u": {"shard1": 1}}, ["shard_1", "x", "y"], "'shard1'.*no file.*mean 'shard_1'"),
        ({"u": {7: 1}}, ["007", "x", "y"], "mean '007'"),
        ({"u": {"a.v2": 1}}, ["a", "b", "c"], "no file"),
        ({"u": {0: 1}}, ["a", "b", "c"], "no file"),
        ({"u": {"a": 1, "a.npy": 2}}, ["a", "b", "c"], "same file"),
        ({"u": {1: 1, 2: 1, 3: 1}}, None, "file 3.*0 to 2"),
        ({"u": {-1: 1}}, None, "file -1"),
        ({"u": {"1": 1, "2": 1}}, None, "2 files, but there are 3"),
        ({"u": {"z": 3, "y": 2, "x": 1}}, None, "no fixed order"),
        ({"u": {"c": 1}, "v": {"a": 1, "b": 1}}, None, "no fixed order"),
    ],
)
def test_a_match_that_could_be_wrong_is_refused(source, names, message):
    with pytest.raises(InputError, match=message):
        align(load_demands(source), names, 3)


def test_reading_a_csv_imports_no_heavy_library(write):
    path = write("user,a\nann,1\n")
    code = (
        "import sys; from codedcast.data.demands import load_demands;"
        "load_demands(sys.argv[1]); print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", code, path], text=True).split()
    assert not {"pandas", "galois", "numba", "python_calamine", "scipy.io"} & set(loaded)


def test_the_field_of_uncoded_repairs_is_not_for_demands(tmp_path):
    np.save(tmp_path / "ann.npy", ROWS[0])
    with pytest.raises(InputError, match='use field="int"'):
        load_demands(ROWS, "checked int")
    with pytest.raises(InputError, match='use field="int"'):
        load_user_demand(tmp_path / "ann.npy", "ann", "checked int")
