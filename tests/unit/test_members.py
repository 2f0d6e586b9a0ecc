"""Which files the master remembers of a dataset's members, and who may become one."""

import pytest

from codedcast.errors import InputError
from codedcast.master.members import Members
from codedcast.master.pool import Worker
from codedcast.master.records import Records
from codedcast.runtime.machine import Effects, outcome_of
from codedcast.runtime.metrics import Meter
from codedcast.runtime.settings import Settings
from codedcast.storage.journal import Journal
from codedcast.wire import pb


@pytest.fixture
def restart():
    journal, effects = Journal(), Effects(Settings(), Meter())
    effects.store = lambda work, then: then(outcome_of(work))
    return lambda: Members(Records(effects, journal), ["boss"])


def worker(account, name):
    return Worker(f"worker.{account}.any", heartbeat=pb.Heartbeat(name=name))


@pytest.mark.parametrize(
    ("listings", "remembered"),
    [
        pytest.param("1:ab 1:a", "a", id="one is deleted"),
        pytest.param("1:ab 1:c", "c", id="all are replaced"),
        pytest.param("1:ab 2:ac", "ac", id="the folder has moved"),
        pytest.param("1:ab 1:", "ab", id="the folder is empty"),
        pytest.param("1:ab 2: 1:a", "a", id="the mount comes late"),
        pytest.param("1:ab 2:x 2:y", "aby", id="the wrong folder is mounted"),
        pytest.param("1:ab 2:x 1:a", "ax", id="and then its own again"),
    ],
)
def test_a_file_is_forgotten_only_when_its_member_has_deleted_it(restart, listings, remembered):
    for listing in listings.split():
        members, (folder, names) = restart(), listing.split(":")
        member = members.of(worker("lab", "north"), "d")
        members.note_listing(member, folder.encode(), frozenset(names), [])
    assert [member.remembered for member in restart()] == [set(remembered)]


def test_workers_of_one_name_with_different_folders_lose_no_file(restart):
    members, north = restart(), worker("lab", "north")
    for folder, names, in_use in (b"1", "ab", []), (b"2", "bc", [b"1"]), (b"1", "ab", []):
        members.note_listing(members.of(north, "d"), folder, frozenset(names), in_use)
    assert members.of(north, "d").remembered == set("abc")


def test_another_account_waits_until_it_is_added_and_a_removed_member_stays_out(restart):
    def states():
        return [pb.Member.State.Name(restart().of(one, "d").state) for one in workers]

    def change(name, add):
        members = restart()
        waiting = [members.of(one, "d") for one in workers]
        waiting = [member for member in waiting if member.state == pb.Member.WAITING]
        members.change(pb.ChangeMember(dataset="d", member=name, add=add), waiting)

    names = ("lab", "a"), ("lab", "b"), ("boss", "c"), ("guest", "a"), ("guest", "e")
    workers = [worker(*name) for name in names]
    assert states() == ["ADDED", "ADDED", "ADDED", "WAITING", "WAITING"]
    with pytest.raises(InputError, match=r"'lab/a'.*'guest/a'"):
        change("a", add=True)
    with pytest.raises(InputError, match="has no member 'z'"):
        change("z", add=True)
    change("guest/a", add=True)
    change("b", add=False)
    assert states() == ["ADDED", "REMOVED", "ADDED", "ADDED", "WAITING"]
