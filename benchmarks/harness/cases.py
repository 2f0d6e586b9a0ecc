"""Jobs of many shapes, written to files so that the API and the CLI can both run them."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import io, sparse

from benchmarks.harness.functions import ramp, single_ramp, weighted_sums
from benchmarks.harness.measuring import KIB, MIB
from benchmarks.harness.records import Library
from benchmarks.harness.workloads import Workload
from codedcast.examples import terasort
from codedcast.execution.functions import name_of
from tests.support.processes import ROOT

DATA = ROOT.parent / "shared" / "data"
# Each file's user, file and weight columns if it is a long table, and a size of vector.
_REAL_DEMANDS = {
    "ibge_use_2021_68.csv": (None, 128 * KIB),
    "delphi_fips_hrr_table.csv": ("hrr,fips,weight", 16 * KIB),
    "flusight_trained_mean_weights.csv": ("week,model,weight", 512 * KIB),
    "lp_afiro.mtx": (None, 512 * KIB),
}


class Case(NamedTuple):
    command: str
    options: dict
    """The API's keywords, which are also the CLI's options."""
    plain: Callable
    """The same job in NumPy and SciPy, from memory."""
    check: Callable
    """Takes results by name, as in a saved archive."""


def _linear(folder, work, weights, users, **options):
    def check(results):
        assert len(results) == len(users)
        work.check(weights, (results[str(user)] for user in users))

    (folder / "params.json").write_text(str(work.length))
    options |= {"function": name_of(work.function), "params": folder / "params.json"}
    plain = partial(weighted_sums, weights, range(work.files), work.length, work.function)
    return Case("run", options, plain, check)


def _numbered_files(folder, count):
    np.save(folder / "files.npy", np.arange(count))
    return folder / "files.npy"


def _dense(work, grown, folder, scale):
    work = work._replace(**{grown: int(getattr(work, grown) * scale)})
    np.save(demands := folder / "demands.npy", weights := work.draw())
    files = _numbered_files(folder, work.files)
    return _linear(folder, work, weights, range(work.users), demands=demands, files=files)


def _read_table(path, long):
    """By other means than the product's."""
    if path.suffix == ".mtx":
        return pd.DataFrame(io.mmread(path, spmatrix=False).toarray())
    table = pd.read_csv(path, dtype=str)
    if not long:
        return table.set_index(table.columns[0]).astype(float)
    user, file, weight = long.split(",")
    return table.astype({weight: float}).pivot_table(weight, user, file, "sum", fill_value=0)


def _real(path, long, vector_bytes, folder, scale):
    table = _read_table(path, long)
    work = Workload(table.shape[1], table.shape[0], int(vector_bytes * scale))
    np.savez(files := folder / "files.npz", **{str(it): at for at, it in enumerate(table.columns)})
    options = {"demands": path, "files": files} | ({"long": long} if long else {})
    return _linear(folder, work, sparse.csr_array(table.to_numpy()), table.index, **options)


def _sorting(folder, scale):
    library = Library(24, int(10_000_000 * scale))
    (files := folder / "records").mkdir()
    for number, file in enumerate(library.files):
        (files / str(number)).write_bytes(file)
    functions = {"mapper": name_of(terasort.split), "reducer": name_of(terasort.sort)}
    return Case(
        "mapreduce",
        {"files": files} | functions,
        lambda: terasort.sort([library.rows()]),
        lambda results: library.check_sorted([results[str(at)] for at in range(len(results))]),
    )


def cases():
    """By name, what makes each case in a folder at a scale. The sizes named are at scale 10."""
    made = {}
    for name, how in _REAL_DEMANDS.items():
        if (DATA / name).exists():
            made[f"{name}, growing vectors"] = partial(_real, DATA / name, *how)
        else:
            print(f"SKIPPED {name}: these real demands are not in {DATA}", flush=True)
    for name, work, grown in (
        ("one user, up to 1,000 files", Workload(100, 1, MIB), "files"),
        ("up to 10,000 users", Workload(64, 1000, 8 * KIB), "users"),
        ("up to 100,000 tiny subfunctions", Workload(10_000, 8, 64, ramp), "files"),
        ("float32, vectors up to 5 MiB", Workload(60, 16, MIB // 2, single_ramp), "vector_bytes"),
    ):
        made[name] = partial(_dense, work, grown)
    return made | {"MapReduce, sorting up to 100 MB": _sorting}
