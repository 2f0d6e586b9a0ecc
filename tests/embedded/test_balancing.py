"""Jobs whose first call waits until an idle worker has taken other files over."""

import contextlib
import itertools
import time
from pathlib import Path

import numpy as np
import pytest

import codedcast

RNG = np.random.default_rng(0)


def output(file, dtype):
    return (np.arange(40) * (file + 1) % 101).astype(dtype)


def waiting(file, params):
    """File 0 waits for the last file of its own task. Each call leaves a mark."""
    file, folder, deadline = int(file), Path(params["folder"]), time.monotonic() + 60
    with (folder / str(file)).open("a") as marks:
        marks.write("x")
    while file == 0 and not (folder / str(params["last"])).exists():
        assert time.monotonic() < deadline, "nobody took the other files over"
        time.sleep(0.01)
    value = output(file, params["dtype"])
    return {"head": value[:7], "tail": value[7:]} if params["tree"] else value


@pytest.fixture(scope="module")
def pair():
    with codedcast.connect(workers=2) as cluster:
        yield cluster


def run(cluster, folder, weights, dtype="float64", files=None, tree=False, **options):
    count = weights.shape[1]
    params = {"folder": str(folder), "last": count // 2 - 1, "dtype": dtype, "tree": tree}
    files = range(count) if files is None else files
    result = cluster.submit(weights, files, waiting, params=params, **options).result(120)
    assert {mark.read_text() for mark in folder.iterdir()} == {"x"}, "a file was evaluated twice"
    return result, np.array([output(file, dtype) for file in range(count)])


@pytest.mark.parametrize(
    ("files", "dtype", "tolerance"),
    [(12, "float64", None), (600, "float64", None), (12, "float16", None), (12, "float64", 1e-3)],
)
def test_floats(pair, tmp_path, files, dtype, tolerance):
    weights = RNG.standard_normal((3, files))
    result, outputs = run(pair, tmp_path, weights, dtype, tolerance=tolerance)
    allowed = (tolerance or (1e-12 if dtype == "float64" else 1e-5)) * abs(weights).sum(1) * 100
    assert (abs(np.array(result) - weights @ outputs).max(axis=1) <= allowed).all()
    assert result.report.transmissions > result.report.rate
    assert result.report.evaluations == files


@pytest.mark.parametrize(("field", "order"), [("int", 1 << 62), ("GF(65537)", 65537)])
def test_exact_fields(pair, tmp_path, field, order):
    weights = RNG.integers(1, 1000, (3, 12))
    result, outputs = run(pair, tmp_path, weights, "int64", field=field)
    assert (np.array(result) == weights @ outputs % order).all()


def test_trees(pair, tmp_path):
    weights = RNG.standard_normal((2, 12))
    result, outputs = run(pair, tmp_path, weights, tree=True)
    for row, expected in enumerate(weights @ outputs):
        np.testing.assert_allclose(np.concatenate([*result[row].values()]), expected, atol=1e-9)


def test_later_rounds_find_the_cached_outputs_of_files_that_moved(pair, tmp_path):
    for evaluations in 12, 0, 0:
        weights = RNG.standard_normal((3, 12))
        result, outputs = run(pair, tmp_path, weights, cache=True)
        np.testing.assert_allclose(np.array(result), weights @ outputs, atol=1e-9)
        assert result.report.evaluations == evaluations


@pytest.mark.parametrize(("field", "dtype"), [("real", "float32"), ("int", "int64")])
def test_a_user_is_given_while_a_file_that_it_does_not_need_still_runs(
    pair, tmp_path, field, dtype
):
    weights = np.array([[1, 2, 0, 0], [0, 0, 3, 4], [0, 0, 5, 6], [7, 0, 0, 8]])
    params = {"folder": str(tmp_path), "last": "go", "dtype": dtype, "tree": False}
    job = pair.submit(weights, range(4), waiting, params=params, field=field)
    arrivals = job.as_completed(50)
    early = dict(itertools.islice(arrivals, 2))
    assert early.keys() == {1, 2}
    (tmp_path / "go").touch()
    given = [*early.items(), *arrivals]
    expected = weights @ np.array([output(file, dtype) for file in range(4)])
    assert sorted(user for user, _ in given) == [0, 1, 2, 3]
    for user, value in *given, *job.result().items():
        assert (value == expected[user]).all()


def test_a_dataset_that_both_workers_hold(tmp_path):
    (data := tmp_path / "data").mkdir()
    (marks := tmp_path / "marks").mkdir()
    for file in range(12):
        np.save(data / f"{file}.npy", file)
    weights = RNG.standard_normal((2, 12))
    with contextlib.closing(codedcast.connect(data={"data": [data, data]})) as cluster:
        result, outputs = run(cluster, marks, weights, files=codedcast.dataset("data"))
    np.testing.assert_allclose(np.array(result), weights @ outputs, atol=1e-9)
    assert result.report.transmissions > result.report.rate
