"""A job that is too large for the broker is refused before anything is sent."""

import numpy as np
import pytest

import codedcast
from codedcast.wire import fragments, pb

pytestmark = pytest.mark.broker


def test_the_documented_number_of_weights_is_refused_with_the_limit():
    weights = np.zeros(500_000_000).data  # Its pages are never touched.
    with pytest.raises(codedcast.InputError, match="at most 2,147,483,648 bytes"):
        fragments.check_job_size(pb.Open(), weights)


def test_the_largest_job_fits_in_the_fragments():
    count = fragments.MOST_JOB_BYTES // fragments.FRAGMENT_BYTES + 2
    last = fragments.Packet(pb.Fragment(index=count - 1, count=count))
    assert fragments.Joiner().parse("client", last.frame()) is None


def test_submit_applies_the_limit_and_the_cluster_stays_usable(deployment, monkeypatch):
    deployment.master().ready()
    deployment.worker()
    monkeypatch.setattr(fragments, "MOST_JOB_BYTES", 100_000)
    files = np.arange(200.0).reshape(100, 2)
    with codedcast.connect(deployment.url) as cluster:
        with pytest.raises(codedcast.InputError, match="at most 100,000 bytes"):
            cluster.submit(np.ones((200, 100)), files)
        result = cluster.submit(np.ones((2, 100)), files).result()
    np.testing.assert_allclose(result[1], files.sum(axis=0))
