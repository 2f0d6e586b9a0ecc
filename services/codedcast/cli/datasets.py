"""The options that name datasets, and a worker as their member."""

import functools
import hashlib
import re
import socket
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from codedcast.cli.options import PATH, option, together
from codedcast.errors import InputError

if TYPE_CHECKING:
    from codedcast.storage.datasets import DatasetSource


def _as_files(command: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(command)
    def resolved(files: Path | None, dataset: str | None, **options: Any) -> Any:
        if (files is None) == (dataset is None):
            raise click.UsageError("give either --files or --dataset")
        from codedcast.data import datasets

        return command(files=files if dataset is None else datasets.dataset(dataset), **options)

    return resolved


files_options = together(
    option("--files", type=PATH, help="A folder, a quoted pattern, a .npy or a .npz."),
    option("--dataset", metavar="NAME", help="Instead of --files, those that stay on the workers."),
    _as_files,
)
data_option = option(
    "--data",
    multiple=True,
    metavar="NAME=FOLDER_OR_URL",
    help="Offer these files to the functions of --module, as a dataset. May be repeated.",
)


def open_sources(given: Sequence[str]) -> "dict[str, DatasetSource]":
    """The datasets of a worker's --data options."""
    from codedcast.data.datasets import check_dataset_name
    from codedcast.storage.datasets import DatasetSource

    sources = {}
    for text in given:
        name, _, location = text.partition("=")
        if not location or "://" in name:
            raise InputError("--data takes NAME=FOLDER_OR_URL, such as scans=/mnt/scans")
        if check_dataset_name(name) in sources:
            raise InputError(f"--data names the dataset {name!r} twice")
        sources[name] = DatasetSource(location)
    return sources


def member_name(name: str | None, data: Sequence[str]) -> str:
    """By default, the workers of one host that offer the same folders share a name."""
    if name is None:
        pairs = (text.partition("=") for text in sorted(data))
        places = [(key, at if "://" in at else str(Path(at).resolve())) for key, _, at in pairs]
        digest = hashlib.sha256(ascii(places).encode()).hexdigest()
        return f"{socket.gethostname()[-24:]}-{digest[:6]}"
    if not re.fullmatch(r"\w[\w.-]{0,39}", name, re.ASCII):
        raise InputError(
            f"--name takes up to 40 letters, digits, underscores, dots and hyphens: {name!r:.80}"
        )
    return name
