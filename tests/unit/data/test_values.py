"""A value comes back equal and of its own type, alone or nested, or it is refused."""

import collections
import dataclasses
import datetime as dt
import enum
import subprocess
import sys
import uuid
from decimal import Decimal
from fractions import Fraction
from pathlib import Path, PureWindowsPath
from zoneinfo import ZoneInfo

import dateutil.parser
import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from scipy import sparse

from codedcast import InputError
from codedcast.wire import values

PARIS = ZoneInfo("Europe/Paris")
RECORDS = np.array([(1, 2.5)], [("a", "i4"), ("b", "f8")]).view(np.recarray)
KEPT = [
    collections.Counter("aab"),
    collections.OrderedDict(b=1, a=bytearray(b"x")),
    collections.defaultdict(list, a=[1]),
    collections.defaultdict(None, a=1),
    collections.deque([1, 2], 3),
    bytearray(b"abc"),
    bytearray(300),
    bytearray(70_000),
    range(1, 9, 2),
    np.eye(2).view(np.matrix),
    np.ma.array([1.0, 2.0], mask=[0, 1], fill_value=7),
    np.ma.array([1, 2]),
    np.ma.masked,
    RECORDS,
    RECORDS[0],
    np.array([{"a": 1}, [1, 2], None], object),
    np.str_("a\0"),
    np.bytes_(b"a\0"),
    np.float64(1),
    np.datetime64("2024-02-29"),
    np.array([1.5, -2], ml_dtypes.bfloat16),
    ml_dtypes.bfloat16(3),
    dt.date(2024, 2, 29),
    dt.time(1, 2, 3, 4, dt.UTC),
    dt.datetime(2024, 10, 27, 2, 30, tzinfo=PARIS, fold=1),
    dt.datetime(2024, 1, 1, tzinfo=dt.timezone(dt.timedelta(hours=-3), "BRT")),
    dateutil.parser.parse("2024-01-01T10:00+02:00"),
    dt.datetime(2024, 1, 1, tzinfo=dateutil.tz.tzutc()),
    dt.timedelta(-1, 2, 3),
    Decimal("1.10"),
    Fraction(1, 3),
    uuid.UUID(int=5),
    Path("a/b.txt"),
    PureWindowsPath("C:/a"),
    pd.Timestamp("2024-01-01 00:00:00.000000001", tz="Asia/Tokyo"),
    pd.Timedelta(5),
    pd.Period("2024Q1"),
    pd.Interval(0, 1),
    pd.NaT,
    pd.NA,
    pd.Categorical(["b", "a"], ["b", "a"], ordered=True),
]


def again(value):
    return values.decode(values.encode(value))


@pytest.mark.parametrize("value", KEPT, ids=lambda it: type(it).__name__)
def test_a_value_keeps_its_type_alone_and_nested(value):
    assert type(again(value)) is type(value)
    for whole in value, [1, {"k": [value]}], (value,):
        assert repr(again(whole)) == repr(whole)


def test_a_memoryview_and_a_sparse_matrix_keep_their_types():
    view, matrix = again([np.arange(3).data, sparse.csr_matrix(np.eye(2))])
    assert (type(view), view.tolist()) == (memoryview, [0, 1, 2])
    assert (type(matrix), matrix.toarray().tolist()) == (sparse.csr_matrix, [[1, 0], [0, 1]])


def test_an_ordered_dict_keeps_the_order_it_was_moved_to():
    ordered = collections.OrderedDict(a=1, b=2)
    ordered.move_to_end("a")
    assert list(again(ordered)) == ["b", "a"]


@pytest.mark.parametrize(
    "value", [bytearray(b"ab"), np.float32(2), np.eye(2).view(np.matrix), np.bytes_(b"a\0"), b""]
)
def test_a_mappers_value_keeps_its_type(value):
    assert repr(values.restore(*values.flatten(value))) == repr(value)


BASES = dict, list, tuple, str, bytes, bytearray, int, float, complex, collections.Counter, Decimal
REFUSED = [
    *(type("Mine", (base,), {})() for base in (*BASES, np.float64, pd.DataFrame)),
    np.ones(2).view(type("Mine", (np.ndarray,), {})),
    collections.namedtuple("Point", "x y")(1, 2),
    dataclasses.make_dataclass("Point", ["x"])(1),
    enum.IntEnum("Level", "LOW").LOW,
    enum.StrEnum("Side", "BUY").BUY,
    collections.defaultdict(lambda: 1),
    np.zeros(1, [("a", ml_dtypes.bfloat16)]),
    pl.Series([object()]),
    pd.Series([print]),
    {1},
    print,
]


@pytest.mark.parametrize("value", REFUSED, ids=lambda it: type(it).__mro__[1].__name__)
def test_what_would_change_its_type_or_need_pickle_is_refused(value):
    for whole in value, {"k": [value]}, (value,):
        with pytest.raises(InputError, match="can't be sent"):
            values.encode(whole)


COLUMNS = {
    "float": np.array([1.5, np.nan, 3], "f4"),
    "text": ["a", None, "c"],
    "string": pd.array(["a", None, "c"], "string"),
    "objects": pd.Series(["a", "b", "c"], dtype=object),
    "mixed": [Decimal(1), dt.date(2024, 1, 1), (1, 2)],
    "nullable": pd.array([2**60 + 1, None, 3], "Int64"),
    "flags": pd.array([True, None, False]),
    "category": pd.Categorical(["x", None, "y"], ["y", "x"], ordered=True),
    "days": pd.bdate_range("2024-01-05", periods=3),
    "zoned": pd.date_range("2024-10-27 01:00", periods=3, freq="h", tz=PARIS),
    "spans": pd.to_timedelta([1, 2, None], unit="s"),
    "months": pd.period_range("2024-01", periods=3, freq="M"),
    "bins": pd.interval_range(0, 3),
    "arrow": pd.array([1, None, 3], "int32[pyarrow]"),
}


@pytest.mark.parametrize("name", COLUMNS)
def test_every_pandas_dtype_as_values_and_as_labels(name):
    series = pd.Series(COLUMNS[name], name=("a", 1))
    series.index = pd.Index(COLUMNS[name], name="at", tupleize_cols=False)
    pd.testing.assert_series_equal(again(series), series, check_index_type=True, check_exact=True)
    pd.testing.assert_frame_equal(again(series.to_frame()), series.to_frame())


def test_data_frames():
    mixed = pd.DataFrame(COLUMNS).set_index(["days", "category"])
    mixed.attrs["unit"] = "EUR"
    repeated = pd.DataFrame([[1, "a"], [2, "b"]], ["r", "r"], ["x", "x"])
    for frame in mixed, repeated, mixed[:0], mixed[[]], pd.DataFrame():
        pd.testing.assert_frame_equal(again(frame), frame, check_index_type=True)
    assert again(mixed).attrs == {"unit": "EUR"}


def test_dates_whose_frequency_has_no_name():
    dates = pd.date_range("2024-01-31", periods=3, freq=pd.DateOffset(months=1))
    assert again(dates).equals(dates)


def test_xarray():
    labels = {"x": ["a", "b"], "t": COLUMNS["zoned"], "size": ("x", [3, 4], {"unit": "m"}), "k": 1}
    array = xr.DataArray(np.ones((2, 3), "f4"), labels, ("x", "t"), "v", {"unit": "K"})
    stacked = array.assign_coords(t=[3, 1, 2]).stack(z=("x", "t"))
    for value in array, array[0], stacked, array.to_dataset():
        xr.testing.assert_identical(again(value), value)


def test_polars_and_arrow():
    frame = pl.DataFrame({"a": [1, None], "b": ["x", "y"], "d": [dt.date(2024, 1, 1)] * 2})
    table = frame.to_arrow()
    for value in frame, frame["b"], table, table.to_batches()[0], table["a"], pa.array([1.5]):
        assert type(again(value)) is type(value)
        assert again(value).equals(value)


def test_pytorch():
    torch = pytest.importorskip("torch")
    model = torch.nn.Sequential(torch.nn.Linear(2, 3), torch.nn.BatchNorm1d(3)).bfloat16()
    state = again(model.state_dict())
    torch.testing.assert_close(state, model.state_dict(), rtol=0, atol=0)
    assert state._metadata == model.state_dict()._metadata
    for tensor in model[0].weight, torch.ones(2, 3).T, torch.tensor(1j), torch.ones(()).bfloat16():
        assert repr(again(tensor)) == repr(tensor)
    with pytest.raises(InputError, match="dense"):
        values.encode(torch.eye(2).to_sparse())


def test_jax():
    jnp = pytest.importorskip("jax.numpy")
    for array in jnp.arange(3), jnp.ones((2, 2), jnp.bfloat16):
        assert repr(again({"w": array})) == repr({"w": array})


def test_no_optional_library_is_imported_for_plain_values():
    code = (
        "import sys, codedcast; codedcast.run([[1]], [{'a': (1,)}], len);"
        "print(*{'pandas', 'polars', 'pyarrow', 'xarray', 'torch', 'jax'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""
