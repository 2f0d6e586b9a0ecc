import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import codedcast
from tests.support.holders import (
    NAMES,
    array_of,
    as_list,
    cyclic_parts,
    expected,
    expected_signs,
    signs,
    square,
    write_part,
)

DATA = codedcast.dataset("data")
WEIGHTS = np.random.default_rng(0).standard_normal((3, len(NAMES)))


@pytest.fixture
def offer():
    """Starts a cluster whose workers offer these parts as "data"."""
    with contextlib.ExitStack() as stack:
        yield lambda parts: stack.enter_context(
            contextlib.closing(codedcast.connect(data={"data": parts}))
        )


def run(cluster, weights, function=square, files=DATA, **options):
    return cluster.submit(weights, files, function, **options).result(60)


def test_files_are_named_and_read_as_in_a_clients_folder(tmp_path, offer):
    for name in "b10.txt", "b2.txt", "a.txt", "a.md", ".hidden", "backup~", "é.bin":
        (tmp_path / name).write_text(name * 3)
    np.save(tmp_path / "c.npy", np.arange(4))
    (tmp_path / "v1.0").mkdir()
    (tmp_path / "v1.0" / "a.txt").write_text("deeper")
    cluster = offer(tmp_path)

    def describe(file):
        return np.array([len(file), sum(file), isinstance(file, bytes)], float)

    for weights in np.eye(7), {"ana": {"c.npy": 2, "v1.0/a": 1}, "bo": {"a.md": 1, "é": 3}}:
        there, here = (run(cluster, weights, describe, files) for files in (DATA, tmp_path))
        assert list(there) == list(here)
        assert np.array_equal(there, here)
        assert there.report.file_bytes == 0


@settings(derandomize=True, max_examples=15, deadline=None)
@given(st.lists(st.sets(st.integers(0, 3), min_size=1), min_size=6, max_size=6), st.data())
def test_any_placement_gives_the_plain_results(tmp_path_factory, holders, data):
    folder = tmp_path_factory.mktemp("parts")
    parts = [
        write_part(
            folder / str(worker), [n for n, on in zip(NAMES, holders, strict=True) if worker in on]
        )
        for worker in range(4)
    ]
    weights = WEIGHTS * np.reshape(
        data.draw(st.lists(st.booleans(), min_size=18, max_size=18)), (3, 6)
    )
    layout = data.draw(
        st.fixed_dictionaries(
            {}, optional=dict.fromkeys(("redundancy", "replicas"), st.integers(1, 3))
        )
    )
    with codedcast.connect(data={"data": parts}) as cluster:
        result = run(cluster, weights)
        counted = cluster.mapreduce(DATA, signs, as_list, by_key=True, **layout).result(60)
    assert np.allclose(result, expected(weights))
    assert result.report.transmissions <= np.count_nonzero(weights.any(axis=0))
    assert dict(counted) == expected_signs()
    assert result.report.file_bytes == counted.report.file_bytes == 0


def test_copies_are_used_for_coding(tmp_path, offer):
    cluster = offer(cyclic_parts(tmp_path, workers=5, copies=3, names=NAMES[:5]))
    result = run(cluster, WEIGHTS[:, :5])
    assert np.allclose(result, expected(WEIGHTS[:, :5], NAMES[:5]))
    assert result.report.transmissions == 3
    report = cluster.mapreduce(DATA, signs, as_list, by_key=True, redundancy=3).result(60).report
    assert report.evaluations == 15


def test_a_repair_uses_only_holders(tmp_path, offer):
    parts = cyclic_parts(tmp_path, workers=5, copies=3, names=NAMES[:5])
    weights = WEIGHTS[:, :5].copy()
    weights[0, 0] = 0

    def poisoned(file):
        return square(file) * (np.nan if np.array_equal(file, array_of("f0")) else 1)

    result = run(offer(parts), weights, poisoned)
    assert np.allclose(result[0], expected(weights, NAMES[:5])[0])
    assert np.isnan([result[1], result[2]]).all()


def test_outputs_that_widen_and_integers_that_overflow(tmp_path, offer):
    cluster = offer(cyclic_parts(tmp_path, workers=3, copies=2))

    def widening(file):
        return square(file).astype(np.float32 if file[0] > 0 else np.float64)

    assert np.allclose(run(cluster, WEIGHTS, widening), expected(WEIGHTS), atol=1e-5)
    weights = [[1, -1, 1, -1, 1, 0]]
    assert run(cluster, weights, lambda _: np.array([2**62]), field="int")[0] == 2**62


def test_the_next_job_sees_added_changed_and_removed_files(tmp_path, offer):
    cluster = offer(write_part(tmp_path, NAMES[:5]))
    first = run(cluster, WEIGHTS[:, :5], cache=True)
    assert (first.report.evaluations, first.report.file_bytes) == (5, 0)
    write_part(tmp_path, NAMES[5:])
    np.save(tmp_path / "f0.npy", array_of("f9"))
    second = run(cluster, WEIGHTS, cache=True)
    assert np.allclose(second, expected(WEIGHTS, ["f9", *NAMES[1:]]))
    assert second.report.evaluations == 2
    (tmp_path / "f3.npy").unlink()
    with pytest.raises(codedcast.InputError, match="'f3'"):
        run(cluster, {"ana": {"f3": 1}})


def test_a_file_that_changes_during_a_job_is_named(tmp_path, offer):
    def meddle(file):
        np.save(tmp_path / "f1.npy", array_of("f9"))
        return file

    with pytest.raises(codedcast.JobError, match="changed") as caught:
        run(offer([write_part(tmp_path, NAMES[:2])]), [[1, 1]], meddle, servers=1)
    assert caught.value.file == "f1"


def test_holders_that_differ_fail_only_the_jobs_that_need_the_file(tmp_path, offer):
    parts = cyclic_parts(tmp_path, workers=2, copies=2)
    np.save(parts[1] / "f4.npy", array_of("f9"))
    cluster = offer(parts)
    with pytest.raises(codedcast.JobError, match=r"'f4'.*differs between workers") as caught:
        run(cluster, WEIGHTS)
    assert caught.value.file == "f4"
    assert np.allclose(
        run(cluster, [[2]], files=codedcast.dataset("data", ["f1"])), expected([[2]], ["f1"])
    )


def test_no_name_or_link_reaches_outside_the_folder(tmp_path, offer):
    folder = write_part(tmp_path / "data", ["f0"])
    write_part(tmp_path, ["f1"])
    (folder / "link.npy").symlink_to(tmp_path / "f1.npy")
    cluster = offer(folder)
    for name in "../f1.npy", str(tmp_path / "f1.npy"), "link":
        with pytest.raises(codedcast.InputError, match=r"matches no file|link to outside"):
            run(cluster, {"ana": {name: 1}})
    assert np.allclose(run(cluster, {"ana": {"f0": 1}}), expected([[1]], ["f0"]))


def test_params_for_each_file_and_a_saved_plan(tmp_path, offer):
    cluster = offer(write_part(tmp_path))
    scales = dict(zip(NAMES[::-1], range(6, 0, -1), strict=True))
    for params in scales, range(1, 7):
        result = run(cluster, WEIGHTS, params=codedcast.per_file(params))
        assert np.allclose(result, expected(WEIGHTS * np.arange(1, 7)))
    plan = codedcast.plan(WEIGHTS, capacity=4, fanout=3)
    result = run(cluster, WEIGHTS, plan=plan)
    assert np.allclose(result, expected(WEIGHTS))
    assert result.report.transmissions == plan.rate


def test_users_who_join(tmp_path, offer):
    cluster = offer(cyclic_parts(tmp_path, workers=3, copies=1))
    ana, bo = cluster.join("ana", {"f1": 2}), cluster.join("bo", WEIGHTS[0], shared=True)
    cluster.open(["ana", "bo"], DATA, square, params=3)
    assert np.allclose(ana.receive(timeout=60).value, expected([6], ["f1"]))
    assert np.allclose(bo.receive(timeout=60).value, 3 * expected(WEIGHTS[0]))


def test_bad_jobs_are_refused_with_the_cause(tmp_path, offer):
    cluster = offer(write_part(tmp_path))
    for job, cause in [
        (lambda: run(cluster, WEIGHTS, None), "needs a function"),
        (lambda: cluster.open(["ana"], DATA), "needs a function"),
        (lambda: run(cluster, WEIGHTS[:, :5]), "5 files, but there are 6"),
        (lambda: run(cluster, WEIGHTS, files=codedcast.dataset("other")), "offers dataset 'other'"),
        (lambda: run(cluster, {"a": {"f1": 1}}, params=codedcast.per_file([1])), "by name"),
        (lambda: codedcast.dataset("../up"), "name must be"),
        (lambda: codedcast.connect(data={"a": tmp_path / "absent"}), "not a folder"),
        (lambda: codedcast.connect(data={"a": [tmp_path] * 2}, workers=1), "2 parts"),
    ]:
        with pytest.raises(codedcast.InputError, match=cause):
            job()


def test_a_code_across_holders_keeps_a_tolerance_without_repairs(tmp_path, offer):
    files = np.random.default_rng(1).uniform(-1, 1, (5, 1000))
    parts = [tmp_path / str(holder) for holder in range(5)]
    for holder, part in enumerate(parts):
        part.mkdir()
        for file in np.arange(holder, holder + 3) % 5:
            np.save(part / f"{file}.npy", files[file])
    weights = WEIGHTS[:, :5]
    result = run(offer(parts), weights, np.negative, tolerance=1e-3)
    assert (result.report.transmissions, result.report.retransmissions) == (3, 0)
    errors = abs(np.asarray(result) + weights @ files).max(axis=1)
    assert (errors <= 1e-3 * abs(weights) @ abs(files).max(axis=1)).all()


def test_an_empty_mount_point_hides_files_but_an_emptied_folder_has_none(tmp_path):
    write_part(tmp_path, ["f0"]), write_part(tmp_path / "sub", ["f1"])
    with codedcast.connect(data={"data": tmp_path}) as cluster:

        def submit(weights, **how):
            return cluster.submit(weights, codedcast.dataset("data"), square, **how)

        submit([1, 1]).result()
        (tmp_path / "sub").rename(tmp_path / ".away")
        (tmp_path / "sub").mkdir()
        error = submit(np.eye(2), keep_going=True).exception()
        assert (error.file, list(error.results)) == ("sub/f1", [0])
        (tmp_path / ".away").replace(tmp_path / "sub")
        submit([1, 1]).result()
        (tmp_path / "sub" / "f1.npy").unlink()
        own = codedcast.per_file({"f0": 3})
        assert np.allclose(submit([1]).result(), expected([[1]], ["f0"]))
        assert np.allclose(
            submit([{"f0.npy": 1}], params=own).result(), 3 * submit([1]).result()[0]
        )
