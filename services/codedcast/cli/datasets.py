"""The options that name datasets, and the commands that show and change their members."""

import functools
import hashlib
import re
import socket
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import codedcast
from codedcast.cli.options import PATH, broker_options, json_option, option, together
from codedcast.cli.output import show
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


@click.command("datasets")
@click.argument("change", nargs=-1, metavar="[add|remove DATASET MEMBER]")
@broker_options(required=True)
@json_option
def datasets_command(
    change: tuple[str, ...], broker: str, ca_file: str | None, as_json: bool
) -> None:
    """List each dataset's members, their files, and who waits to be added.

    With an operator's login, `add` lets a member in, and `remove` forgets its files and keeps it
    out. MEMBER is its --name, or ACCOUNT/NAME.

    \b
    Example:
      codedcast datasets add scans south --broker amqp://localhost
    """
    from tabulate import tabulate

    if change and (len(change) != 3 or change[0] not in ("add", "remove")):
        raise click.UsageError("give no arguments, or add or remove, a dataset and a member")
    with codedcast.connect(broker, ca_file=ca_file) as cluster:
        if change:
            (cluster.add_member if change[0] == "add" else cluster.remove_member)(*change[1:])
        members = cluster.overview().members
    rows = [
        (one.dataset, one.name, one.account, one.state, one.files, one.unheld) for one in members
    ]
    headers = "dataset", "member", "account", "state", "files", "with no holder"
    text = tabulate(rows, headers, disable_numparse=True) if rows else "There are no datasets."
    show({"members": members}, as_json, text)
