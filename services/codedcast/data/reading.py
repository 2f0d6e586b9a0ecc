"""Open users' paths, and turn the many ways in which that fails into one kind of error."""

import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from codedcast.errors import InputError
from codedcast.fields.base import Array

_MAPPED_BYTES = 64 * 2**20

# What NumPy's, SciPy's and the standard library's readers raise for a damaged file.
_DAMAGE = (
    ValueError,
    EOFError,
    OverflowError,
    MemoryError,
    RuntimeError,  # zipfile, for an encrypted entry or an unknown compression
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
)


def as_path(source: str | os.PathLike[str]) -> Path:
    """The path that a user means, with ~ for the home folder."""
    if not os.fspath(source) or "\0" in os.fspath(source):
        raise InputError(f"{source!r} is not a path")
    return Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises for an unknown ~name)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Report whatever goes wrong inside as an InputError that names the path."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except UnicodeDecodeError:
        raise InputError(
            f"{path}: this is not UTF-8 text; save it as UTF-8 ('CSV UTF-8' in Excel)"
        ) from None
    except OSError as error:
        raise InputError(f"{path}: {error.strerror or error}") from None
    except _DAMAGE as error:
        raise InputError(f"{path}: this is not a valid {path.suffix} file: {error}") from None


def read_array(path: Path) -> Array:
    """The array in a .npy file, memory-mapped if it is large. Nothing is unpickled."""
    if path.stat().st_size > _MAPPED_BYTES:
        return np.asarray(np.lib.format.open_memmap(path, mode="c"))
    with path.open("rb") as file:
        return np.lib.format.read_array(file, allow_pickle=False)


def read_arrays(path: Path) -> dict[str, Array]:
    """The arrays of a .npz file by name, in their stored order. Nothing is unpickled."""
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            name = entry.filename.removesuffix(".npy")
            if name in arrays:
                raise InputError(f"the name {name!r} is repeated")
            with archive.open(entry) as file:
                arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
    return arrays
