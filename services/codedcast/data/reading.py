"""Open users' paths, and turn the many ways in which that fails into one kind of error."""

import importlib.util
import json
import lzma
import os
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from codedcast.data.names import quoted
from codedcast.data.retrying import retry_parser_race
from codedcast.data.values.kinds import library
from codedcast.errors import InputError
from codedcast.fields.base import Array

_MAPPED_BYTES = 64 * 2**20

# What NumPy's, SciPy's and the standard library's readers raise for a damaged file.
_DAMAGE = (
    ValueError,
    EOFError,
    OverflowError,
    MemoryError,
    RuntimeError,  # zipfile raises this for an encrypted entry or an unknown compression.
    tokenize.TokenError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    SyntaxError,  # This is the base of ElementTree's error.
)


def as_path(source: str | os.PathLike[str]) -> Path:
    """The path that a user means, with ~ for the home folder."""
    if not os.fspath(source) or "\0" in os.fspath(source):
        raise InputError(f"{quoted(source)} is not a path")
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
        raise InputError(f"{path!s:.300}: {error.strerror or error}") from None
    except _DAMAGE as error:
        raise InputError(
            f"{path}: this is not a valid {path.suffix} file: {error!s:.300}"
        ) from None


@retry_parser_race
def read_array(path: Path) -> Array:
    """The array in a .npy file, memory-mapped if it is large. Nothing is unpickled."""
    if path.stat().st_size > _MAPPED_BYTES:
        return np.asarray(np.lib.format.open_memmap(path, mode="c"))
    with path.open("rb") as file:
        return np.lib.format.read_array(file, allow_pickle=False)


@retry_parser_race
def read_arrays(path: Path) -> dict[str, Array]:
    """The arrays of a .npz file by name, in their stored order. Nothing is unpickled."""
    arrays = {}
    with zipfile.ZipFile(path) as archive:
        for entry in archive.infolist():
            name = entry.filename.removesuffix(".npy")
            if name in arrays:
                raise InputError(f"the name {quoted(name)} is repeated")
            with archive.open(entry) as file:
                arrays[name] = np.lib.format.read_array(file, allow_pickle=False)
    return arrays


def read_tensors(path: Path) -> dict[str, Array]:
    """The tensors of a .safetensors file by name, as NumPy arrays."""
    import ml_dtypes  # noqa: F401 (The import teaches NumPy the name bfloat16.)
    import safetensors.numpy

    try:
        return dict(sorted(safetensors.numpy.load_file(path).items()))
    except (safetensors.SafetensorError, TypeError, AttributeError) as error:
        raise ValueError(error) from None


def read_frame(path: Path) -> Any:
    """A Parquet file as a pandas DataFrame."""
    library("pyarrow")
    return library("pandas").read_parquet(path)


def read_any_frame(path: Path) -> Any:
    """A Parquet file as a table of whichever library is installed, for when any will do."""
    if importlib.util.find_spec("pyarrow"):
        table = library("pyarrow.parquet").read_table(path)
        # Only pandas knows which of the columns that it wrote were its index.
        from_pandas = table.schema.pandas_metadata and importlib.util.find_spec("pandas")
        return table.to_pandas() if from_pandas else table
    if not importlib.util.find_spec("polars"):
        raise InputError("reading Parquet needs pyarrow or polars; install one of them")
    polars = library("polars")
    try:
        return polars.read_parquet(path, glob=False)
    except polars.exceptions.PolarsError as error:
        raise ValueError(error) from None


VALUE_READERS: dict[str, Callable[[Path], object]] = {
    ".npy": read_array,
    ".npz": read_arrays,
    ".json": lambda path: json.loads(path.read_bytes()),
    ".parquet": read_frame,
    ".safetensors": read_tensors,
}
"""The formats of files and params, by extension."""


def read_value(path: Path) -> object:
    return VALUE_READERS[path.suffix.lower()](path)
