"""The commands that open, follow and cancel jobs on a broker, and that manage its datasets."""

import textwrap
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

import codedcast
from codedcast.cli import options
from codedcast.cli.datasets import files_options
from codedcast.cli.options import option
from codedcast.cli.output import show
from codedcast.errors import InputError
from codedcast.options import OpenOptions

if TYPE_CHECKING:
    from codedcast.api.results import Status

_WATCH_SECONDS = 0.5
_DETAIL_WIDTH = 90
_QUIET_SECONDS = 3


@click.command("open")
@options.broker_options(required=True)
@option("--users", required=True, metavar="A,B,...", help="The user services to invite.")
@files_options
@options.function_option
@options.job_options(OpenOptions)
@options.per_file_option
@option("--wait", is_flag=True, help="Stay until the job has ended, and print its report.")
@options.json_option
def open_job(
    broker: str,
    ca_file: str | None,
    users: str,
    params: Path | None,
    per_file: Path | None,
    wait: bool,
    as_json: bool,
    **job: Any,
) -> None:
    """Open a job to which each user service sends its own weights, and print its id.

    \b
    Example:
      codedcast open --broker amqp://localhost --users ana,bo --files data/ --function risk:revalue
    """
    import concurrent.futures
    import dataclasses

    from codedcast.data.params import load_params

    names = [name.strip() for name in users.split(",") if name.strip()]
    with codedcast.connect(broker, ca_file=ca_file) as cluster:
        opened = cluster.open(names, params=load_params(params, per_file), **job)
        if not (wait and as_json):
            show({"job": opened.id}, as_json, opened.id)
        if wait:
            concurrent.futures.wait([opened], _QUIET_SECONDS)
            if not opened.done() and opened.status and opened.status.waiting_for:
                click.echo(f"waiting {opened.status.detail}", err=True)
            report = opened.watch().report
            show({"job": opened.id} | dataclasses.asdict(report), as_json, str(report))


def _table(statuses: "list[Status]") -> str:
    from tabulate import tabulate

    rows = [
        (
            it.job,
            it.state,
            it.function,
            textwrap.shorten(it.detail, _DETAIL_WIDTH, placeholder=" ..."),
        )
        for it in statuses
    ]
    headers = ("job", "state", "function", "detail")
    return tabulate(rows, headers, disable_numparse=True) if rows else "There are no jobs."


@click.command()
@click.argument("job", required=False)
@options.broker_options(required=True)
@option("--watch", is_flag=True, help="Print each change, until JOB has ended.")
@options.json_option
def status(job: str | None, broker: str, ca_file: str | None, watch: bool, as_json: bool) -> int:
    """Show a job's state and, if it failed, the cause. With no JOB, list the jobs and datasets.

    With --watch and a JOB, the exit status is 0 only if the job is done.

    \b
    Example:
      codedcast status --broker amqp://localhost --watch
    """
    shown = None
    with codedcast.connect(broker, ca_file=ca_file) as cluster:
        while True:
            first, overview = (cluster.status(job), None) if job else (None, cluster.overview())
            statuses, offers = (overview.jobs, overview.datasets) if overview else ([], [])
            last = not watch or (first and (first.ended or first.state == "unknown"))
            lines = [f"dataset {offer}" for offer in offers]
            text = "\n".join([str(first or _table(statuses)), *lines])
            if last or (text != shown and not (as_json and job)):
                if watch and not job and not as_json:
                    click.clear()
                show(first or {"jobs": statuses, "datasets": offers}, as_json, shown := text)
            if last:
                return int(bool(watch and first and first.state != "done"))
            time.sleep(_WATCH_SECONDS)


@click.command()
@click.argument("job")
@options.broker_options(required=True)
@options.json_option
def cancel(job: str, broker: str, ca_file: str | None, as_json: bool) -> None:
    """Stop a job and its running code, for good.

    \b
    Example:
      codedcast cancel 20270102-101500-3f9a6c01b2d4 --broker amqp://localhost
    """
    with codedcast.connect(broker, ca_file=ca_file) as cluster:
        after = cluster.cancel(job)
    if after.state == "unknown":
        raise InputError(f"this account has no job {job}")
    show(after, as_json)


@click.command("datasets")
@click.argument("change", nargs=-1, metavar="[add|remove DATASET MEMBER]")
@options.broker_options(required=True)
@options.json_option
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
