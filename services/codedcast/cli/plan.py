"""The command that plans a job without running it."""

import dataclasses
from pathlib import Path
from typing import Any

import click

from codedcast.cli import options
from codedcast.cli.options import PATH, option
from codedcast.cli.output import show
from codedcast.errors import InputError
from codedcast.options import PlanOptions

_SWEPT = "capacity", "fanout"
_FORMATS = {".svg": "svg", ".pdf": "pdf"}
_KEYS = (
    *("scheme", "field", "rate", "lower_bound", "converse", "alternatives"),
    *("capacity", "fanout", "deliveries", "evaluations"),
)


@click.command()
@click.argument("demands", type=PATH)
@options.job_options(PlanOptions)
@option("--save", type=PATH, metavar="PLAN.npz", help="Write the plan, for `run --plan`.")
@option("--plot", type=PATH, metavar="PLAN.png", help="Draw D, C and A, or the sweep.")
@option("--sweep", is_flag=True, help="Show the rate under many capacities and fanouts instead.")
@option("--capacities", metavar="N,N,...", help="Sweep over these capacities.")
@option("--fanouts", metavar="N,N,...", help="Sweep over these fanouts.")
@options.json_option
def plan(
    demands: Path, save: Path | None, plot: Path | None, sweep: bool, as_json: bool, **how: Any
) -> None:
    """Plan DEMANDS, and compare the plan with other schemes and with the bounds.

    \b
    Example:
      codedcast plan weights.csv --capacity 8 --fanout 4 --plot plan.png
      codedcast plan weights.csv --capacities 4,6,8 --fanouts 2,3
    """
    from codedcast.api import planner
    from codedcast.planning.report.tables import explain
    from codedcast.storage.results import atomic_write, check_outputs

    check_outputs([save, plot], [demands])
    grid = how.pop("capacities"), how.pop("fanouts")
    made: planner.Plan | planner.Sweep
    if sweep or grid != (None, None):
        if save or how.pop("servers"):
            raise InputError("a sweep makes many plans, so it takes no --save or --servers")
        made = planner.sweep(demands, *map(_axis, grid, map(how.pop, _SWEPT), _SWEPT), **how)
        figures, text = dataclasses.asdict(made), str(made)
    else:
        made = planner.plan(demands, **how)
        if save:
            made.save(save)
        figures = {key: getattr(made, key) for key in _KEYS if as_json}
        figures, text = figures | {"servers": made.server_count}, "" if as_json else explain(made)
    if plot:
        with atomic_write(plot) as file:
            made.plot().savefig(file, format=_FORMATS.get(plot.suffix.lower(), "png"))
    show(figures, as_json, text)


def _axis(listed: str | None, fixed: int | None, name: str) -> list[int] | None:
    if listed is None:
        return None if fixed is None else [fixed]
    if fixed is not None:
        raise InputError(f"give either one {name} or a list to sweep over")
    try:
        return [int(word) for word in listed.split(",")]
    except ValueError:
        raise InputError(
            f"each {name} must be a whole number, as in 2,4,8: {listed!r:.80}"
        ) from None
