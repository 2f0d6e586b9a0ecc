"""Run many schedules, or replay one: `python -m tests.simulation --help`."""

import argparse
import sys
import time
import warnings
from collections import Counter

from threadpoolctl import threadpool_limits

from tests.simulation.schedule import run_schedule


def _show(now, sender, to, packet):
    header = packet.header
    plain = [
        f"{field.name}={value if isinstance(value, int | str) else '...'}"
        for field, value in header.ListFields()
    ]
    print(f"{now:8.3f} {sender} -> {','.join(to)}: {type(header).__name__}", *plain)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation")
    parser.add_argument("--schedules", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--replay", type=int, metavar="SEED", help="print one schedule's messages")
    options = parser.parse_args()
    warnings.simplefilter("error")
    threadpool_limits(1)
    if options.replay is not None:
        run_schedule(options.replay, _show)
        return 0
    seen, failures, started = Counter(), 0, time.process_time()
    for seed in range(options.first, options.first + options.schedules):
        try:
            seen += run_schedule(seed)
        except Exception as error:
            failures += 1
            print(f"seed {seed} failed (--replay {seed}): {error!r:.300}", flush=True)
    for name, count in sorted(seen.items()):
        print(f"{count:10,} {name}")
    seconds = time.process_time() - started
    print(f"{failures} of {options.schedules:,} schedules failed, in {seconds:.0f} s of CPU")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
