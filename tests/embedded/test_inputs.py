"""Files and params reach the function as a plain loop would give them."""

import collections
import datetime
import shutil
import time
import tracemalloc
from decimal import Decimal
from pathlib import PurePosixPath

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pytest
import safetensors.numpy
import xarray as xr

import codedcast
from codedcast import InputError
from codedcast.api import files as sending
from codedcast.data.library import load_library
from codedcast.data.params import load_params
from codedcast.wire import values
from codedcast.wire.blobs import Blob, Streamed, content_key, pieces


def refilled(buffer, count):
    for value in range(count):
        buffer[0] = value % 100
        yield buffer


@pytest.mark.parametrize("count", [3, 300])
@pytest.mark.parametrize("buffer", [np.zeros(1), [0], {}, bytearray(1), pd.Series([0])], ids=type)
def test_an_iterator_may_refill_one_buffer(run, buffer, count):
    result = run([range(count)], refilled(buffer, count), lambda file: float(file[0]))
    assert result[0] == sum(at * (at % 100) for at in range(count))


def test_a_mapping_may_refill_one_buffer(run):
    class Reader(collections.UserDict):
        buffer = np.zeros(1)

        def __getitem__(self, name):
            self.buffer[0] = self.data[name]
            return self.buffer

    assert run({"ana": {"b": 1, "a": 10}}, Reader(a=1, b=2))["ana"].tolist() == [12]


RETURNS = {"gold": [1.0, 2.0], "oil": [10.0, 20.0]}
SQUARE = xr.DataArray([[1.0, 10.0], [2.0, 20.0]], {"asset": ["gold", "oil"]}, ("day", "asset"))


@pytest.mark.parametrize("files", [pd.DataFrame(RETURNS), pl.DataFrame(RETURNS), SQUARE, SQUARE.T])
def test_a_table_of_files_is_read_along_the_axis_that_the_weights_name(run, files):
    result = run({"ana": {"oil": 2, "gold": 1}}, files, lambda file: file.to_numpy())
    assert result["ana"].tolist() == [21, 42]


def test_a_table_whose_rows_and_columns_share_their_names(run):
    files = pd.DataFrame(RETURNS, ["gold", "oil"])
    with pytest.raises(InputError, match="both rows and columns"):
        run({"ana": {"gold": 1}}, files)
    assert run({"ana": {"gold": 1}}, files + files.T)["ana"].tolist() == [2, 12]
    assert run([[1, 0]], files)[0].tolist() == [1, 10]
    with pytest.raises(InputError, match="square table"):
        load_library(pd.DataFrame(RETURNS)).check_rows_are_files()


def test_params_keep_their_types(run):
    params = {
        "counts": collections.Counter("aab"),
        "day": datetime.date(2024, 2, 29),
        "rate": Decimal("0.1"),
        "where": PurePosixPath("a/b"),
        "curve": pd.Series({"1y": 0.5}),
    }
    assert (
        run([[1]], [repr(params)], lambda file, given: file == repr(given), params=params)[0] == 1
    )


def test_any_long_argument_is_quoted_in_part():
    for options in {"field": "x" * 20_000}, {"scheme": "x" * 20_000}, {"long": "x" * 20_000}:
        with pytest.raises(InputError) as raised:
            codedcast.run([[1]], [1], **options)
        assert len(str(raised.value)) < 1000


def test_a_pattern_parses_the_files_that_a_folder_gives_as_bytes(run, tmp_path):
    for name, scale in ("a", 1), ("b", 10):
        pd.DataFrame({"x": [scale, 2 * scale]}).to_parquet(tmp_path / f"{name}.parquet")
    total = run({"ana": {"b": 2, "a": 1}}, tmp_path / "*.parquet", lambda it: it["x"].sum())
    assert total["ana"] == 63
    assert run([[1, 1]], tmp_path, lambda file: file.startswith(b"PAR1"))[0] == 2
    assert load_params(tmp_path / "a.parquet")["x"].tolist() == [1, 2]


def test_safetensors(run, tmp_path):
    path = tmp_path / "model.safetensors"
    safetensors.numpy.save_file({"w": np.ones(2, ml_dtypes.bfloat16), "b": np.arange(2)}, path)
    assert load_params(path)["w"].dtype == ml_dtypes.bfloat16
    assert run([[2]], tmp_path / "*.safetensors", lambda it: it["b"])[0].tolist() == [0, 2]
    path.write_bytes(b"damaged")
    with pytest.raises(InputError, match=r"not a valid \.safetensors"):
        load_params(path)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """One whose files all count as too many to keep, and some as too large to read whole."""
    monkeypatch.setattr(sending, "_KEPT_BYTES", 0)
    monkeypatch.setattr(sending, "_LARGEST_READ_WHOLE", 2000)
    rng = np.random.default_rng(0)
    for name, size in ("a.bin", 100_000), ("b.bin", 1500), ("c.bin", 0):
        (tmp_path / name).write_bytes(rng.bytes(size))
    return tmp_path


@pytest.mark.parametrize("step", [7, 4096])
def test_a_streamed_file_is_the_blob_of_its_value(folder, step):
    grid = np.arange(1200.0).reshape(30, 40)
    for name, array in ("d", grid), ("e", grid.T), ("f", grid.astype(">i4")), ("g", grid[0]):
        np.save(folder / name, array)
    library = load_library(folder)
    for blob, value in zip(sending.to_blobs(library, bundled=True)[0], library.values, strict=True):
        whole = bytes(values.encode(value))
        if isinstance(blob, Streamed):
            assert (b"".join(blob.cut(step)), blob.key) == (whole, content_key(whole))
        else:
            assert (blob, value) == (whole, b"")


def test_embedded_workers_read_a_large_folder_one_file_at_a_time(run, folder, tmp_path_factory):
    for _ in range(2):  # The second folder has the same contents, and the first has gone.
        big = tmp_path_factory.mktemp("big")
        for number in range(60):
            np.save(big / str(number), np.full(1 << 17, float(number)))
        tracemalloc.start()
        try:
            assert run(np.ones((1, 60)), big, np.max)[0] == sum(range(60))
            assert tracemalloc.get_traced_memory()[1] < 30 << 20
        finally:
            tracemalloc.stop()
            shutil.rmtree(big)


def test_lent_files_reach_costly_calls_and_mappers(cluster, run, folder):
    def costly(file):
        until = time.thread_time() + 0.3
        while time.thread_time() < until:
            pass
        return len(file)

    assert run([[1, 1, 1]], folder, costly)[0] == 101_500
    job = cluster.mapreduce(folder, lambda it: [(0, len(it))], lambda _, it: sum(it), by_key=True)
    assert job.result(60)[0] == 101_500


def test_parity_of_a_streamed_folder(run, folder):
    expected = np.zeros(100_000, np.uint8)
    for path in folder.iterdir():
        expected[: path.stat().st_size] ^= np.fromfile(path, np.uint8)
    assert run([[1, 1, 1]], folder, field="GF(2^8)")[0].tobytes() == expected.tobytes()


@pytest.mark.parametrize("name", ["a.bin", "b.bin"])
@pytest.mark.parametrize("change", [lambda it: it[::-1], lambda it: it[:-1], lambda it: it + b"x"])
def test_a_file_that_changes_after_it_was_hashed_is_never_sent_whole(folder, name, change):
    blobs, _ = sending.to_blobs(load_library(folder), bundled=True)
    (folder / name).write_bytes(change((folder / name).read_bytes()))
    with pytest.raises(InputError, match=f"{name} changed"):
        list(pieces((Blob(it.key, it) for it in blobs[:2]), 100_001))


def test_a_job_fails_if_its_file_changes_before_it_is_sent(run, folder, monkeypatch):
    def hash_then_change(library, **options):
        blobs = sending.to_blobs(library, **options)
        (folder / "a.bin").write_bytes(bytes(100_000))
        return blobs

    (folder / "a.bin").write_bytes(b"\1" * 100_000)
    monkeypatch.setattr("codedcast.api.requests.to_blobs", hash_then_change)
    with pytest.raises(InputError, match=r"a\.bin changed"):
        run([[1, 1, 1]], folder, len)
