"""A caller's name for files that stay on the workers."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from codedcast.data.names import MAX_NAMES, at_most, positions, quoted
from codedcast.errors import InputError

NEEDS_FUNCTION = "a dataset's files stay on their workers, so a job on it needs a function"
_NAME = re.compile(r"\w[\w.-]{0,127}")


@dataclass(frozen=True)
class Dataset:
    """Stands for a job's files. `codedcast.dataset` makes one."""

    name: str
    files: tuple[str, ...] | None = None


def check_dataset_name(name: object) -> str:
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise InputError(
            "a dataset's name must be 1 to 128 letters, digits, underscores, dots and hyphens, "
            f"not {name!r:.200}"
        )
    return name


def dataset(name: str, files: Iterable[str] | None = None) -> Dataset:
    """The files that workers offer as `name`, to pass in place of a job's `files`.

    By default they are all the files that the running workers hold when the job starts. Name
    `files` to use only those, in that order, and to have the job fail if one is missing.
    """
    if files is None:
        return Dataset(check_dataset_name(name))
    if not isinstance(files, Iterable):
        raise InputError(f"give the files' names, not {quoted(files)}")
    names = (
        (files,) if isinstance(files, str) else tuple(map(str, at_most(files, MAX_NAMES, "files")))
    )
    if not positions(names, "file"):
        raise InputError("there are no files")
    return Dataset(check_dataset_name(name), names)
