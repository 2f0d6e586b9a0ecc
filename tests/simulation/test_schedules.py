"""Random schedules of features and faults."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from codedcast import options
from codedcast.master import invitations
from tests.simulation.scale import Run
from tests.simulation.schedule import Theme, run_schedule
from tests.simulation.storm import FAULTS
from tests.support import features
from tests.support.judging import SERVED_APART

MISHAPS = ["dropped", "duplicated", "corrupted", "overtaken", "delayed"]
CAUSES = ["lost_worker", "slow_worker", "lost_data", "failure", "failed_check", "overflow", "clash"]


def test_every_pair_of_features_ends_right_whatever_goes_wrong():
    seen, pairs = Counter(), set()
    for seed in range(400):
        try:
            counts, more = run_schedule(seed)
        except Exception as error:
            error.add_note(f"replay it with: python -m tests.simulation --replay {seed}")
            raise
        seen, pairs = seen + counts, pairs | more
    expected = [
        *FAULTS,
        *MISHAPS,
        *(f"repairs:{it}" for it in CAUSES),
        "trims",
        "stripes",
        "ended right",
    ]
    assert [name for name in expected if not seen[name]] == []
    assert sorted(features.possible_pairs() - pairs) == []
    assert pairs - features.possible_pairs() == set()


def test_every_option_of_a_job_is_a_feature():
    groups = options.SubmitOptions, options.OpenOptions, options.MapReduceOptions
    offered = {name for group in groups for name in options.options_of(group)}
    entries = [entry for axis in features.AXES.values() for entry in axis.features.values()]
    # These only pick cells from a file, before there is a job.
    assert offered - set().union(*entries) == {"skip_rows", "sheet"}


@pytest.mark.xfail(strict=True, reason="users who are served apart get new evaluations")
def test_a_file_has_one_value_for_private_and_shared_users():
    theme = Theme(("invited", "private and shared users", "fresh entropy"))
    assert not any(run_schedule(seed, theme=theme).counts[SERVED_APART] for seed in range(20))


def test_a_schedule_replays_alike_in_any_process():
    def replay(hash_seed):
        script = (
            "import zlib; from tests.simulation.schedule import run_schedule\n"
            "for seed in range(0, 400, 25):\n"
            "    run_schedule(seed, lambda world, sender, to, packet: print(world.now, sender, to,"
            " type(packet.header).__name__, zlib.crc32(packet.payload)))"
        )
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        root = Path(__file__).parents[2]
        return subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=root)

    first = replay("1")
    assert b"Chunk" in first
    assert replay("2") == first


@pytest.mark.parametrize("options", [{}, {"private": True}, {"killed": 0.5}], ids=str)
def test_traffic_grows_no_faster_than_the_deployment(options, monkeypatch):
    monkeypatch.setattr(invitations, "_USERS_NAMED", 50)
    small, large = Run(10, **options), Run(50, **options)
    for run in small, large:
        for periodic in "Presence", "Heartbeat", "Query", "Status":
            del run.bytes[periodic]
    assert large.bytes.total() < 1.2 * 5 * small.bytes.total()


def test_a_thousand_workers_serve_ten_thousand_users():
    run = Run(1000)
    assert run.finished.report.workers == 1000
    assert run.copies.total() < 15 * 10_000
