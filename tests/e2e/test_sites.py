"""Datasets and the cache, on a broker whose sites and clients have accounts of their own."""

import contextlib
import json
import shutil

import numpy as np
import pytest

import codedcast
from tests.support import holders
from tests.support.holders import expected, write_part
from tests.support.processes import Deployment, cli
from tests.support.waiting import wait_for

pytestmark = pytest.mark.broker

DATA = codedcast.dataset("data")


@pytest.fixture(scope="module")
def urls(own_broker):
    """The broker's first account is the master's, and so an operator's."""
    made = {"operator": own_broker.url}
    for login in "lab", "guest":
        own_broker.control("add_user", login, own_broker.password)
        own_broker.control("set_permissions", login, ".*", ".*", ".*")
        made[login] = own_broker.url.replace("//test:", f"//{login}:")
    return made


@pytest.fixture
def deployment(urls, tmp_path):
    with Deployment(urls["operator"], tmp_path) as deployment:
        deployment.master()
        yield deployment


def start_site(deployment, url, name, files):
    folder = write_part(deployment.folder / name, files)
    own = {"modules": [holders.__name__], "url": url, "environment": {"SITE": str(len(name))}}
    return deployment.worker("--name", name, "--data", f"data={folder}", **own)


def connect(deployment, url):
    deployment.processes[0].ready()
    return contextlib.closing(codedcast.connect(url))


def await_members(cluster, **wanted):
    def members():
        return {one.name: (one.state, one.files) for one in cluster.overview().members}

    wait_for(lambda: members() == wanted, f"the members {wanted}")


def count(cluster):
    job = cluster.mapreduce(DATA, holders.signs, holders.as_list, by_key=True)
    return sum(map(len, job.result(90).values())) // 8


def test_a_total_needs_every_member_until_an_operator_removes_it(deployment, urls):
    start_site(deployment, urls["lab"], "north", ["f0", "f1"])
    south = start_site(deployment, urls["lab"], "south", ["f2", "f3"])
    with connect(deployment, urls["lab"]) as cluster:
        await_members(cluster, north=("present", 2), south=("present", 2))
        (deployment.folder / "north" / "f1.npy").unlink()
        assert count(cluster) == 3
        # South comes back with an empty mount, to a master that has restarted.
        south.kill(), deployment.processes[0].kill()
        shutil.rmtree(deployment.folder / "south")
        start_site(deployment, urls["lab"], "south", [])
        deployment.master().ready()
        await_members(cluster, north=("present", 1), south=("present", 2))
        with pytest.raises(codedcast.JobError, match=r"'f2'.*datasets remove data lab/south"):
            count(cluster)
        with pytest.raises(codedcast.InputError, match="only an operator"):
            cluster.remove_member("data", "south")
        shown = cli("datasets", "remove", "data", "south", "--broker", urls["operator"], "--json")
        assert [one["state"] for one in json.loads(shown.stdout)["members"]] == [
            "present",
            "removed",
        ]
        assert count(cluster) == 1


def test_another_accounts_worker_gets_nothing_until_it_is_added(deployment, urls):
    start_site(deployment, urls["lab"], "north", ["f0"])
    with connect(deployment, urls["lab"]) as cluster:
        await_members(cluster, north=("present", 1))
        guest = start_site(deployment, urls["guest"], "visitor", ["f1"])
        await_members(cluster, north=("present", 1), visitor=("waiting", 0))
        assert count(cluster) == 1
        assert not guest.metric("codedcast_delivered_bytes_total")
        with pytest.raises(codedcast.InputError, match="'guest/visitor' must first be added"):
            cluster.submit([{"f1": 1}], DATA, holders.square).result(90)
        assert "waiting" in cli("datasets", "--broker", urls["lab"]).stdout
        cli("datasets", "add", "data", "visitor", "--broker", urls["operator"])
        assert count(cluster) == 2


def test_each_site_evaluates_its_own_files_with_its_own_noise(deployment, urls):
    for name in "a", "bbb":
        start_site(deployment, urls["lab"], name, ["f0"])
        np.save(deployment.folder / name / f"{name}.npy", 0)
    with connect(deployment, urls["guest"]) as cluster:
        await_members(cluster, a=("present", 2), bbb=("present", 2))
        assert cluster.submit([{"a": 1, "bbb": 10}], DATA, holders.site).result(90)[0] == 31
        results = []
        for _ in range(2):
            holders.rng.bit_generator.state = np.random.PCG64(1).state
            job = cluster.submit([{"f0": 1}] * 2, DATA, holders.noisy, fanout=1)
            results.append(job.result(90))
        assert np.array_equal(results[0][0], results[0][1])
        assert not np.allclose(results[0][0], results[1][0])
        for given in np.random.default_rng(1), codedcast.per_file({"f0": np.random.default_rng(1)}):
            jobs = [cluster.submit([{"f0": 1}], DATA, holders.noisy, params=given) for _ in "12"]
            assert not np.allclose(*(job.result(90)[0] for job in jobs))
        # Each copy of f0 gets other noise, so it can't be mapped twice.
        files = codedcast.dataset("data", ["f0"])
        pairs = cluster.mapreduce(files, holders.noisy_pairs, holders.as_list, by_key=True)
        assert len(pairs.result(90)["noise"]) == 1
        with pytest.raises(codedcast.InputError, match="it is a reducer"):
            cluster.submit([{"f0": 1}], DATA, holders.as_list, params=0).result(90)


def test_accounts_share_neither_uploads_nor_cached_outputs(deployment, urls):
    deployment.worker(modules=[holders.__name__])
    files = [holders.array_of(name) for name in holders.NAMES]
    reports = []
    for login in "lab", "lab", "guest":
        with connect(deployment, urls[login]) as cluster:
            job = cluster.submit([[1] * 6], files, holders.square, params=1.0, cache=True)
            assert np.allclose(job.result(90), expected([[1] * 6]))
            reports.append((job.result().report.evaluations, job.result().report.file_bytes))
    assert reports[0] == reports[2] > reports[1] == (0, 0)
