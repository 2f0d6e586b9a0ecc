import csv
import datetime
import errno

import ml_dtypes
import numpy as np
import pandas as pd
import polars as pl
import pytest
import xarray as xr

from codedcast.errors import InputError, JobError
from codedcast.storage.results import (
    atomic_write,
    check_writable,
    save_arrivals,
    save_results,
    save_value,
)


def test_results_keep_any_name_and_their_exact_path(tmp_path):
    names = ["file", "allow_pickle", "a/b", "../x", "/y", "Zoë", "a", "a.npy", "", 0]
    save_results(tmp_path / "out", {name: np.full(2, at) for at, name in enumerate(names)})
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    with np.load(tmp_path / "out") as saved:
        found = {name: saved[name].tolist() for name in saved.files}
    assert found == {str(name): [at, at] for at, name in enumerate(names)}


@pytest.mark.parametrize("names", [[1, "1"], ["a\0b"], ["\ud800"], ["a.npy", "a.npy.npy"]])
def test_names_that_would_not_read_back_are_refused(tmp_path, names):
    with pytest.raises(InputError, match="name"):
        save_results(tmp_path / "out.npz", dict.fromkeys(names, 1))
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("failure", "raised"),
    [(OSError(errno.ENOSPC, "No space"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_write_leaves_the_old_file_alone(tmp_path, failure, raised):
    def fail():
        with atomic_write(tmp_path / "out") as file:
            file.write(b"half")
            raise failure

    (tmp_path / "out").write_bytes(b"old")
    with pytest.raises(raised):
        fail()
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_permissions_and_links_behave_as_with_open(tmp_path):
    plain, private = tmp_path / "plain", tmp_path / "private"
    plain.touch()
    private.touch(0o600)
    (tmp_path / "link").symlink_to(private)
    for name in "new", "link":
        with atomic_write(tmp_path / name) as file:
            file.write(b"x")
    assert (tmp_path / "new").stat().st_mode == plain.stat().st_mode
    assert (private.read_bytes(), private.stat().st_mode & 0o777) == (b"x", 0o600)


def test_check_writable(tmp_path):
    check_writable(tmp_path / "out.npz")
    for path, message in (tmp_path, "is a folder"), (tmp_path / "absent" / "out", "no folder"):
        with pytest.raises(InputError, match=message):
            check_writable(path)
    assert not list(tmp_path.iterdir())


TREE = {"head": [np.ones(2, "f4"), np.zeros((1, 3))], "bias": np.float64(3), "unused": None}
LOSSES = pd.DataFrame([[1.0, 2.0]], pd.to_datetime(["2024-01-02"]), ["calm", "=crash"])


def loaded(path):
    with np.load(path) as saved:
        return {key: saved[key].tolist() for key in saved.files}


def rows(path):
    return list(csv.reader(path.read_text("utf-8-sig").splitlines()))


def test_a_tree_has_a_key_and_a_column_for_each_leaf(tmp_path):
    for name in "out.npz", "out.csv":
        save_results(tmp_path / name, {"ana": TREE})
    leaves = {"head/0": [1, 1], "head/1": [[0, 0, 0]], "bias": 3}
    assert loaded(tmp_path / "out.npz") == {f"ana/{key}": it for key, it in leaves.items()}
    assert rows(tmp_path / "out.csv") == [
        ["user", "head/0/0", "head/0/1", "head/1/0/0", "head/1/0/1", "head/1/0/2", "bias"],
        ["ana", "1.0", "1.0", "0.0", "0.0", "0.0", "3.0"],
    ]
    assert save_value(tmp_path / "job", TREE) == tmp_path / "job.npz"
    assert loaded(tmp_path / "job.npz") == leaves


def test_labels_are_saved_beside_their_values(tmp_path):
    save_results(tmp_path / "out.npz", {"ana": LOSSES})
    assert loaded(tmp_path / "out.npz") == {
        "ana": [[1, 2]],
        "ana/index": [datetime.datetime(2024, 1, 2)],
        "ana/columns": ["calm", "=crash"],
    }
    save_results(tmp_path / "out.csv", {"ana": LOSSES.iloc[0]})
    assert rows(tmp_path / "out.csv") == [["user", "calm", "'=crash"], ["ana", "1.0", "2.0"]]
    array = xr.DataArray([[1, 2]], {"k": ["a", "b"]}, ("row", "k"))
    assert loaded(save_value(tmp_path / "job", array)) == {"values": [[1, 2]], "k": ["a", "b"]}
    frame = pl.DataFrame({"name": ["a"], "loss": [2.0]})
    assert loaded(save_value(tmp_path / "job", frame)) == {"name": ["a"], "loss": [2]}


def test_a_plain_result_is_a_npy_file(tmp_path):
    path = save_value(tmp_path / "job", np.ones(2, ml_dtypes.bfloat16))
    assert (path.name, np.load(path).tolist()) == ("job.npy", [1, 1])


@pytest.mark.parametrize(
    "results",
    [
        {"a": {"b": 1}, "a/b": 2},
        {"a": {1: 1, "1": 2}},
        {"a": {"b": 1, "b.npy": 2}},
        {"x" * 70_000: 1},
    ],
)
def test_keys_that_would_clash_or_not_fit_are_refused(tmp_path, results):
    with pytest.raises(InputError, match="name"):
        save_results(tmp_path / "out.npz", results)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "read"), [("out.npz", loaded), ("out.csv", rows)])
def test_results_are_written_as_they_arrive_and_keep_their_order(tmp_path, name, read):
    def arrivals(fail):
        yield "ana", np.ones(100_000)
        (draft,) = tmp_path.iterdir()
        assert draft.name != name
        assert draft.stat().st_size > 100_000
        yield "cy", np.ones(1)
        if fail:
            raise JobError("lost")
        yield "bo", np.ones(1)

    with pytest.raises(JobError):
        save_arrivals(tmp_path / name, ["ana", "bo", "cy"], arrivals(fail=True))
    assert not list(tmp_path.iterdir())
    save_arrivals(tmp_path / name, ["ana", "bo", "cy"], arrivals(fail=False))
    assert [it if name == "out.npz" else it[0] for it in read(tmp_path / name)] == [
        "ana",
        "bo",
        "cy",
    ]
