"""Where blobs, sums and jobs are kept, and how tasks follow their files."""

import contextlib
import sqlite3

import numpy as np
import pytest

from codedcast.errors import InputError
from codedcast.gateway.spilling import SpillingAllocator
from codedcast.master.identities import streams
from codedcast.master.pool import Worker as Known
from codedcast.master.pool import place
from codedcast.runtime.metrics import Meter
from codedcast.storage import journal
from codedcast.storage.blobs import BlobStore, read
from codedcast.wire import pb
from codedcast.wire.blobs import Blob, content_key, pieces
from codedcast.wire.packet import MalformedError, Packet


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


@pytest.mark.parametrize("on_disk", [False, True])
def test_pieces_that_two_senders_cut_differently_make_the_whole_blob(tmp_path, on_disk):
    data = np.random.default_rng(0).bytes(1_000_000)
    store, blob = BlobStore(tmp_path if on_disk else None), Blob(content_key(data), data)
    coarse, fine = (list(pieces([blob], size)) for size in (400_000, 150_000))
    # Together these have more bytes than the blob, but its end is missing.
    for packet in *coarse[:2], *fine[1:5]:
        assert not store.add(packet, 0)
    assert [store.add(packet, 0) for packet in fine[:4:-1]] == [[], [blob.key]]
    assert read(store[blob.key]) == data


@pytest.mark.parametrize("transmissions", [0, 1], ids=["named by its digest", "a multicast"])
def test_a_damaged_blob_is_not_kept(transmissions):
    data = bytes(range(256)) * 1000
    key = b"named beforehand" if transmissions else content_key(data)
    store, (first, last) = BlobStore(), pieces([Blob(key, data, transmissions)], 200_000)
    store.add(Packet(first.header, bytes(len(first.payload))), 0)
    with pytest.raises(MalformedError):
        store.add(last, 0)
    assert key not in store
    assert store.add(first, 0) + store.add(last, 0) == [key]


def test_files_keep_their_streams_when_they_move_and_never_share_one():
    names = [f"file {number}" for number in range(300_000)]  # Some of their hashes collide.
    everything = streams(pb.Open(files=[b""] * len(names), file_names=names))
    assert len(np.unique(everything)) == len(names)
    moved = streams(pb.Open(files=[b"x", b"y"], file_names=[names[7], names[2]]))
    assert moved.tolist() == everything[[7, 2]].tolist()
    twins, after_another = (streams(pb.Open(files=keys)) for keys in ([b"a"] * 2, [b"b", b"a"]))
    assert twins[0] == after_another[1] != twins[1]
