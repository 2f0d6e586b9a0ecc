"""Which of the master's files outlive it."""

import contextlib

import psutil
import pytest

from codedcast.storage.blobs import read
from codedcast.storage.journal import Journal
from codedcast.storage.library import DurableStore
from codedcast.wire.blobs import Blob, content_key, pieces
from codedcast.wire.packet import MalformedError

FILES = {content_key(it): it for it in (b"a", b"bb", b"c" * 600_000, b"d" * 600_000)}


@pytest.fixture
def restart(tmp_path):
    (tmp_path / "files").mkdir()
    with contextlib.ExitStack() as stack:

        def restart():
            stack.close()
            journal = Journal(tmp_path / "jobs.sqlite")
            stack.callback(journal.database.close)
            return DurableStore(journal, tmp_path / "files")

        yield restart


def fill(store, files, now=0):
    for packet in pieces((Blob(*it) for it in files.items()), 250_000):
        store.add(packet, now)
    return store


def secure(store, keys, meanwhile=lambda: None):
    files = store.unsynced(keys)
    store.sync(files)
    meanwhile()
    store.commit(files)


def contents(store):
    return {key: bytes(read(store[key])) for key in FILES if key in store}


def test_only_secured_files_are_trusted_after_a_crash(restart, tmp_path):
    store, secured = fill(restart(), FILES), dict(list(FILES.items())[1:3])
    secure(store, secured)
    assert contents(store) == FILES
    assert contents(restart()) == secured
    assert len(list((tmp_path / "files").iterdir())) == 1


def test_files_are_secured_once_they_have_settled(restart):
    store = fill(restart(), FILES)
    assert not store.settled(5)
    secure(store, store.settled(60))
    assert not store.settled(60)
    assert contents(restart()) == FILES


def test_a_file_that_came_anew_during_a_sync_is_not_taken_for_synced(restart):
    def evict_and_refill():
        store.keep_for("job", FILES)
        store.drop_job("job")
        fill(store, FILES, now=1)

    store = fill(restart(), FILES)
    secure(store, FILES, evict_and_refill)
    assert not contents(restart())


def test_small_files_that_spilled_to_disk_hold_no_descriptors(restart, monkeypatch):
    monkeypatch.setattr("codedcast.storage.blobs._MEMORY_BUDGET", 0)
    files = {content_key(it): it for it in (b"%d" % number for number in range(50))}
    store, before = fill(restart(), files), psutil.Process().num_fds()
    held = [read(it) for it in store.all_of(files)]
    assert psutil.Process().num_fds() < before + len(files) / 2
    assert held == list(files.values())


@pytest.mark.parametrize("key", FILES, ids=range(len(FILES)))
def test_a_file_that_does_not_match_its_key_is_not_kept(restart, key):
    store = restart()
    with pytest.raises(MalformedError):
        fill(store, FILES | {key: FILES[key] + b"."})
    assert key not in store
    assert contents(fill(store, FILES)) == FILES
