import contextlib
import io
import json

import numpy as np
import pytest

import codedcast
from codedcast.examples import paper
from tests.support import holders
from tests.support.holders import NAMES, array_of, cyclic_parts, expected, expected_signs
from tests.support.processes import cli
from tests.support.s3 import s3_server
from tests.support.waiting import wait_for

DATA = codedcast.dataset("data")
WEIGHTS = np.random.default_rng(0).standard_normal((2, len(NAMES)))


@contextlib.contextmanager
def serving(deployment, parts, environments=None):
    """A cluster, with a worker for each part. The master is the deployment's first process."""
    master, workers = deployment.master(), []
    for at, part in enumerate(parts):
        own = {"modules": [holders.__name__], "environment": (environments or {}).get(at)}
        workers.append(deployment.worker("--data", f"data={part}", **own))
    master.ready()
    deployment.wait_for_workers(len(parts))
    with contextlib.closing(codedcast.connect(deployment.url)) as cluster:
        yield cluster, workers


@pytest.fixture
def stall(tmp_path):
    """While this file exists, it holds up the calls of workers that have it as STALL."""
    (path := tmp_path / "stall").touch()
    return path


def test_the_commands_use_and_list_a_dataset_and_only_chosen_functions_read_it(
    deployment, tmp_path
):
    with serving(deployment, cyclic_parts(tmp_path, workers=2, copies=1)) as (cluster, _):
        broker = "--broker", deployment.url
        np.save(tmp_path / "weights.npy", WEIGHTS)
        job = "run", tmp_path / "weights.npy", "--dataset", "data", "--out", tmp_path / "out.npz"
        done = cli(*job, *broker, "--function", f"{holders.__name__}:square", "--json")
        assert json.loads(done.stdout)["file_bytes"] == 0
        with np.load(tmp_path / "out.npz") as saved:
            assert np.allclose(list(saved.values()), expected(WEIGHTS))
        listed = json.loads(cli("status", *broker, "--json").stdout)["datasets"]
        assert [(it["dataset"], it["files"]) for it in listed] == [("data", 3)] * 2
        assert cli("doctor", *broker).stdout.count(": 3 files") == 2
        with pytest.raises(codedcast.InputError, match=r"--module codedcast\.examples\.paper"):
            cluster.submit(WEIGHTS, DATA, paper.cube).result(60)


def test_jobs_survive_one_holder_and_name_the_files_that_go_with_a_second(
    deployment, tmp_path, stall
):
    parts = cyclic_parts(tmp_path, workers=3, copies=2)
    with serving(deployment, parts, {0: {"STALL": str(stall)}}) as (cluster, workers):
        sums = cluster.submit(np.eye(6), DATA, holders.waiting_square)
        pairs = cluster.mapreduce(DATA, holders.signs, holders.as_list, by_key=True, redundancy=2)
        wait_for(stall.with_suffix(".reached").exists)
        wait_for(lambda: all(cluster.status(it.id).to_evaluate for it in (sums, pairs)))
        workers[0].kill()
        assert np.allclose(sums.result(90), expected(np.eye(6)))
        assert dict(pairs.result(90)) == expected_signs()
        workers[1].kill()
        # Without its names, a job would otherwise take the files that are left for all of them.
        with pytest.raises(codedcast.JobError, match="'f0'") as caught:
            cluster.mapreduce(DATA, holders.signs, holders.as_list, by_key=True).result(90)
        assert caught.value.file == "f0"
        result = cluster.submit({"ana": {"f1": 1}}, DATA, holders.square).result(90)
        assert np.allclose(result, expected([[1]], ["f1"]))


def test_users_who_do_not_need_a_lost_file_can_finish(deployment, tmp_path, stall):
    parts = cyclic_parts(tmp_path, workers=2, copies=1)
    with serving(deployment, parts, {0: {"STALL": str(stall)}}) as (cluster, workers):
        demands = {"ana": {"f0": 1, "f1": 1}, "bo": {"f3": 1}}
        job = cluster.submit(demands, DATA, holders.waiting_square, keep_going=True)
        wait_for(stall.with_suffix(".reached").exists)
        workers[0].kill()
        with pytest.raises(codedcast.JobError, match="holds file 'f0'") as caught:
            job.result(90)
        assert (caught.value.file, list(caught.value.results)) == ("f0", ["bo"])


def test_jobs_survive_a_restart_of_the_master(deployment, tmp_path, stall):
    parts = cyclic_parts(tmp_path, workers=2, copies=1)
    with serving(deployment, parts, {0: {"STALL": str(stall)}}) as (cluster, _):
        with codedcast.join(deployment.url, "ana", WEIGHTS[0]) as ana:
            cluster.open(["ana"], DATA, holders.waiting_square)
            hosted = cluster.submit(WEIGHTS, DATA, holders.waiting_square)
            wait_for(lambda: hosted.status and stall.with_suffix(".reached").exists())
            deployment.processes[0].kill()
            deployment.master().ready()
            stall.unlink()
            assert np.allclose(ana.receive(timeout=90).value, expected(WEIGHTS[0]))
        assert np.allclose(hosted.result(90), expected(WEIGHTS))


def test_a_bucket_is_a_holder_like_a_folder(deployment, tmp_path):
    def put(name, array):
        np.save(buffer := io.BytesIO(), array)
        bucket.pipe_file(f"data/shards/{name}.npy", buffer.getvalue())

    (tmp_path / "weed").mkdir()
    with s3_server(tmp_path / "weed") as (bucket, variables):
        for name in NAMES[:4]:
            put(name, array_of(name))
        put("_temporary/f8", array_of("f8"))
        parts = ["s3://data/shards", holders.write_part(tmp_path / "local", NAMES[3:])]
        with serving(deployment, parts, {0: variables}) as (cluster, _):
            assert np.allclose(
                cluster.submit(WEIGHTS, DATA, holders.square).result(60), expected(WEIGHTS)
            )
            put("f0", array_of("f9"))
            result = cluster.submit(WEIGHTS, DATA, holders.square).result(60)
            assert np.allclose(result, expected(WEIGHTS, ["f9", *NAMES[1:]]))
            assert result.report.file_bytes == 0
