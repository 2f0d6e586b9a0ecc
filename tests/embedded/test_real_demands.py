"""Real demand files plan and run from the CLI as they are. They are not part of the project."""

import json

import galois
import numpy as np
import pandas as pd
import pytest
from scipy.io import mmread

from tests.support.processes import ROOT, cli

DATA = ROOT.parent / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.is_dir(), reason=f"there are no real demands in {DATA}")
LIMITS = "--capacity", 8, "--fanout", 4


def wide(path):
    return pd.read_csv(path, dtype=str).set_index("activity").astype(float)


def long(path, user, file, weight):
    table = pd.read_csv(path, dtype=str).astype({weight: float})
    return table.pivot(index=user, columns=file, values=weight).fillna(0)


def market(path):
    return pd.DataFrame(mmread(path).toarray()).rename(index=str, columns=str)


@pytest.mark.parametrize(
    ("name", "read", "columns"),
    [
        ("ibge_use_2021_68.csv", wide, ()),
        ("flusight_trained_mean_weights.csv", long, ("week", "model", "weight")),
        ("delphi_fips_hrr_table.csv", long, ("hrr", "fips", "weight")),
        ("lp_afiro.mtx", market, ()),
    ],
)
def test_real_weights_agree_with_direct_computation(tmp_path, name, read, columns):
    weights = read(DATA / name, *columns)
    vectors = np.random.default_rng(0).normal(size=(weights.shape[1], 20))
    np.savez(tmp_path / "files.npz", **dict(zip(weights.columns, vectors, strict=True)))
    given = DATA / name, *LIMITS, "--json", *(("--long", ",".join(columns)) if columns else ())
    plan = json.loads(cli("plan", *given).stdout)
    done = cli("run", *given, "--files", tmp_path / "files.npz", "--out", tmp_path / "out.npz")
    assert json.loads(done.stdout)["transmissions"] == plan["rate"]
    with np.load(tmp_path / "out.npz") as results:
        for user, row in weights.iterrows():
            allowed = 1e-12 * (abs(row.to_numpy()) @ abs(vectors).max(axis=1))
            assert abs(results[user] - row.to_numpy() @ vectors).max() <= allowed


def test_parity_is_what_galois_computes(tmp_path):
    field, matrix = galois.GF(2**8), DATA / "backblaze_rs_17_3_gf256.csv"
    (tmp_path / "files").mkdir()
    sources = sorted((ROOT / "services").rglob("*.py"), key=lambda it: it.stat().st_size)[-17:]
    padded = np.zeros((17, sources[-1].stat().st_size), np.uint8)
    for at, source in enumerate(sources):
        (tmp_path / "files" / f"f{at}").write_bytes(content := source.read_bytes())
        padded[at, : len(content)] = list(content)
    given = matrix, *LIMITS, "--field", "GF(2^8)"
    assert "transmissions" in cli("plan", *given).stdout
    cli("run", *given, "--files", tmp_path / "files", "--out", tmp_path / "out.npz")
    expected = field(np.loadtxt(matrix, np.uint8, delimiter=",")) @ field(padded)
    with np.load(tmp_path / "out.npz") as results:
        assert [results[str(row)].tobytes() for row in range(3)] == [
            it.tobytes() for it in expected
        ]
