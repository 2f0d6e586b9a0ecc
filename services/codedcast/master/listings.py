"""Work out a job's files from what the holders of its dataset have listed."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from scipy.sparse import csr_array

from codedcast.data.alignment import files_for
from codedcast.data.folders import name_files, printable, without_suffix
from codedcast.data.matrix import Demands
from codedcast.errors import Error, InputError, JobError
from codedcast.fields import REAL
from codedcast.master.members import Member
from codedcast.wire import pb

UNHELD = b"unheld"
"""Stands for the key of a file whose holder is away, in a job that goes on without it."""


class UnheldError(JobError):
    """A file's holder is away, and may yet come back."""


def holding(name: str, key: bytes) -> bytes:
    """A worker holds a file only if it has those contents under that name."""
    return key + name.encode()


@dataclass(frozen=True, eq=False)
class Listing:
    """One worker's files of one dataset, by their file names. It never changes once it is made."""

    worker: str
    keys: dict[str, bytes]
    refusals: dict[str, str]
    problem: str
    folder: bytes
    doubtful_folders: list[str]

    @classmethod
    def unpack(cls, worker: str, files: pb.DatasetFiles) -> "Listing":
        keys = dict(zip(map(os.fsdecode, files.names), files.keys, strict=True))
        refusals = dict(zip(map(os.fsdecode, files.refused), files.refusals, strict=True))
        return cls(
            worker,
            keys,
            refusals,
            files.problem,
            files.folder,
            list(map(os.fsdecode, files.doubtful_folders)),
        )

    def file_names(self, remembered: frozenset[str]) -> frozenset[str]:
        """Its files, and those of the `remembered` ones that a failed mount may be hiding."""
        listed = frozenset(self.keys.keys() | self.refusals.keys())
        prefixes = tuple(folder and f"{folder}/" for folder in self.doubtful_folders)
        hidden = [name for name in remembered - listed if name.startswith(prefixes)]
        return listed.union(hidden) if listed else listed

    def holdings(self) -> frozenset[bytes]:
        """A file's name in a job depends on what others hold, so both of its names count."""
        return frozenset(
            holding(printable(name), key)
            for file_name, key in self.keys.items()
            for name in (file_name, without_suffix(file_name))
        )


class _Union(NamedTuple):
    """Several listings as if they were one folder."""

    file_names: dict[str, str]
    """By the names that jobs use, in their order."""
    keys: dict[str, bytes]
    faults: dict[str, tuple[type[Error], str]]
    """Why a file can't be used, by its file name."""


@functools.lru_cache(8)
def _union(live: tuple[Listing, ...], members: tuple[Member, ...]) -> _Union:
    keys: dict[str, bytes] = {}
    faults: dict[str, tuple[type[Error], str]] = {}
    for listing in live:
        for name, key in listing.keys.items():
            if keys.setdefault(name, key) != key and name not in faults:
                first = next(it.worker for it in live if name in it.keys)
                faults[name] = JobError, f"differs between workers {first} and {listing.worker}"
    for listing in live:
        for name in listing.refusals.keys() - keys.keys():
            why = f"can't be used on worker {listing.worker}: {listing.refusals[name]}"
            faults[name] = InputError, why
    for member in members:
        why = (
            f"is held by no running worker. Its member {member} is away, or no longer lists it. "
            "Bring that back, name the files to use with `codedcast.dataset(NAME, files)`, or "
            f"have an operator run `codedcast datasets remove {member.dataset} {member}`, and then "
            "`add` if the files that it has now should count"
        )
        unheld = member.remembered - keys.keys() - faults.keys()
        faults |= dict.fromkeys(unheld, (UnheldError, why))
    return _Union(name_files(keys.keys() | faults.keys()), keys, faults)


def choose_files(
    spec: pb.Open, live: Sequence[Listing], members: Sequence[Member], *, goes_on: bool
) -> tuple[list[str], list[bytes]]:
    """The name and content key of each file that the job uses, in the job's order.

    If the job `goes_on`, only the users who need a file with no holder are to fail.
    """
    union, dataset = _union(tuple(live), tuple(members)), f"dataset {spec.dataset!r}"
    names = list(union.file_names)
    try:
        if not names:
            raise InputError("there are no files; hidden files are not read")
        names = _wanted(spec, names)
    except InputError as error:
        _check_listed(dataset, live)
        for file_name, (kind, why) in union.faults.items():
            if kind is UnheldError:  # The member that is away may have gained files meanwhile.
                raise kind(f"{dataset}: {error} Also, file {file_name!r} {why}") from None
        raise InputError(f"{dataset}, as the running workers hold it: {error}") from None
    if not spec.file_names:  # Nothing else would show that files are missing.
        _check_listed(dataset, live)
    for name in names:
        fault = union.faults.get(union.file_names[name])
        if fault and not (goes_on and fault[0] is UnheldError):
            _check_listed(dataset, live if fault[0] is UnheldError else ())
            failure = fault[0](f"file {name!r} of {dataset} {fault[1]}")
            failure.file = name
            raise failure
    return names, [union.keys.get(union.file_names[name], UNHELD) for name in names]


def _wanted(spec: pb.Open, names: list[str]) -> list[str]:
    """The names that the job asks for, matched as they are to a client's own folder."""
    given = spec.linear.demands
    shape = given.rows, len(spec.file_names) or given.columns or len(names)
    outline = Demands(csr_array(shape), REAL, None, tuple(spec.file_names) or None)
    wanted = files_for(outline, names, len(names))
    return names if wanted is None else [names[at] for at in wanted]


def _check_listed(dataset: str, live: Sequence[Listing]) -> None:
    for listing in live:
        if listing.problem:
            raise JobError(f"{dataset} on worker {listing.worker}: {listing.problem}")
