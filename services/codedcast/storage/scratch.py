"""A worker's folder of blobs. What a killed worker leaves, the next one to start removes."""

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from filelock import FileLock

_PREFIX = "codedcast-worker-"


@contextlib.contextmanager
def scratch_directory() -> Iterator[Path]:
    for blobs in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/blobs"):
        # Its worker may be alive, or another account's.
        with contextlib.suppress(OSError), FileLock(blobs.with_name("lock"), blocking=False):
            shutil.rmtree(blobs.parent)
    with tempfile.TemporaryDirectory(prefix=_PREFIX) as name, FileLock(Path(name, "lock")):
        blobs = Path(name, "blobs")
        blobs.mkdir()
        yield blobs
