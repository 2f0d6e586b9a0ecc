"""The job with no faults, on separate processes."""

import contextlib
import json

import numpy as np
import pytest

import codedcast
from codedcast.examples import paper
from codedcast.wire import pb
from codedcast.wire.arrays import unpack_vector
from tests.e2e.forwarder import Forwarder
from tests.support.functions import sawtooth
from tests.support.processes import cli

pytestmark = pytest.mark.broker


def total(processes, name):
    return sum(process.metric(f"codedcast_{name}_total") for process in processes)


def transmissions_heard_through(link):
    chunks = [it.header for it in link.delivered() if isinstance(it.header, pb.Chunk)]
    return sorted(number for it in chunks for number in unpack_vector(it.transmissions).tolist())


def test_example_1_reaches_six_users_as_planned(deployment, tmp_path):
    how = {"capacity": 3, "fanout": 3, "field": "GF(11)", "scheme": "nullspace"}
    plan, files = codedcast.plan(paper.DEMANDS, **how), paper.library()
    np.save(tmp_path / "files.npy", files)
    names = [f"user {number}" for number in range(6)]
    command = ["open", "--broker", deployment.url, "--users", ",".join(names), "--wait", "--json"]
    command += ["--files", tmp_path / "files.npy", "--function", "codedcast.examples.paper:cube"]
    command += [word for name, value in how.items() for word in (f"--{name}", value)]
    with contextlib.ExitStack() as stack:
        links = [stack.enter_context(Forwarder(deployment.url)) for _ in names]
        master, workers = deployment.master(), [deployment.worker() for _ in range(3)]
        users = [
            deployment.user(name, row, "--shared", url=link.url)
            for name, row, link in zip(names, paper.DEMANDS, links, strict=True)
        ]
        for process in master, *workers, *users:
            process.ready()
        deployment.wait_for_workers(3)

        report = json.loads(cli(*command).stdout)

        results = [deployment.result(name, report["job"]).tolist() for name in names]
        assert results == (paper.DEMANDS @ files**3 % 11).tolist()
        assert total(workers, "transmissions") == report["transmissions"] == plan.rate <= 12
        assert total(workers, "retransmissions") == 0
        heard = [transmissions_heard_through(link) for link in links]
        assert heard == [np.flatnonzero(row).tolist() for row in plan.decoding.toarray()]
        assert np.bincount(np.concatenate(heard)).max() <= 3
        assert [total([user], "deliveries") for user in users] == list(map(len, heard))
        assert total([master], "file_bytes") == report["file_bytes"] > 0

        again = json.loads(cli(*command).stdout)

        assert [deployment.result(name, again["job"]).tolist() for name in names] == results
        assert again["file_bytes"] == 0
        assert total([master], "file_bytes") == report["file_bytes"]


def test_a_200_mib_vector_gets_through(deployment):
    params = {"dtype": "float64", "length": (200 << 20) // 8}
    for process in deployment.master(), deployment.worker(), deployment.user("ana", [2, -3]):
        process.ready()
    with codedcast.connect(deployment.url) as cluster:
        job = cluster.open(["ana"], [5, 70], sawtooth, params=params)
        job.result(240)
    result = deployment.result("ana", job.id)
    assert result.nbytes == 200 << 20
    assert np.array_equal(result, 2 * sawtooth(5, params) - 3 * sawtooth(70, params))
    (deployment.results_of("ana") / f"{job.id}.npy").unlink()
