"""Random schedules of faults, and proof that they would notice a bug."""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

from codedcast.decoding.decoder import Decoder
from codedcast.master import invitations
from codedcast.master.evidence import Evidence
from codedcast.master.mixes import SumAttempt
from codedcast.master.pool import link_rate
from codedcast.master.prepared import Prepared
from codedcast.runtime.machine import Retry
from codedcast.storage.blobs import BlobStore
from tests.simulation.scale import Run
from tests.simulation.schedule import FAULTS, run_schedule

MISHAPS = ["dropped", "duplicated", "corrupted", "overtaken", "delayed"]
CAUSES = ["lost_worker", "slow_worker", "lost_data", "failure", "failed_check", "overflow", "clash"]


def test_every_job_ends_right_whatever_goes_wrong():
    seen = Counter()
    for seed in range(400):
        try:
            seen += run_schedule(seed)
        except Exception as error:
            error.add_note(f"replay it with: python -m tests.simulation --replay {seed}")
            raise
    expected = [*FAULTS, *MISHAPS, *(f"repairs:{it}" for it in CAUSES), "trims", "ended right"]
    assert [name for name in expected if not seen[name]] == []


def test_a_schedule_replays_alike_in_any_process():
    def replay(hash_seed):
        script = (
            "import zlib; from tests.simulation.schedule import run_schedule\n"
            "for seed in range(20):\n"
            "    run_schedule(seed, lambda now, sender, to, packet: print(now, sender, to,"
            " type(packet.header).__name__, zlib.crc32(packet.payload)))"
        )
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        root = Path(__file__).parents[2]
        return subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=root)

    first = replay("1")
    assert b"Chunk" in first
    assert replay("2") == first


def add_duplicates(self, packet, add=Decoder.add):
    """Adds a repeated chunk to the sum, but keeps the count of what has come."""
    seen, received = self._seen.pop(packet.header.start, None), self._received.copy()
    deliveries = add(self, packet)
    if seen is not None and len(received) == len(self._received):  # No new part has come.
        self._received[seen] = received[seen]
        self._seen[packet.header.start] = seen | self._seen.get(packet.header.start, False)
    return deliveries


def trust_everyone(self, *_):
    return np.zeros(self.demands.shape[0], bool)


def send_to_everyone(self, transmissions, _only):
    return [self.cohort.receivers], np.zeros(len(transmissions), np.uint8)


def cut_anew(self, *arguments, task=SumAttempt._task, **options):
    self.chunk_bytes = self.effects.settings.chunk_bytes_at(link_rate(self.job.workers()))
    return task(self, *arguments, **options)


BUGS = {
    "a repair cuts its chunks elsewhere": (
        SumAttempt,
        "_task",
        cut_anew,
        "wrong result|get through",
    ),
    "a duplicate chunk is added": (Decoder, "add", add_duplicates, "wrong result"),
    "stamps are not checked": (
        Decoder,
        "clashed_users",
        lambda it, _: it.users[:0],
        "wrong result",
    ),
    "digests are not compared": (Evidence, "compare", lambda *_: None, "wrong result"),
    "no sum is ever unsound": (Prepared, "unsound", trust_everyone, "wrong result"),
    "integers may wrap": (Prepared, "overflowing", trust_everyone, "wrong result"),
    "every user hears everything": (SumAttempt, "_audiences", send_to_everyone, "leak"),
    "nothing is repeated": (Retry, "is_due", lambda _: False, "hang|does not get through"),
    "a job's blobs stay": (BlobStore, "drop_job", lambda *_: None, "hang"),
}


@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_caught(bug, monkeypatch):
    *planted, symptom = BUGS[bug]
    monkeypatch.setattr(*planted)
    with pytest.raises(AssertionError, match=symptom):
        any(not run_schedule(seed) for seed in range(2000))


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
