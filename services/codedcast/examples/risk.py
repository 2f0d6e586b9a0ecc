"""Value at risk for several portfolios: `python -m codedcast.examples.risk`.

Revaluing an option under every scenario is the costly step. Each portfolio's losses are a weighted
sum of the options' losses, so they are computed once and mixed.
"""

import numpy as np
from scipy.special import ndtr

import codedcast
from codedcast.fields import Array

SCENARIOS = 20_000
SPOT, VOLATILITY = 100.0, 0.2


def _call_price(spot: Array, strike: float, years: float) -> Array:
    """Black-Scholes, with no interest."""
    spread = VOLATILITY * np.sqrt(years)
    upper = np.log(spot / strike) / spread + spread / 2
    return np.asarray(spot * ndtr(upper) - strike * ndtr(upper - spread))


@codedcast.subfunction
def revalue(option: dict[str, float]) -> Array:
    """One option's loss in each scenario. The seed makes every worker draw the same ones."""
    spots = SPOT * np.exp(0.04 * np.random.default_rng(0).standard_normal(SCENARIOS))
    return np.asarray(_call_price(np.array(SPOT), **option) - _call_price(spots, **option))


def book() -> tuple[dict[str, dict[str, float]], dict[str, dict[str, float]]]:
    """Each portfolio's positions, and the options."""
    options = {
        f"call {strike} {months}m": {"strike": float(strike), "years": months / 12}
        for strike in range(80, 130, 10)
        for months in (3, 6, 12)
    }
    draw = np.random.default_rng(1).uniform
    portfolios = {
        f"desk {number}": {name: round(draw(-50, 100), 1) for name in options}
        for number in range(1, 9)
    }
    return portfolios, options


def main() -> None:
    losses = codedcast.run(*book(), revalue, capacity=8, fanout=8)
    for portfolio, loss in losses.items():
        print(f"{portfolio}: 99% value at risk {np.quantile(loss, 0.99):,.0f}")
    print(losses.report)


if __name__ == "__main__":
    main()
