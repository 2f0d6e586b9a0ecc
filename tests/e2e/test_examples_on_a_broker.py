"""The two larger examples, run as their page in the manual says. Each checks its own results."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.broker


def example(name, *arguments):
    command = [sys.executable, "-m", f"codedcast.examples.{name}", *map(str, arguments)]
    return subprocess.check_output(command, text=True, timeout=250)


def test_portfolios(deployment):
    master = deployment.master()
    deployment.worker(modules=["codedcast.examples.portfolios"]).ready()
    master.ready()
    shown = example("portfolios", "--broker", deployment.url)
    assert "after a trade: 0 evaluations" in shown
    assert "agree with a plain loop" in shown


@pytest.mark.torch
def test_training_on_two_workers_that_each_hold_some_shards(deployment, tmp_path):
    pytest.importorskip("torch", reason="PyTorch is too large for the default test set-up")
    deployment.master()
    for site, lacking in ("west", "site[45].npy"), ("east", "site[01].npy"):
        example("training", "--write", tmp_path / site)
        for path in (tmp_path / site).glob(lacking):
            path.unlink()
        offered = "--data", f"shards={tmp_path / site}"
        deployment.worker(*offered, modules=["codedcast.examples.training"])
    for process in deployment.processes:
        process.ready()
    deployment.wait_for_workers(2)
    shown = example("training", "--broker", deployment.url, "--rounds", 2)
    assert "agrees with a plain loop" in shown
