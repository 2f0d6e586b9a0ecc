"""Where blobs, sums and jobs are kept, and how tasks follow their files."""

import contextlib
import sqlite3

import numpy as np
import pytest

from codedcast.errors import InputError
from codedcast.gateway.spilling import SpillingAllocator
from codedcast.master.pool import Worker as Known
from codedcast.master.pool import place
from codedcast.runtime.metrics import Meter
from codedcast.storage import journal
from codedcast.storage.blobs import BlobStore
from codedcast.wire.blobs import Blob, pieces


def add(store, key, now, job=""):
    for packet in pieces([Blob(key, bytes(1000))], 1 << 20, job):
        store.add(packet, now)


def test_the_least_recently_used_files_go_first_but_none_in_use():
    store, keys = BlobStore(None, 4000, checks=False), [b"a", b"b", b"c", b"d", b"e"]
    for now, key in enumerate(keys):
        add(store, key, now)
    store.lacking([b"b"], 5)
    store.tidy(6, [[b"a"]])
    assert [key for key in keys if key in store] == [b"a", b"b", b"e"]


def test_an_abandoned_upload_goes_even_while_others_come():
    store = BlobStore(None, 0, checks=False)
    store.lacking([b"first", b"never"], 0)
    add(store, b"first", 1)
    store.tidy(200, [])
    assert b"first" in store
    add(store, b"other", 400)
    store.tidy(400, [])
    assert b"first" not in store


def test_shares_go_to_the_workers_that_hold_their_files():
    shares = [[bytes([share, file]) for file in range(20)] for share in range(4)]
    workers = [Known(f"w{it}", files=set(shares[3 - it][1:])) for it in range(4)]
    assert place(shares * 2, workers) == workers[::-1] * 2
    workers[3].tasks.add(1)
    assert workers[3] not in place(shares[:3], workers)


def test_a_journal_of_a_newer_format_is_refused(tmp_path):
    path = tmp_path / "jobs.sqlite"
    with contextlib.closing(sqlite3.connect(path)) as database:
        database.execute(f"PRAGMA user_version = {journal.FORMAT_VERSION + 1}")
    with pytest.raises(InputError, match="from a newer codedcast"):
        journal.Journal(path)


def is_on_disk(array):
    return array is not None and (isinstance(array, np.memmap) or is_on_disk(array.base))


def test_a_gateway_keeps_sums_past_its_budget_on_disk():
    allocate = SpillingAllocator(1000, Meter())
    first, second = allocate((100,), np.float64), allocate((10, 10), np.float64)
    assert [is_on_disk(it) for it in (first, second)] == [False, True]
    assert not second.any()
    view = first[:1]
    del first
    assert is_on_disk(allocate((100,), np.float64))
    del view
    assert not is_on_disk(allocate((100,), np.float64))
