"""A private user's weights show neither in another user's result nor in what the client is told."""

import contextlib
import dataclasses

import numpy as np
import pandas as pd
import pytest

import codedcast

CODED = {"capacity": 3, "fanout": 4}


def serve(cluster, weights, files, function=None, **options):
    """The finished job, and each user's value or error."""
    outcomes = []
    with contextlib.ExitStack() as stack:
        users = [stack.enter_context(cluster.join(f"u{n}", row)) for n, row in enumerate(weights)]
        job = cluster.open([user.name for user in users], files, function, **options)
        for user in users:
            try:
                outcomes.append(user.receive(60).value)
            except codedcast.Error as error:
                outcomes.append(error)
        job.exception(60)
    return job, outcomes


def form(value):
    if isinstance(value, dict):
        return type(value), [(key, form(item)) for key, item in value.items()]
    if isinstance(value, pd.Series):
        return value.name, value.dtype, list(value.index), value.index.name, value.attrs
    return type(value), np.shape(value), np.asarray(value).dtype


def series(dtype, name, labels):
    value = pd.Series([1, 2], pd.Index(labels, name=name), dtype, name)
    value.attrs = {"source": name, name: True}
    return value


@pytest.mark.parametrize("plan", [{"servers": 1}, {"capacity": 1}, {"capacity": 2, "fanout": 2}])
@pytest.mark.parametrize(
    ("others", "own"),
    [
        (series("f8", "gold", ["a", "b"]), series("f4", "oil", ["b", "a"])),
        (np.ones(3, "c16"), np.ones(3, "f4")),
        (np.ones(3, "f4"), np.ones(3, "f8")),
        ({"a": np.float64(1), "b": np.ones(3)}, {"b": np.ones(3, "f4"), "a": 1.0}),
    ],
)
def test_a_result_has_the_form_of_its_own_files(cluster, plan, others, own):
    _, outcomes = serve(cluster, [[0, 1, 2], [1, 3, 1]], [others, own, own], **plan)
    assert form(outcomes[0]) == form(own)


def test_outputs_that_only_others_want_fail_nobody_else(cluster):
    files = [np.ones(2), np.ones(3), {"a": 1.0}]
    _, outcomes = serve(cluster, [[0, 0, 0], [0, 1, 0], [0, 0, 1], [0, 1, 1]], files)
    assert [outcomes[0].tolist(), outcomes[1].tolist(), outcomes[2]] == [[0, 0], [1] * 3, {"a": 1}]
    assert "differ" in str(outcomes[3])


@pytest.fixture
def stretches():
    """Weights, and files that each have a stretch of their own. User 0 wants the first three."""
    random = np.random.default_rng(0)
    weights = random.normal(size=(4, 6))
    weights[0, 3:] = 0
    return weights, np.kron(np.eye(6), np.ones(2000)) * random.normal(size=12_000)


@pytest.mark.parametrize(("dtype", "promise"), [("f4", 1e-5), ("f8", 1e-12), ("c16", 1e-12)])
def test_cancelled_terms_leave_no_marks(cluster, stretches, dtype, promise):
    weights, files = stretches
    files = (files * (1 + 1j if dtype == "c16" else 1)).astype(dtype)
    job, outcomes = serve(cluster, weights, files, scheme="nullspace", **CODED)
    assert job.result().report.transmissions == 4
    assert not any(outcomes[0][6000:].tobytes())
    allowed = promise * abs(weights) @ abs(files).max(axis=1)
    assert (abs(outcomes - weights @ files).max(axis=1) <= allowed).all()


def test_the_error_of_a_tolerance_is_alike_where_others_have_terms(cluster, stretches):
    weights, files = stretches
    files = np.pad(files, [(0, 0), (0, 6000)])
    _, outcomes = serve(cluster, weights, files, scheme="nullspace", tolerance=1e-3, **CODED)
    assert outcomes[0][6000:12_000].std() == pytest.approx(outcomes[0][12_000:].std(), rel=0.05)
    assert outcomes[0][12_000:].any()


def test_each_leaf_is_downloaded_in_its_own_width(cluster, monkeypatch):
    sizes, expanded = [], codedcast.user.machine.expanded
    monkeypatch.setattr(
        "codedcast.user.machine.expanded",
        lambda data, *form: sizes.append(len(data)) or expanded(data, *form),
    )
    state = {"a": np.arange(1001, dtype="f4"), "batches": np.int64(7)}
    job, (value,) = serve(cluster, [[2]], [state])
    assert sizes == [job.result().report.delivered_bytes] == [4004 + 8]
    assert (value["a"].tolist(), value["batches"]) == (list(range(0, 2002, 2)), 14)


def told(job):
    """All that the client has of a job that succeeded, but for times."""
    report = job.result().report
    shares = [(share.evaluations, share.transmitted_bytes) for share in report.shares.values()]
    return dataclasses.replace(report, seconds=0, file_bytes=0, shares=sorted(shares))


@pytest.mark.parametrize(
    ("files", "options", "fails"),
    [
        ([[2**50], [1]], {"field": "int"}, True),
        ([[2**46], [1]], {"field": "int"}, False),
        ([[1], [1]], {"field": "GF(7)"}, True),
        (np.full((2, 9), 1e35, "f4"), {}, False),
        (np.ones((2, 9), "i1"), {}, False),
    ],
)
def test_the_client_is_told_the_same_whatever_the_size_of_a_weight(cluster, files, options, fails):
    small, _ = serve(cluster, [[3, 1]], files, scheme="unicast", **options)
    large, (outcome,) = serve(cluster, [[31337, 1]], files, scheme="unicast", **options)
    assert isinstance(outcome, codedcast.InputError) == fails
    assert told(large) == told(small)


def test_the_client_is_not_told_of_a_failed_check(cluster, stretches):
    weights, files = stretches
    jobs = []
    for scale in 1, 1e9:
        files[5] *= scale
        job, outcomes = serve(cluster, weights, files, scheme="nullspace", **CODED)
        np.testing.assert_allclose(outcomes[0], weights[0] @ files, atol=1e-11)
        jobs.append(told(job))
    assert jobs[0] == jobs[1]


def test_the_client_is_told_which_file_failed_but_not_for_whom(cluster):
    errors = []
    for weights in [[1, 1], [0, 1]], [[0, 1], [1, 1]], [[1, 0], [1, 1]]:
        job, outcomes = serve(cluster, weights, {"bad": "text", "good": 1.0})
        assert [isinstance(outcome, Exception) for outcome in outcomes] == [
            bool(row[0]) for row in weights
        ]
        errors.append((str(job.exception()), job.exception().file))
    assert len(set(errors)) == 1
    assert errors[0][1] == "bad"
