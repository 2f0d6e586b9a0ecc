"""What `codedcast run --out` leaves on the disk."""

import numpy as np
import pandas as pd
import pytest

from tests.support.processes import cli

FUNCTIONS = """
import numpy as np, pandas as pd
def tree(file):
    return {"head": [np.full(2, file), np.full(3, file, "f4")], "bias": 1 / file}
def labelled(file):
    return pd.Series({"calm": file, "crash": 10 * file})
"""


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    weights = pd.DataFrame({"a": [3.0, 1.0], "b": [0.0, 1.0]}, ["ana", "bo"])
    weights.to_parquet("weights.parquet")
    (tmp_path / "mine.py").write_text(FUNCTIONS)
    (tmp_path / "good.json").write_text('{"b": 2.0, "a": 1.0}')
    (tmp_path / "bad.json").write_text('{"b": 0.0, "a": 1.0}')


def run(files, function, out, *more, status=0):
    given = "--files", files, "--function", f"mine:{function}", "--out", out
    return cli("run", "weights.parquet", *given, *more, status=status)


def test_labelled_results_as_a_table():
    run("good.json", "labelled", "out.csv")
    expected = {"ana": {"calm": 3, "crash": 30}, "bo": {"calm": 3, "crash": 30}}
    assert pd.read_csv("out.csv", index_col="user").to_dict("index") == expected


def test_a_failed_job_leaves_the_old_file_and_the_finished_users_beside_it(tmp_path):
    (tmp_path / "out.npz").write_bytes(b"old")
    failed = run("bad.json", "tree", "out.npz", "--keep-going", status=1)
    assert "out.partial.npz" in failed.stderr
    assert (tmp_path / "out.npz").read_bytes() == b"old"
    assert not list(tmp_path.glob(".*"))
    with np.load("out.partial.npz") as saved:
        found = {key: saved[key].tolist() for key in saved}
        assert saved["ana/head/1"].dtype == np.float32
    assert found == {"ana/head/0": [3, 3], "ana/head/1": [3, 3, 3], "ana/bias": 3}
