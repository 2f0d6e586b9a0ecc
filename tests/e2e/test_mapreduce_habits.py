import pytest

import codedcast
from tests.support.mappers import Habits
from tests.support.processes import Deployment


@pytest.fixture(scope="module")
def cluster(broker, tmp_path_factory):
    with Deployment(broker.url, tmp_path_factory.mktemp("mappers")) as deployment:
        master = deployment.master()
        for salt in "12":
            deployment.worker(modules=[Habits.__module__], environment={"PYTHONHASHSEED": salt})
        master.ready()
        deployment.wait_for_workers(2)
        with codedcast.connect(broker.url) as cluster:
            yield cluster


class TestHabits(Habits):
    pass
