"""Jobs give what a plain loop gives for code that people really write, on both transports."""

import concurrent.futures
import contextlib
import random
import sys

import numpy as np
import pytest

import codedcast
from codedcast.execution.functions import import_module
from tests.support import generated, habits
from tests.support.processes import Deployment
from tests.support.waiting import wait_for

FUNCTIONS = 3 * len(generated.FORMS)
CODED = {"capacity": 4, "fanout": 4}
WEIGHTS = np.random.default_rng(0).normal(size=(4, 7))


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    path = tmp_path_factory.mktemp("generated") / "generated_functions.py"
    path.write_text(generated.module_source(FUNCTIONS))
    yield import_module(str(path))
    sys.path.remove(str(path.parent))


@pytest.fixture(
    scope="module", params=["embedded", pytest.param("broker", marks=pytest.mark.broker)]
)
def cluster(request, module, tmp_path_factory):
    with contextlib.ExitStack() as held:
        url = None
        if request.param == "broker":
            url = request.getfixturevalue("broker").url
            services = held.enter_context(Deployment(url, tmp_path_factory.mktemp("services")))
            master = services.master()
            for _ in range(2):
                services.worker("--slots", 2, modules=[habits.__name__, module.__file__])
            master.ready()
            services.wait_for_workers(2)
        cluster = codedcast.connect(url, workers=None if url else 2)
        yield held.enter_context(contextlib.closing(cluster))


@pytest.fixture
def run(cluster):
    return lambda *arguments, **options: cluster.submit(*arguments, **options).result(120)


def each(run, files, function, **options):
    """Each file's own output, with the files spread over the workers."""
    return np.asarray(run(np.eye(len(files)), files, function, capacity=2, **options))


@pytest.mark.parametrize("seed", range(FUNCTIONS))
def test_generated_functions_match_the_plain_loop(run, module, seed):
    draw = np.random.default_rng(seed)
    users, count = draw.integers(1, 6), draw.integers(2, 12)
    weights, files = draw.normal(size=(users, count)), draw.integers(9, size=(count, 4)) * 1.0
    params = {"shift": np.ones(4), "seen": [], "count": 0}
    options = random.Random(seed).choice([{}, CODED, {"capacity": 1}, {"cache": True}])
    function = getattr(module, f"f{seed}")
    try:
        result = run(weights, files, function, params=params, **options)
    except codedcast.InputError:
        if generated.FORMS[seed % len(generated.FORMS)] in generated.SUBCLASSES:
            return
        raise
    for user, expected in enumerate(generated.plain_loop(weights, files, function, params)):
        generated.assert_same(result[user], expected)


@pytest.mark.parametrize("function", [habits.reseed, habits.refill])
def test_concurrent_jobs_do_not_disturb_each_other(run, function):
    # The function's own state is not used for this, since a call of an ended job may still run.
    draws = [np.random.RandomState(file).normal(size=3) for file in range(40)]
    filled = [np.full_like(habits.buffer, file) for file in range(40)]
    expected = draws if function is habits.reseed else filled
    with codedcast.connect(workers=2) as other, concurrent.futures.ThreadPoolExecutor(4) as pool:
        runs = [run, lambda *it, **how: other.submit(*it, **how).result(120)] * 2
        parts = pool.map(
            lambda at: each(runs[at], range(10 * at, 10 * at + 10), function), range(4)
        )
        np.testing.assert_array_equal(np.concatenate(list(parts)), expected)


@pytest.mark.parametrize("name", habits.DRAWS)
def test_equal_files_and_repeated_jobs_never_share_draws(run, name):
    draws = [each(run, [0] * 8, habits.DRAWS[name]) for _ in range(2)]
    assert len(np.unique(draws)) == 16


@pytest.mark.parametrize("name", habits.DRAWS)
def test_a_random_function_can_be_coded(run, name):
    report = run(WEIGHTS, [0] * 7, habits.DRAWS[name], scheme="nullspace", **CODED).report
    assert (report.transmissions, report.retransmissions) == (4, 0)


def test_draws_follow_the_callers_seed_whatever_the_plan(run):
    def seeded(run, weights, **options):
        habits.python.seed(9)
        return np.asarray(run(weights, [0] * 7, habits.DRAWS["Random"], **options))

    outputs = seeded(codedcast.run, np.eye(7))
    np.testing.assert_allclose(seeded(run, WEIGHTS, **CODED), WEIGHTS @ outputs)


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_a_generator_in_params_gives_each_file_its_own_draws(run, make):
    assert len(set(each(run, [0] * 8, habits.draw_from_params, params={"rng": make(0)}))) == 8


def test_draws_that_no_search_can_see_are_still_distinct(run):
    assert len(set(each(run, [0] * 8, habits.draw_unseen))) == 8


def test_a_generator_that_a_first_call_makes_is_refused(run):
    with pytest.raises(codedcast.InputError, match="a seed from the file"):
        run(np.ones((1, 12)), range(12), habits.draw_lazily, scheme="unicast")
    habits.kept.clear()


def test_seeds_from_a_counter_are_distinct_or_refused(run):
    try:
        assert len(set(each(run, [0] * 8, habits.draw_by_count))) == 8
    except codedcast.InputError as error:
        assert "its own copy of `counter`" in str(error)  # noqa: PT017


@pytest.mark.parametrize("size", [2, 1 << 18], ids=["copied", "mapped"])
def test_each_call_has_its_own_file_and_params(run, size):
    model = {"layers": [np.zeros(size)], "steps": []}
    result = run(np.ones((1, 20)), [np.zeros(2)] * 20, habits.train, params=model)
    assert result[0].tolist() == [40, 20, 40]


@pytest.mark.parametrize("entries", [[10, 20, 30], {"c": 30, "b": 20, "other": None}])
def test_each_file_gets_its_own_params(run, entries):
    weights, files = {"ana": {"c": 1, "b": 2}}, {"a": 1.0, "b": 2.0, "c": 3.0}
    assert run(weights, files, habits.scale, params=codedcast.per_file(entries))["ana"] == 170


def test_a_worker_gets_only_the_params_of_its_own_files(run):
    entries = np.random.default_rng().random((8, 1000))
    result = run(np.eye(8), range(8), habits.scale, params=codedcast.per_file(entries), capacity=4)
    np.testing.assert_allclose(result, np.arange(8)[:, None] * entries)
    assert entries.nbytes < result.report.file_bytes < 1.1 * entries.nbytes


@pytest.mark.parametrize(
    ("entries", "text"), [([1], "1 entries for 2 files"), ({"a": 1}, "no entry for 'b'")]
)
def test_missing_params_are_refused(run, entries, text):
    with pytest.raises(codedcast.InputError, match=text):
        run([[1, 1]], {"a": 1, "b": 2}, habits.scale, params=codedcast.per_file(entries))


def test_the_cache_evaluates_only_what_has_changed(run):
    files, draw = np.random.default_rng().random((7, 40_000)), np.random.default_rng(0)

    def evaluations(params=2.0, **options):
        weights = draw.normal(size=(4, 7))
        result = run(weights, files, habits.scale, params=params, cache=True, **options)
        np.testing.assert_allclose(result, weights @ files * 2, atol=1e-9)
        return result.report.evaluations

    assert evaluations(scheme="broadcast", capacity=4) == 7
    # Each of these plans needs outputs on workers that did not evaluate them.
    assert [evaluations(**it) for it in (CODED, {"scheme": "unicast"}, {})] == [0, 0, 0]
    files[3] += 1
    assert evaluations(scheme="broadcast") == 1
    assert evaluations(codedcast.per_file([2.0] * 7), scheme="broadcast") == 7
    assert evaluations(codedcast.per_file([2.0] * 6 + [2]), scheme="broadcast") == 1


def test_cached_draws_stay_distinct_for_equal_files(run):
    first, second = (each(run, [1] * 6, habits.DRAWS["Generator"], cache=True) for _ in range(2))
    assert first.tolist() == second.tolist()
    assert len(set(first)) == 6


def test_a_short_job_ends_while_long_ones_fill_every_slot(cluster, run, tmp_path):
    params = {"folder": str(tmp_path), "seconds": 0.1}
    files = np.arange(4 * 20_000).reshape(4, -1).tolist()
    jobs = [cluster.submit(np.ones((1, 20_000)), it, habits.nap, params=params) for it in files]
    try:
        begun = lambda: {int(it.name) // 20_000 for it in tmp_path.iterdir()}  # noqa: E731
        wait_for(lambda: len(begun()) == 4, "all the long jobs to begin")
        assert run([[2]], [3.0], habits.scale, params=2)[0] == 12
    finally:
        assert all(job.cancel() for job in jobs)
