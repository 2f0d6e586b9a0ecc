"""Something is missing from the deployment, or is not what the caller has."""

import contextlib
import itertools
import os
import pickle
import signal
import sys
import threading

import numpy as np
import pytest

import codedcast
from tests.e2e.jobs import DEMANDS, FILES, PLAN, assert_right, assert_works
from tests.support.functions import noise, ramp
from tests.support.processes import cli, running_first
from tests.support.waiting import free_port

pytestmark = pytest.mark.broker

NEWER = "import codedcast.wire.packet as it; it.PROTOCOL += 1"
MODEL = """
import numpy as np
import codedcast
from pathlib import Path

SCALE = int(Path(__file__).with_name("scale.txt").read_text())

@codedcast.subfunction
def price(seed):
    return np.arange(4.0) + seed * SCALE + {offset}
"""


def write_model(folder, offset=0, scale=1):
    """`offset` is in the function's source. `scale` is out of sight, in a file of data."""
    folder.mkdir(exist_ok=True)
    (folder / "scale.txt").write_text(str(scale))
    (folder / "model.py").write_text(MODEL.format(offset=offset))
    return str(folder / "model.py")


def prices(offset=0, scale=1):
    return np.array([np.arange(4.0) + seed * scale + offset for seed in FILES])


def connect(deployment):
    return contextlib.closing(codedcast.connect(deployment.url))


def test_no_broker():
    with pytest.raises(codedcast.BrokerError, match="can't reach the broker at 127") as caught:
        codedcast.connect(f"amqp://ana:secret@127.0.0.1:{free_port()}")
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize("special", "/?#")
def test_a_password_that_is_not_escaped_is_not_shown(special):
    with pytest.raises(codedcast.InputError, match="percent-encoded") as caught:
        codedcast.connect(f"amqp://ana:x@127.0.0.1:{free_port()}{special}secret@127.0.0.1/")
    assert "secret" not in str(caught.value)


def test_a_ca_file_needs_an_encrypted_link_unless_it_is_only_a_default(monkeypatch):
    url = f"amqp://127.0.0.1:{free_port()}"
    with pytest.raises(codedcast.InputError, match="amqps://"):
        codedcast.connect(url, ca_file="ca.pem")
    monkeypatch.setenv("CODEDCAST_CA_FILE", "ca.pem")
    assert "can't reach" in cli("status", "--broker", url, status=3).stderr


def test_a_wrong_password_or_virtual_host_ends_a_service(own_broker):
    wrong = own_broker.url.replace(own_broker.password, "wrong")
    assert "password is wrong" in cli("worker", "--broker", wrong, status=3).stderr
    with pytest.raises(codedcast.BrokerError, match="no access to the virtual host 'other'"):
        codedcast.connect(f"{own_broker.url}/other")


def test_no_master(deployment):
    with pytest.raises(codedcast.JobError, match="no master answers") as caught:
        codedcast.connect(deployment.url)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_busy_master_is_waited_for(deployment):
    master = deployment.master().ready()
    master.popen.send_signal(signal.SIGSTOP)
    threading.Timer(6, master.popen.send_signal, [signal.SIGCONT]).start()
    with connect(deployment) as cluster:
        assert cluster.jobs() == []


def test_no_workers_and_then_only_one_of_another_release(deployment, tmp_path):
    newer = running_first(NEWER, tmp_path)
    deployment.master().ready()
    with connect(deployment) as cluster:
        with pytest.raises(codedcast.JobError, match="no workers are running"):
            assert_works(cluster)
        worker = deployment.worker(environment=newer)
        worker.said("version mismatch")
        assert not worker.is_ready()
        job = cluster.submit(DEMANDS, FILES, ramp)
        refused = cli("status", "--broker", deployment.url, env=os.environ | newer, status=1)
        assert "version mismatch" in refused.stderr
        with pytest.raises(codedcast.JobError, match=r"version mismatch: .* speaks protocol"):
            job.result(120)


@pytest.fixture
def current(tmp_path, monkeypatch):
    """The model that the caller has."""
    path = write_model(tmp_path / "new", offset=1)
    monkeypatch.syspath_prepend(tmp_path / "new")
    yield path
    for module in "model", "scale":
        sys.modules.pop(module, None)


def test_stale_workers_are_an_error_and_are_passed_over(deployment, tmp_path, current):
    deployment.master()
    deployment.worker(modules=[write_model(tmp_path / "old")]).ready()
    with connect(deployment) as cluster:
        stale = cluster.submit(DEMANDS, FILES, "model:price", **PLAN)
        unknown = cluster.submit(DEMANDS, FILES, noise)
        with pytest.raises(codedcast.JobError, match=r"version mismatch: .* model:price"):
            stale.result(120)
        with pytest.raises(codedcast.InputError, match=r"unknown function .*:noise"):
            unknown.result(120)
        deployment.worker(modules=[current]).ready()
        result = cluster.submit(DEMANDS, FILES, "model:price", **PLAN).result(120)
    assert_right(result, prices(offset=1))


def test_a_function_named_as_text_has_one_version_even_across_a_restart(deployment, tmp_path):
    master = deployment.master()
    deployment.worker(modules=[write_model(tmp_path / "old")]).ready()
    weights = np.ones(len(FILES))
    with connect(deployment) as cluster:
        with cluster.join("ana", weights) as ana:
            cluster.open(["ana", "bo"], FILES, "model:price")
            early = ana.receive(90).value
        deployment.worker(modules=[write_model(tmp_path / "new", offset=1)]).ready()
        master.kill()
        deployment.master().ready()
        deployment.wait_for_workers(2)
        undecided = cluster.submit(DEMANDS, FILES, "model:price")
        with cluster.join("bo", weights) as bo:
            assert np.array_equal(bo.receive(90).value, early)
        with pytest.raises(codedcast.JobError, match="the workers disagree on model:price"):
            undecided.result(90)


def test_workers_whose_code_differs_unseen_never_garble_a_sum(deployment, tmp_path):
    scales = 1, 1000
    master = deployment.master()
    for worker in [
        deployment.worker(modules=[write_model(tmp_path / str(it), scale=it)]) for it in scales
    ]:
        worker.ready()
    deployment.wait_for_workers(2)
    demands = np.random.default_rng(1).integers(1, 9, (6, len(FILES))).astype(float)
    with connect(deployment) as cluster:
        job = cluster.submit(
            demands, FILES, "model:price", capacity=3, fanout=3, scheme="nullspace"
        )
        result = job.result(120)
    # Each user may have either worker's output of each file, but one of them and whole.
    choices = itertools.product(*zip(*(prices(scale=it) for it in scales), strict=True))
    outputs = np.array(list(choices))
    for user, weights in enumerate(demands):
        assert np.isclose(weights @ outputs, result[user], rtol=1e-9).all(axis=1).any()
    assert master.metric("codedcast_repairs_total", cause="failed_check")
