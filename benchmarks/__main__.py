"""Run codedcast beside its peers, check every result, and say whether each target holds.

Parts with a broker need rabbitmq-server on PATH or in CODEDCAST_TEST_SERVER. Those with shaped
links (fleet, rivals, narrow, choice, terasort) need root, iproute2 and util-linux. The exit status
is 1 if a part fails, or if a full run misses a target.
"""

import argparse
import sys
import time
import traceback
from pathlib import Path

from benchmarks.harness import figures
from benchmarks.harness.measuring import fresh_process

PARTS = (
    "fleet",
    "rivals",
    "narrow",
    "loopback",
    "balancing",
    "throughput",
    "choice",
    "replanning",
    "embedded",
    "rounds",
    "busy",
    "kernels",
    "startup",
    "checks",
    "terasort",
    "wordcount",
    "datasets",
    "memory",
    "folders",
    "shapes",
    "trees",
)


def parse():
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(PARTS)}")
    parser.add_argument("--quick", action="store_true", help="a smoke run, too small to judge by")
    parser.add_argument("--json", type=Path, metavar="FILE", help="save the figures")
    options = parser.parse_args()
    if unknown := set(options.names) - set(PARTS):
        parser.error(f"there is no part called {unknown.pop()}; choose from {', '.join(PARTS)}")
    return options


def main():
    options = parse()
    figures.unwind_when_terminated()
    print(figures.machine(), flush=True)
    parts, failed = {}, []
    for name in options.names or PARTS:
        started = time.monotonic()
        try:
            with fresh_process() as process:
                parts[name] = process.submit(figures.run_part, name, options.quick).result()
        except Exception:
            traceback.print_exc()
            failed.append(name)
        print(f"\n{name} took {time.monotonic() - started:.0f} s", flush=True)
        if options.json:
            figures.save(options.json, parts, options.quick)
    targets = [figure for part in parts.values() for figure in part if figure.target]
    missed = [figure for figure in targets if not figure.holds]
    caveat = ", at quick sizes that they are not meant for" if options.quick else ""
    print(f"\n{len(targets) - len(missed)} of {len(targets)} targets hold{caveat}")
    for figure in missed:
        print(f"  MISSED {figure.case}: {figure.name} is {figure.value:.3g}, not {figure.target}")
    if failed:
        print(f"FAILED: {', '.join(failed)}")
    return bool(failed or (missed and not options.quick))


if __name__ == "__main__":
    sys.exit(main())
