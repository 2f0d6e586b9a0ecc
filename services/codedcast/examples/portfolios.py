"""From Parquet positions to labelled losses: `python -m codedcast.examples.portfolios`.

Pricing an option under each scenario is the costly step. Its losses stay in the workers' cache, so
that a trade, which only changes the weights, is repriced without pricing anything again.
It needs pandas and pyarrow.
"""

import datetime
import tempfile
from pathlib import Path
from typing import Any

import click
import numpy as np
import pandas as pd

import codedcast
from codedcast.api.cluster import Cluster
from codedcast.api.results import Result

TODAY = datetime.date(2025, 1, 2)
COLUMNS = "desk", "option", "quantity"
SPOT, RATE, TREE_STEPS = 100.0, 0.03, 400


def american_put(spots: Any, volatilities: Any, strike: float, years: float) -> Any:
    """The price at each spot and volatility, on a Cox-Ross-Rubinstein tree."""
    step = years / TREE_STEPS
    up = np.exp(volatilities * np.sqrt(step))
    chance = (np.exp(RATE * step) - 1 / up) / (up - 1 / up)
    prices = spots * up ** np.arange(-TREE_STEPS, TREE_STEPS + 1, 2)[:, None]
    values = np.maximum(strike - prices, 0)
    for _ in range(TREE_STEPS):
        prices = prices[:-1] * up
        held = np.exp(-RATE * step) * (chance * values[1:] + (1 - chance) * values[:-1])
        values = np.maximum(held, strike - prices)
    return values[0]


@codedcast.subfunction
def losses(option: dict[str, Any], scenarios: pd.DataFrame) -> pd.Series:
    """The loss on one option in each scenario, labelled by the scenario's name."""
    years = (option["expiry"] - TODAY).days / 365
    spots, volatilities = SPOT * (1 + scenarios["move"]), scenarios["volatility"]
    prices = american_put(spots.to_numpy(), volatilities.to_numpy(), option["strike"], years)
    stressed = pd.Series(prices, scenarios.index)
    return (stressed["+0% at 20%"] - stressed).rename("loss")


def market() -> tuple[dict[str, dict[str, Any]], pd.DataFrame]:
    """The options by name, and the scenarios."""
    expiries = [datetime.date(2025, month, 20) for month in (3, 6, 11)]
    options = {
        f"put {strike} {expiry:%b}": {"strike": float(strike), "expiry": expiry}
        for strike in range(80, 130, 10)
        for expiry in expiries
    }
    scenarios = {
        f"{move:+}% at {volatility}%": {"move": move / 100, "volatility": volatility / 100}
        for move in range(-30, 35, 5)
        for volatility in range(10, 60, 5)
    }
    return options, pd.DataFrame.from_dict(scenarios, orient="index").rename_axis("scenario")


def positions(options: dict[str, Any]) -> pd.DataFrame:
    """A long table, with a row for each option that a desk holds."""
    draw = np.random.default_rng(0).integers
    rows = [(f"desk {desk}", name, draw(-90, 100)) for desk in range(1, 7) for name in options]
    return pd.DataFrame(rows, columns=COLUMNS)


def reprice(cluster: Cluster, book: Path) -> Result:
    """Each desk's losses as a Series, for the positions in a Parquet file."""
    options, scenarios = market()
    job = cluster.submit(book, options, losses, long=COLUMNS, params=scenarios, cache=True)
    return job.result()


def check(result: Result, book: Path) -> None:
    """Compare with a plain loop."""
    options, scenarios = market()
    each = {name: losses(option, scenarios) for name, option in options.items()}
    for desk, held in pd.read_parquet(book).groupby("desk"):
        expected = sum(row.quantity * each[row.option] for row in held.itertuples())
        pd.testing.assert_series_equal(result[desk], expected, rtol=0, atol=1e-8)


@click.command()
@click.option("--broker", metavar="URL", help="Its workers must have this module.")
def main(broker: str | None) -> None:
    held = positions(market()[0])
    with tempfile.TemporaryDirectory() as folder, codedcast.connect(broker) as cluster:
        book = Path(folder, "positions.parquet")
        for moment in "at the open", "after a trade":
            held.to_parquet(book)
            result = reprice(cluster, book)
            check(result, book)
            report, first = result.report, result["desk 1"]
            print(
                f"{moment}: {report.evaluations} evaluations in {report.seconds:.3f} s; "
                f"desk 1 loses most, {first.max():,.0f}, in the scenario {first.idxmax()}"
            )
            held.loc[0, "quantity"] += 500
    print("Both rounds agree with a plain loop.")


if __name__ == "__main__":
    main()
