"""Who belongs to each dataset, and which files each member is known to have.

A member is an account and a name, which several workers may share. The master remembers its files
while it is away, so that a total never shrinks unnoticed.
"""

import dataclasses
import functools
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from codedcast.data.names import listed
from codedcast.errors import InputError
from codedcast.master.pool import Worker
from codedcast.master.records import Records
from codedcast.wire import pb
from codedcast.wire.addresses import label_of, owner_of

Names = frozenset[str]


@dataclass(frozen=True, eq=False)
class Member:
    """One member of one dataset. Each change makes a new one."""

    dataset: str
    account: str
    name: str
    state: "pb.Member.State" = pb.Member.WAITING
    founder: bool = False
    """Its account is the dataset's own, so other workers of that account need not be added."""
    folders: Mapping[bytes, Names] = field(default_factory=dict)
    """The files of each folder that it has offered. Usually there is one."""

    def __str__(self) -> str:
        return f"{self.account}/{self.name}"

    @functools.cached_property
    def remembered(self) -> Names:
        return frozenset[str]().union(*self.folders.values())


def identity_of(worker: Worker) -> tuple[str, str]:
    return owner_of(worker.address), worker.heartbeat.name or label_of(worker.address)


class Members:
    """The members of all datasets. It saves each change, and `Surveys` owns it."""

    def __init__(self, records: Records, operators: Collection[str]) -> None:
        self._records, self._operators = records, operators
        self._members: dict[str, dict[tuple[str, str], Member]] = {}
        self.unsaved = 0
        for saved in records.journal.members():
            self._keep(_unpack(saved))

    def __iter__(self) -> Iterator[Member]:
        return (member for members in self._members.values() for member in members.values())

    def added(self, dataset: str) -> list[Member]:
        members = self._members.get(dataset, {}).values()
        return [member for member in members if member.state == pb.Member.ADDED]

    def of(self, worker: Worker, dataset: str) -> Member:
        """The member that a worker is. A new one joins by itself only if its account may."""
        account, name = identity = identity_of(worker)
        if known := self._members.get(dataset, {}).get(identity):
            return known
        owners = {member.account for member in self.added(dataset) if member.founder}
        if dataset in self._members and account not in (*owners, *self._operators):
            return Member(dataset, account, name)
        return self._save(Member(dataset, account, name, pb.Member.ADDED, founder=True))

    def note_listing(
        self, member: Member, folder: bytes, names: Names, in_use: Collection[bytes]
    ) -> None:
        """A worker has listed a folder. Those `in_use` are offered by the member's live workers.

        An empty folder deletes nothing, since a mount that has failed looks just like it.
        """
        if not names or member.folders.get(folder) == names:
            return
        # A folder may look new after a reboot or a move, but it then has some of its old files.
        others = {
            other: files
            for other, files in member.folders.items()
            if folder in member.folders or other in in_use or files.isdisjoint(names)
        }
        self._save(dataclasses.replace(member, folders=others | {folder: names}))

    def change(self, change: pb.ChangeMember, waiting: Iterable[Member]) -> None:
        """Add or remove a member. Removing one forgets its files, and keeps its workers out."""
        known = [member for member in (*self, *waiting) if member.dataset == change.dataset]
        found = [member for member in known if change.member in (member.name, str(member))]
        if len(found) > 1:
            names = listed(list(map(str, found)))
            raise InputError(f"several accounts have a member of that name; give one of {names}")
        if not found:
            raise InputError(
                f"dataset {change.dataset!r} has no member {change.member!r}, and no such worker "
                f"waits to be added; it has {listed(list(map(str, known))) or 'none'}"
            )
        (member,) = found
        if change.add:
            self._save(dataclasses.replace(member, state=pb.Member.ADDED))
        else:
            removed = pb.Member.REMOVED
            self._save(Member(member.dataset, member.account, member.name, removed, member.founder))

    def _keep(self, member: Member) -> None:
        self._members.setdefault(member.dataset, {})[member.account, member.name] = member

    def _save(self, member: Member) -> Member:
        def saved() -> None:
            self.unsaved -= 1

        self._keep(member)
        self.unsaved += 1
        self._records.write(lambda: self._records.journal.save_member(_pack(member)), saved)
        return member


def describe(member: Member) -> pb.Member:
    return pb.Member(
        dataset=member.dataset, account=member.account, name=member.name, state=member.state
    )


def _pack(member: Member) -> pb.SavedMember:
    folders = [
        pb.DatasetFiles(folder=folder, names=map(os.fsencode, names))
        for folder, names in member.folders.items()
    ]
    return pb.SavedMember(member=describe(member), founder=member.founder, folders=folders)


def _unpack(saved: pb.SavedMember) -> Member:
    who = saved.member
    folders = {one.folder: frozenset(map(os.fsdecode, one.names)) for one in saved.folders}
    return Member(who.dataset, who.account, who.name, who.state, saved.founder, folders)
