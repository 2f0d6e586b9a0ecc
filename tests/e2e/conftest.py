"""Each pytest process has one broker, so files may run in parallel: `-n 4 --dist loadfile`."""

import contextlib
import os
from pathlib import Path

import pytest
from filelock import FileLock

import codedcast
from tests.e2e.crew import Crew
from tests.e2e.jobs import Gate
from tests.support import brokers
from tests.support.processes import Deployment


@pytest.fixture(scope="session")
def own_broker():
    with brokers.own_broker() as broker:
        yield broker


@pytest.fixture(scope="module")
def broker(request, tmp_path_factory):
    """A file that disturbs its broker overrides this with `own_broker`."""
    if url := os.environ.get("CODEDCAST_TEST_BROKER"):
        # A broker has one master, so parallel files take turns.
        with FileLock(tmp_path_factory.getbasetemp().parent / "given-broker.lock"):
            yield brokers.GivenBroker(url)
    else:
        yield request.getfixturevalue("own_broker")


@contextlib.contextmanager
def _showing_logs(deployment):
    """pytest shows what is printed only for a test that fails."""
    known = {it.log: it.log.stat().st_size for it in deployment.processes}
    yield
    for log in (process.log for process in deployment.processes):
        if news := Path(log).read_bytes()[known.get(log, 0) :]:
            print(f"--- {log.name}\n{news.decode()}")


@pytest.fixture
def deployment(broker, tmp_path):
    """Nothing runs yet. Not for a file that has a `crew`."""
    with Deployment(broker.url, tmp_path) as deployment, _showing_logs(deployment):
        yield deployment


@pytest.fixture(scope="module")
def _shared_crew(broker, tmp_path_factory):
    with Crew(broker.url, tmp_path_factory.mktemp("crew")) as crew:
        yield crew


@pytest.fixture
def crew(_shared_crew, request):
    failures = request.session.testsfailed
    with _showing_logs(_shared_crew):
        _shared_crew.assemble()
        yield _shared_crew
    _shared_crew.dismiss(everyone=request.session.testsfailed > failures)


@pytest.fixture
def cluster(crew):
    with contextlib.closing(codedcast.connect(crew.url)) as cluster:
        yield cluster


@pytest.fixture
def gate(tmp_path):
    with Gate(tmp_path / "gate") as gate:
        yield gate
