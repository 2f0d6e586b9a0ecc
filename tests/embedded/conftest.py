import pytest

import codedcast


@pytest.fixture(scope="session")
def cluster():
    with codedcast.connect(workers=3) as cluster:
        yield cluster


@pytest.fixture
def run(cluster):
    return lambda *arguments, **options: cluster.submit(*arguments, **options).result(60)
