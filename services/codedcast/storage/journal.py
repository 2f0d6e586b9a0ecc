"""The jobs and the datasets' members that outlive the master, in SQLite."""

import re
import sqlite3
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from codedcast.errors import InputError
from codedcast.wire import pb

FORMAT_VERSION = 3
KEPT_JOBS = 1000

_SCHEMA_2 = """
BEGIN;
CREATE TABLE open_jobs (id TEXT PRIMARY KEY, client TEXT, spec BLOB);
CREATE TABLE demands (job TEXT, user INTEGER, demand BLOB, PRIMARY KEY (job, user));
CREATE TABLE settled (job TEXT, user INTEGER, problem BLOB, PRIMARY KEY (job, user));
CREATE TABLE ended_jobs (number INTEGER PRIMARY KEY, id TEXT UNIQUE, owner TEXT, status BLOB);
CREATE TABLE small_files (key BLOB PRIMARY KEY, content BLOB);
PRAGMA user_version = 2;
COMMIT;
"""
_FROM_2_TO_3 = """
BEGIN;
CREATE TABLE members (
    dataset TEXT, account TEXT, name TEXT, member BLOB, PRIMARY KEY (dataset, account, name)
);
PRAGMA user_version = 3;
COMMIT;
"""


class SavedJob(NamedTuple):
    """A job of user services that was open when the master stopped."""

    client: str
    spec: pb.Open
    demands: dict[int, pb.Demand]
    settled: dict[int, pb.Problem]


class Journal:
    """One SQLite database, which its master reads at start-up and from then on only writes."""

    def __init__(self, path: Path | None = None) -> None:
        try:
            self.database = sqlite3.connect(path or ":memory:", check_same_thread=False)
            # Nobody closes an embedded master's journal, and Python 3.13 warns of an open one.
            weakref.finalize(self, self.database.close)
            (version,) = self.database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                self.database.close()
                raise InputError(f"{path} is of format {version}, from a newer codedcast")
            if path:
                self.database.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL")
            if not version:
                self.database.executescript(_SCHEMA_2)
            elif version == 1:
                self._migrate_from_1()
            if version < 3:
                self.database.executescript(_FROM_2_TO_3)
        except sqlite3.Error as error:
            raise InputError(f"can't open the master's state in {path}: {error}") from error

    def _migrate_from_1(self) -> None:
        """Version 1 holds digests of functions that no worker computes any more.

        Its open jobs are therefore left to run on the version that the workers have. A version
        that the function's author declared still holds.
        """
        for job in list(self.open_jobs()):
            for function in job.spec.functions:
                if re.fullmatch("[0-9a-f]{12}", function.version):
                    function.version = ""
            self.opened(job.client, job.spec)
        self._write("PRAGMA user_version = 2")

    def _write(self, statement: str, *values: object) -> None:
        with self.database:
            self.database.execute(statement, values)

    def opened(self, client: str, spec: pb.Open) -> None:
        self._write(
            "REPLACE INTO open_jobs VALUES (?, ?, ?)", spec.job, client, spec.SerializeToString()
        )

    def demanded(self, job: str, user: int, demand: pb.Demand) -> None:
        self._write("REPLACE INTO demands VALUES (?, ?, ?)", job, user, demand.SerializeToString())

    def settled(self, job: str, user: int, problem: pb.Problem) -> None:
        self._write("REPLACE INTO settled VALUES (?, ?, ?)", job, user, problem.SerializeToString())

    def closed(self, job: str) -> None:
        with self.database as database:
            database.execute("DELETE FROM open_jobs WHERE id = ?", (job,))
            database.execute("DELETE FROM demands WHERE job = ?", (job,))
            database.execute("DELETE FROM settled WHERE job = ?", (job,))

    def ended(self, owner: str, status: pb.Status) -> None:
        with self.database as database:
            number = database.execute(
                "REPLACE INTO ended_jobs VALUES (NULL, ?, ?, ?)",
                (status.job, owner, status.SerializeToString()),
            ).lastrowid
            database.execute("DELETE FROM ended_jobs WHERE number <= ? - ?", (number, KEPT_JOBS))

    def save_member(self, saved: pb.SavedMember) -> None:
        member = saved.member
        row = member.dataset, member.account, member.name, saved.SerializeToString()
        self._write("REPLACE INTO members VALUES (?, ?, ?, ?)", *row)

    def members(self) -> Iterator[pb.SavedMember]:
        rows = self.database.execute("SELECT member FROM members")
        return (pb.SavedMember.FromString(saved) for (saved,) in rows)

    def endings(self) -> Iterator[tuple[str, pb.Status]]:
        """The owner and status of each ended job, oldest first."""
        rows = self.database.execute("SELECT owner, status FROM ended_jobs ORDER BY number")
        return ((owner, pb.Status.FromString(status)) for owner, status in rows)

    def open_jobs(self) -> Iterator[SavedJob]:
        execute = self.database.execute
        for job, client, spec in execute("SELECT * FROM open_jobs").fetchall():
            demands = execute("SELECT user, demand FROM demands WHERE job = ?", (job,))
            settled = execute("SELECT user, problem FROM settled WHERE job = ?", (job,))
            yield SavedJob(
                client,
                pb.Open.FromString(spec),
                {user: pb.Demand.FromString(demand) for user, demand in demands},
                {user: pb.Problem.FromString(problem) for user, problem in settled},
            )
