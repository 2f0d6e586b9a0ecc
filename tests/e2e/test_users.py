"""The embedded tests of `join` and of failures, on a broker."""

import contextlib

import pytest

import codedcast
from tests.embedded.test_failures import *  # noqa: F403
from tests.embedded.test_users import *  # noqa: F403
from tests.support.processes import Deployment

pytestmark = pytest.mark.broker


@pytest.fixture(scope="module")
def cluster(broker, tmp_path_factory):
    with Deployment(broker.url, tmp_path_factory.mktemp("users")) as deployment:
        for process in deployment.master(), deployment.worker(), deployment.worker():
            process.ready()
        with contextlib.closing(codedcast.connect(broker.url)) as cluster:
            yield cluster
