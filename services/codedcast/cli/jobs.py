"""The commands that plan a job, or run one and collect its results."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from codedcast.cli import options
from codedcast.cli.options import PATH, option
from codedcast.cli.output import show, user_output_aside
from codedcast.errors import InputError, JobError

if TYPE_CHECKING:
    from codedcast.api.cluster import Cluster
    from codedcast.api.job import Job
    from codedcast.api.results import Result
    from codedcast.data.matrix import Demands

_PLAN_KEYS = ("scheme", "field", "rate", "lower_bound", "converse", "alternatives")
_COST_KEYS = ("capacity", "fanout", "deliveries", "evaluations")


def _finish(
    broker: str | None, ca_file: str | None, servers: int | None, start: "Callable[[Cluster], Job]"
) -> "Result":
    from codedcast.api.oneshot import cluster_for

    with user_output_aside(), cluster_for(broker, servers, ca_file) as cluster:
        return start(cluster).watch()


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
    limits: dict[str, Any] = {"capacity": paper.CAPACITY, "fanout": paper.FANOUT}
    result = _finish(
        broker,
        ca_file,
        None,
        lambda it: it.submit(
            paper.DEMANDS, files, paper.cube, field=paper.FIELD, scheme=scheme, **limits
        ),
    )
    lines = [f"6 users, 10 subfunctions over {paper.FIELD}; capacity 3, fanout 3"]
    for user, expected in enumerate(paper.direct(files)):
        if result[user].tolist() != expected.tolist():
            raise JobError(f"user {user + 1} got {result[user]}, but should have {expected}")
        lines.append(f"user {user + 1}: {' '.join(f'{it:2}' for it in result[user])}  right")
    rates = ", ".join(f"{name} {rate}" for name, rate in result.report.alternatives.items())
    show(result.report, as_json, "\n".join([*lines, f"rates: {rates}", str(result.report)]))


@click.command()
@click.argument("demands", type=PATH)
@options.plan_options
@options.long_option
@option("--save", type=PATH, metavar="PLAN.npz", help="Write the plan, for `run --plan`.")
@option("--plot", type=PATH, metavar="PLAN.png", help="Draw D, C and A, or the sweep.")
@option("--sweep", is_flag=True, help="Show the rate under many capacities and fanouts instead.")
@options.json_option
def plan(
    demands: Path, save: Path | None, plot: Path | None, sweep: bool, as_json: bool, **how: Any
) -> None:
    """Plan DEMANDS, and compare the plan with other schemes and with the bounds.

    \b
    Example:
      codedcast plan weights.csv --capacity 8 --fanout 4 --plot plan.png
    """
    from codedcast.api import planner
    from codedcast.data.demands import load_demands
    from codedcast.storage.results import atomic_write, check_writable

    for path in filter(None, (save, plot)):
        check_writable(path)
    loaded = load_demands(demands, how.pop("field"), how.pop("long"))
    if sweep:
        if save or how["servers"] or how["scheme"] != "auto":
            raise InputError(
                "--sweep makes many plans, so it takes no --save, --servers or --scheme"
            )
        _sweep(loaded, plot, as_json, how)
        return
    made = planner.plan(loaded, **how)
    if save:
        from codedcast.planning.storage import plan_to_bytes

        with atomic_write(save) as file:
            file.write(plan_to_bytes(made))
    if plot:
        from codedcast.planning.report.plots import plot_plan

        with atomic_write(plot) as file:
            plot_plan(made, file, loaded.users, loaded.files)
    if as_json:
        figures = {key: getattr(made, key) for key in (*_PLAN_KEYS, *_COST_KEYS)}
        show(figures | {"servers": made.server_count}, as_json)
    else:
        from codedcast.planning.report.explain import explain

        show(explain(made), as_json)


def _sweep(loaded: "Demands", plot: Path | None, as_json: bool, how: dict[str, Any]) -> None:
    from codedcast.planning.report.explain import sweep
    from codedcast.storage.results import atomic_write

    fixed = (None if how[name] is None else [how[name]] for name in ("capacity", "fanout"))
    swept = sweep(loaded.matrix, loaded.field, *fixed)
    if plot:
        from codedcast.planning.report.plots import plot_sweep

        with atomic_write(plot) as file:
            plot_sweep(swept, file)
    show(dataclasses.asdict(swept), as_json, str(swept))


@click.command()
@click.argument("demands", type=PATH)
@options.files_option
@options.function_options
@option(
    "--out", type=PATH, required=True, metavar="RESULTS.npz", help="Or a .csv, a row for each user."
)
@options.plan_options
@option("--plan", type=PATH, metavar="PLAN.npz", help="Use a saved plan.")
@options.long_option
@options.timeout_option
@options.broker_options(required=False)
@options.json_option
def run(
    out: Path,
    params: Path | None,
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
    from codedcast.storage.results import check_results_path, save_results

    check_results_path(out)
    job["params"] = load_params(params)
    result = _finish(broker, ca_file, job["servers"], lambda cluster: cluster.submit(**job))
    save_results(out, result)
    show(result.report, as_json)


@click.command()
@options.files_option
@option("--mapper", metavar="MODULE:NAME", required=True, help="mapper(file, partitions)")
@option("--reducer", metavar="MODULE:NAME", required=True, help="reducer(values)")
@option("--by-key", is_flag=True, help="mapper(file) gives pairs for reducer(key, values).")
@option("--out", type=PATH, required=True, help="A .npz of partitions, or with --by-key JSON.")
@option("--nodes", type=int, default=4)
@option("--partitions", type=int, help="By default, one for each node.")
@option("--redundancy", type=int, help="The nodes that map each file. By default 2.")
@option("--replicas", type=int, default=1, help="The nodes that reduce each partition.")
@option("--scheme", default="auto", help="auto, coded or uncoded.")
@options.timeout_option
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

    check_results_path(out, by_key=job["by_key"])
    result = _finish(broker, ca_file, job["nodes"], lambda cluster: cluster.mapreduce(**job))
    (save_by_key if job["by_key"] else save_results)(out, result)
    show(result.report, as_json)
