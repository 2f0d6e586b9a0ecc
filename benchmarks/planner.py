"""The planner's rates, speed and memory: `python -m benchmarks.planner [SECTION]…`."""

import sys
import time
import tracemalloc
from itertools import product

import numpy as np
from scipy.sparse import csr_array, random_array
from tabulate import tabulate

from codedcast.fields import REAL, galois_class, parse_field
from codedcast.planning.bounds import converse
from codedcast.planning.limits import Limits
from codedcast.planning.planner import make_plan
from codedcast.planning.schemes.peeling import Shape, peeling_table
from codedcast.planning.timing import Costs, Grid, build, choose
from codedcast.planning.validation import checked_plan

GRID_LIMITS = (1, 2, 3, 4, 6, 8, 12, 16)
GRID_SAMPLE = 4000


def dense(users, files, field, seed=0):
    random = np.random.default_rng(seed)
    if field.order is None:
        return csr_array(random.standard_normal((users, files)))
    return csr_array(random.integers(1, field.order, (users, files)))


def sparse(users, files, weights):
    return random_array((users, files), density=weights / users / files, format="csr", rng=0)


def finished(plan):
    """Work out the lazy parts that running a plan needs."""
    return plan, plan.decoding, plan.server_of


def seconds(work, repeats=3):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return float(np.median(times))


def planning_seconds(matrix, field, limits, repeats=3):
    return seconds(lambda: finished(make_plan(matrix, field, limits)), repeats)


def growth(plan, matrix):
    totals = abs(matrix).sum(axis=1)
    return (
        (abs(plan.decoding) @ abs(plan.encoding).sum(axis=1))[totals > 0] / totals[totals > 0]
    ).max()


def grid():
    """Count the whole grid, then build and check a random sample of it."""
    cases, counted, bounds = [], [], []
    for capacity, fanout in product(GRID_LIMITS, repeat=2):
        table = peeling_table(48, 96, Shape(capacity, fanout, max(capacity, fanout))).rate
        for users, files in product(range(max(fanout, 2), 49), range(max(capacity, 2), 97)):
            cases.append((users, files, capacity, fanout))
            counted.append(table[users, files])
            bounds.append(converse(users, files, capacity, fanout, None))
    counted, bounds = np.array(counted), np.array(bounds)
    peeled = np.mean(counted / bounds)
    print(f"Mean rate/converse of peeling alone, counted on all {len(cases):,} cases: {peeled:.4f}")
    sample = np.random.default_rng(0).choice(len(cases), GRID_SAMPLE, replace=False)
    rows = []
    for field in REAL, parse_field("GF(2147483647)"):
        rates, growths = [], []
        for case in sample:
            matrix = dense(*cases[case][:2], field, seed=case)
            plan = make_plan(matrix, field, Limits(*cases[case][2:]))
            checked_plan(plan, matrix, field)
            rates.append(plan.rate)
            growths.append(growth(plan, matrix) if field is REAL else np.nan)
        ratios = rates / bounds[sample]
        error, above = ratios.std() / GRID_SAMPLE**0.5, np.count_nonzero(rates > counted[sample])
        rows.append(
            (field.name, ratios.mean(), error, above, *np.percentile(growths, [50, 99, 100]))
        )
    print(f"auto, built on {GRID_SAMPLE:,} of them, over the converse of the reals:")
    headers = "field", "mean", "standard error", "above peeling", "median growth", "99%", "most"
    print(tabulate(rows, headers, floatfmt=("", ".4f", ".4f", "", ".1f", ".1f", ".1f")))


def large():
    """A dense 1,000 × 10,000 matrix at M = Δ = 16, against one nullspace call per server."""
    from scipy.linalg import null_space

    prime = parse_field("GF(65537)")
    elements = galois_class(prime)
    peers = (
        (REAL, "scipy null_space", 2000, lambda tile: null_space(tile.T)),
        (prime, "galois left_null_space", 30, lambda tile: elements(tile).left_null_space()),
    )
    rows = []
    for field, name, calls, call in peers:
        make_plan(dense(40, 40, field), field, Limits(16, 16))
        matrix, tile = dense(1000, 10_000, field), dense(16, 15, field).toarray()
        plan = make_plan(matrix, field, Limits(16, 16))
        checked_plan(plan, matrix, field)
        ours = planning_seconds(matrix, field, Limits(16, 16))
        theirs = plan.rate * seconds(lambda call=call, tile=tile: call(tile), calls)
        rows.append((field.name, plan.rate, plan.converse, ours, name, theirs, theirs / ours))
    print(tabulate(rows, ("field", "rate", "converse", "s", "peer", "s", "ratio"), floatfmt=".3g"))


def scaling():
    """Sparse matrices with ten times the non-zeros, by density and by size."""
    rows = []
    shapes = (3000, 300, 5000), (30_000, 3000, 5000), (30_000, 3000, 50_000)
    shapes += (30_000, 3000, 500_000), (300_000, 30_000, 500_000)
    for limits, shape in product([Limits(16, 16), Limits(8, 4), Limits(8)], shapes):
        matrix = sparse(*shape)
        took = planning_seconds(matrix, REAL, limits, repeats=1 if matrix.nnz > 50_000 else 3)
        peak = None
        if shape == (30_000, 3000, 50_000):
            tracemalloc.start()
            finished(make_plan(matrix, REAL, limits))
            peak = tracemalloc.get_traced_memory()[1] / 2**20
            tracemalloc.stop()
        rows.append((limits.capacity, limits.fanout, *shape, took, peak))
    headers = "M", "Δ", "users", "files", "non-zeros", "s", "peak MiB allocated"
    print(tabulate(rows, headers, floatfmt=".3g"))


def latency():
    """Small plans, and plans for time, which every job waits for."""
    rows = []
    for users, files, capacity, fanout in (6, 10, 3, 3), (8, 15, 8, 8), (17, 32, 16, 16):
        took = planning_seconds(dense(users, files, REAL), REAL, Limits(capacity, fanout), 100)
        rows.append((f"auto, M = {capacity}, Δ = {fanout}", users, files, took * 1e3))
    matrices = [dense(*shape, REAL) for shape in [(6, 10), (64, 1024), (1000, 64), (10_000, 64)]]
    matrices += [dense(8, 10_000, REAL), dense(8, 100_000, REAL)]
    matrices += [sparse(1000, 10_000, 50_000), sparse(10_000, 100_000, 500_000)]
    for matrix in matrices:
        took = seconds(
            lambda matrix=matrix: finished(build(matrix, REAL, choose(Grid(matrix), Costs(8)))), 9
        )
        rows.append((f"for time, {matrix.nnz:,} weights", *matrix.shape, took * 1e3))
    print(tabulate(rows, ("plan", "users", "files", "ms"), floatfmt=".3g"))


SECTIONS = {section.__name__: section for section in (grid, large, scaling, latency)}

if __name__ == "__main__":
    for name in sys.argv[1:] or SECTIONS:
        print(f"\n{SECTIONS[name].__doc__}\n")
        SECTIONS[name]()
