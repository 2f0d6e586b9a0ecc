"""The command that plans a job without running it."""

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from codedcast.cli import options
from codedcast.cli.options import PATH, option
from codedcast.cli.output import show
from codedcast.errors import InputError
from codedcast.options import PlanOptions

if TYPE_CHECKING:
    from codedcast.data.matrix import Demands

_PLAN_KEYS = ("scheme", "field", "rate", "lower_bound", "converse", "alternatives")
_COST_KEYS = ("capacity", "fanout", "deliveries", "evaluations")


@click.command()
@click.argument("demands", type=PATH)
@options.job_options(PlanOptions)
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
    from codedcast.storage.results import atomic_write, check_outputs

    check_outputs([save, plot], [demands])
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
