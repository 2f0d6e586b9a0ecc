"""Unpack a compressed file of demands, so that any format can be read from it."""

import bz2
import gzip
import lzma
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Any

from codedcast.data.folders import is_ignored
from codedcast.data.names import listed
from codedcast.errors import InputError

MAX_UNPACKED_BYTES = 1 << 30

_OPENERS: dict[str, Callable[[Path], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
COMPRESSIONS = (*_OPENERS, ".zip")


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """A temporary copy with the inner file's extension. Tables are read more than once."""
    name, source = _open(path)
    with source, tempfile.TemporaryDirectory(prefix="codedcast-") as folder:
        suffix = PurePath(name).suffix.lower()
        if suffix in (*COMPRESSIONS, ".tar"):
            raise InputError("this holds another archive; unpack it first")
        copy = Path(folder, f"demands{suffix}")
        with copy.open("wb") as file:
            while chunk := source.read(1 << 20):
                if file.tell() + len(chunk) > MAX_UNPACKED_BYTES:
                    raise InputError(
                        f"this unpacks to more than {MAX_UNPACKED_BYTES >> 30} GiB; unpack it first"
                    )
                file.write(chunk)
        yield copy


def _open(path: Path) -> tuple[str, Any]:
    if opener := _OPENERS.get(path.suffix.lower()):
        return path.stem, opener(path)
    with zipfile.ZipFile(path) as archive:  # An open member keeps the file open.
        files = (entry.filename for entry in archive.infolist() if not entry.is_dir())
        names = [name for name in files if not is_ignored(PurePath(name).name)]
        if len(names) != 1:
            raise InputError(f"a .zip must hold one file, but this holds {listed(names) or 'none'}")
        return names[0], archive.open(names[0])
