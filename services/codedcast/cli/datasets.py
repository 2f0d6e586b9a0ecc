"""The options that name datasets."""

import functools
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
