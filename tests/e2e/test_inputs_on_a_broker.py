"""Values keep their types on their way through the broker, and a folder is streamed."""

import contextlib

import numpy as np
import pandas as pd
import polars as pl
import pytest

import codedcast
from codedcast.api import files as sending
from tests.support.processes import Deployment
from tests.unit.data.test_values import COLUMNS, KEPT

pytestmark = pytest.mark.broker


@codedcast.subfunction
def looks_like(file, texts):
    return np.array([repr(file) == text for text in texts], float)


@pytest.fixture(scope="module")
def cluster(broker, tmp_path_factory):
    with Deployment(broker.url, tmp_path_factory.mktemp("inputs")) as deployment:
        master = deployment.master()
        deployment.worker(modules=["tests.e2e.test_inputs_on_a_broker"]).ready()
        master.ready()
        with contextlib.closing(codedcast.connect(broker.url)) as cluster:
            yield cluster


def test_each_kind_of_file_arrives_as_it_was_given(cluster):
    files = [*KEPT, pd.DataFrame(COLUMNS), pl.DataFrame({"a": [1, None]})]
    texts = list(map(repr, files))
    job = cluster.submit(np.eye(len(files)), iter(files), looks_like, params=texts)
    assert np.asarray(job.result(120)).diagonal().round().all()


def test_a_streamed_folder_is_summed_unless_it_changes(cluster, tmp_path, monkeypatch):
    monkeypatch.setattr(sending, "_KEPT_BYTES", 0)
    monkeypatch.setattr(sending, "_LARGEST_READ_WHOLE", 1 << 20)
    files = np.random.default_rng(0).normal(size=(2, 400_000))
    for name, file in zip("ab", files, strict=True):
        np.save(tmp_path / name, file)
    weights = pl.DataFrame({"user": ["ana"], "b": [2.0], "a": [3.0]})
    np.testing.assert_allclose(cluster.submit(weights, tmp_path).result(120)["ana"], [3, 2] @ files)

    def hash_then_change(library, **options):
        blobs = sending.to_blobs(library, **options)
        np.save(tmp_path / "a", files[0] + 2)
        return blobs

    np.save(tmp_path / "a", files[0] + 1)
    monkeypatch.setattr("codedcast.api.requests.to_blobs", hash_then_change)
    with pytest.raises(codedcast.InputError, match=r"a\.npy changed"):
        cluster.submit(weights, tmp_path).result(120)
