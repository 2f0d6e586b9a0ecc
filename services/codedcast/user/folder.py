"""The folder in which `codedcast user` keeps its results."""

import contextlib
import os
import re
import sys
import threading
from collections.abc import Iterator
from pathlib import Path

from codedcast.errors import InputError
from codedcast.runtime.service import log
from codedcast.storage.results import check_writable, save_value
from codedcast.user.machine import Received
from codedcast.wire.addresses import check_job_id

_RESULT_NAME = re.compile(r"\d{8}-\d{6}-[0-9a-f]{12}\.np[yz]")


class ResultsFolder:
    """One user service's folder. It is locked, since two users' results would have one name."""

    def __init__(self, path: Path, keep: int | None) -> None:
        self._path, self._keep = path, keep
        # Results are saved in threads. One that is not yet listed here would pass for an old one.
        self._saving = threading.Lock()
        self._saved: dict[str, Path] = {}
        """The file of each job, in the order of saving, until `--keep` deletes it."""

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        if sys.platform == "win32":
            raise InputError("a folder can't be locked on Windows; use codedcast.join there")
        import fcntl

        out = self._path
        try:
            out.mkdir(parents=True, exist_ok=True)
            folder = os.open(out, os.O_RDONLY)
        except OSError as error:
            raise InputError(f"can't keep results in {out}: {error.strerror}") from error
        try:
            check_writable(out / "result.npy")
            try:
                fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"another user service keeps its results in {out}") from None
            except OSError:  # A network file system may not lock folders.
                log.warning("can't lock %s; let no other user service write there", out)
            for draft in out.glob(".codedcast-*.part"):  # A killed service left it.
                draft.unlink(missing_ok=True)
            yield
        finally:
            os.close(folder)

    def save(self, received: Received) -> None:
        with self._saving:
            self._save(received)

    def _save(self, received: Received) -> None:
        path = save_value(self._path / check_job_id(received.job), received.value)
        if self._keep:
            self._saved[received.job] = path
            with contextlib.suppress(OSError):  # The result is safe, and the next save tries again.
                self._prune(self._keep)

    def path_of(self, job: str) -> Path:
        plain = self._path / f"{job}.npy"
        return plain if plain.exists() else plain.with_suffix(".npz")

    def _prune(self, keep: int) -> None:
        """A job's id begins with its time. A file's own time changes when it is copied."""
        recent = list(self._saved.values())
        results = (path for path in self._path.iterdir() if _RESULT_NAME.fullmatch(path.name))
        earlier = sorted(set(results) - set(recent))
        for path in (earlier + recent)[:-keep]:
            path.unlink(missing_ok=True)
            self._saved.pop(path.stem, None)
