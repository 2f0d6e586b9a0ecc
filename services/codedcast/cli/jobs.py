"""The commands that run a job and collect its results."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from codedcast.cli import options
from codedcast.cli.datasets import files_options
from codedcast.cli.options import PATH, option
from codedcast.cli.output import prints_to_stderr, show
from codedcast.errors import Error, JobError
from codedcast.options import MapReduceOptions, SubmitOptions

if TYPE_CHECKING:
    from codedcast.api.cluster import Cluster


def _inputs() -> list[object]:
    """The values of all the running command's options but --out, so that no path is overlooked."""
    given = click.get_current_context().params
    authority = given["ca_file"] and Path(given["ca_file"])
    return [authority, *(value for name, value in given.items() if name != "out")]


@contextlib.contextmanager
def _cluster(broker: str | None, ca_file: str | None, servers: int | None) -> "Iterator[Cluster]":
    from codedcast.api.oneshot import cluster_for

    with prints_to_stderr(), cluster_for(broker, servers, ca_file) as cluster:
        yield cluster


@click.command()
@options.broker_options(required=False)
@option("--scheme", default="nullspace", help="Try another scheme.")
@options.json_option
def demo(broker: str | None, ca_file: str | None, scheme: str, as_json: bool) -> None:
    """Run the paper's Example 1, and check it against direct computation.

    \b
    Example:
      codedcast demo --scheme tessellated
    """
    from codedcast.examples import paper

    files = paper.library()
    how: dict[str, Any] = {"capacity": paper.CAPACITY, "fanout": paper.FANOUT, "scheme": scheme}
    with _cluster(broker, ca_file, None) as cluster:
        result = cluster.submit(paper.DEMANDS, files, paper.cube, field=paper.FIELD, **how).watch()
    lines = [f"6 users, 10 subfunctions over {paper.FIELD}; capacity 3, fanout 3"]
    for user, expected in enumerate(paper.direct(files)):
        if result[user].tolist() != expected.tolist():
            raise JobError(f"user {user + 1} got {result[user]}, but should have {expected}")
        lines.append(f"user {user + 1}: {' '.join(f'{it:2}' for it in result[user])}  right")
    rates = ", ".join(f"{name} {rate}" for name, rate in result.report.alternatives.items())
    show(result.report, as_json, "\n".join([*lines, f"rates: {rates}", str(result.report)]))


@click.command()
@click.argument("demands", type=PATH)
@files_options
@options.function_option
@option(
    "--out", type=PATH, required=True, metavar="RESULTS.npz", help="Or a .csv, a row for each user."
)
@options.job_options(SubmitOptions)
@options.per_file_option
@options.broker_options(required=False)
@options.json_option
def run(
    out: Path,
    params: Path | None,
    per_file: Path | None,
    broker: str | None,
    ca_file: str | None,
    as_json: bool,
    **job: Any,
) -> None:
    """Give each user in DEMANDS its weighted sum of the function's outputs.

    \b
    Example:
      codedcast run weights.csv --files data/ --function risk:revalue --out results.npz
    """
    from codedcast.data.params import load_params
    from codedcast.storage.results import check_results_path, save_arrivals, save_results

    partial = out.with_stem(f"{out.stem}.partial") if out.name else out
    for path in (out, partial) if job["keep_going"] else (out,):
        check_results_path(path, _inputs())
    job["params"] = load_params(params, per_file)
    # The cluster closes first, which ends the job and so the thread that draws its progress.
    with ThreadPoolExecutor(1) as progress, _cluster(broker, ca_file, job["servers"]) as cluster:
        running = cluster.submit(**job)
        progress.submit(running.watch)
        try:
            save_arrivals(out, running.users, running.as_completed())
        except Error as error:
            if job["keep_going"] and error.results:
                save_results(partial, error.results)
                click.echo(f"The users who were finished are in {partial}.", err=True)
            raise
        result = running.result()
    show(result.report, as_json)


@click.command()
@files_options
@option("--mapper", metavar="MODULE:NAME", required=True, help="mapper(file, partitions)")
@option("--reducer", metavar="MODULE:NAME", required=True, help="reducer(values)")
@option("--out", type=PATH, required=True, help="A .npz of partitions, or with --by-key JSON.")
@options.job_options(MapReduceOptions)
@options.broker_options(required=False)
@options.json_option
def mapreduce(
    out: Path, broker: str | None, ca_file: str | None, as_json: bool, **job: Any
) -> None:
    """Run MapReduce with a coded shuffle.

    \b
    Example:
      codedcast mapreduce --files books/ --by-key --out counts.json \\
        --mapper codedcast.examples.wordcount:words --reducer codedcast.examples.wordcount:total
    """
    from codedcast.storage.results import check_results_path, save_by_key, save_results

    check_results_path(out, _inputs(), by_key=job["by_key"])
    with _cluster(broker, ca_file, job["nodes"]) as cluster:
        result = cluster.mapreduce(**job).watch()
    (save_by_key if job["by_key"] else save_results)(out, result)
    show(result.report, as_json)
