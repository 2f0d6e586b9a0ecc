"""Run many schedules, or replay one: `python -m tests.simulation --help`."""

import argparse
import sys
import time
import warnings
from collections import Counter

import loky
from threadpoolctl import threadpool_limits

from tests.simulation.schedule import Seen, run_schedule
from tests.support import features


def _show(world, sender, to, packet):
    header = packet.header
    plain = [
        f"{field.name}={value if isinstance(value, int | str) else '...'}"
        for field, value in header.ListFields()
    ]
    print(f"{world.now:8.3f} {sender} -> {','.join(to)}: {type(header).__name__}", *plain)


def _be_strict():
    warnings.simplefilter("error")
    threadpool_limits(1)


def _run_some(seeds):
    _be_strict()
    counts, pairs, started = Counter(), set(), time.process_time()
    for seed in seeds:
        try:
            seen = run_schedule(seed)
        except Exception as error:
            seen = Seen(Counter(failures=1), set())
            print(f"seed {seed} failed (--replay {seed}): {error!r:.500}", flush=True)
        counts += seen.counts
        pairs |= seen.pairs
    counts["seconds"] = time.process_time() - started
    return Seen(counts, pairs)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation")
    parser.add_argument("--schedules", type=int, default=10_000)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--processes", type=int, default=loky.cpu_count())
    parser.add_argument("--replay", type=int, metavar="SEED", help="print one schedule's messages")
    options = parser.parse_args()
    if options.replay is not None:
        _be_strict()
        run_schedule(options.replay, _show)
        return 0
    seeds = range(options.first, options.first + options.schedules)
    shares = [seeds[at :: options.processes] for at in range(options.processes)]
    with loky.ProcessPoolExecutor(options.processes) as processes:
        seen = list(processes.map(_run_some, shares))
    counts = sum((share.counts for share in seen), Counter())
    failures, seconds = counts.pop("failures", 0), counts.pop("seconds")
    for name, count in sorted(counts.items()):
        print(f"{count:10,} {name}")
    print(f"{failures} of {options.schedules:,} schedules failed, in {seconds:.0f} s of CPU")
    pairs = set().union(*(share.pairs for share in seen))
    covered = features.report_pairs(
        pairs, expected=len(features.covering()) - 1 in seeds and 0 in seeds
    )
    return int(failures > 0 or not covered)


if __name__ == "__main__":
    sys.exit(main())
