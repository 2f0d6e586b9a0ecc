"""Which of the master's files outlive it."""

import contextlib

import pytest

from codedcast.master.journal import Journal
from codedcast.master.library import DurableStore
from codedcast.node.store import read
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


def fill(store, files):
    for packet in pieces((Blob(*it) for it in files.items()), 250_000):
        store.add(packet, now=0)
    return store


def contents(store):
    return {key: bytes(read(store[key])) for key in FILES if key in store}


def test_only_secured_files_are_trusted_after_a_crash(restart, tmp_path):
    store, secured = fill(restart(), FILES), dict(list(FILES.items())[1:3])
    store.secure(secured)
    assert contents(store) == FILES
    assert contents(restart()) == secured
    assert len(list((tmp_path / "files").iterdir())) == 1


def test_files_are_secured_once_they_have_settled(restart):
    fill(restart(), FILES).tidy(5, [])
    store = restart()
    assert not contents(store)
    fill(store, FILES).tidy(60, [])
    assert contents(restart()) == FILES


@pytest.mark.parametrize("key", FILES, ids=range(len(FILES)))
def test_a_file_that_does_not_match_its_key_is_not_kept(restart, key):
    store = restart()
    with pytest.raises(MalformedError):
        fill(store, FILES | {key: FILES[key] + b"."})
    assert key not in store
    assert contents(fill(store, FILES)) == FILES
