"""What a part reports. A part is a module whose `measure(quick)` yields figures."""

import importlib
import json
import os
import platform
import re
import signal
import sys
from importlib import metadata
from pathlib import Path
from typing import NamedTuple

FORMAT = 1


class Figure(NamedTuple):
    case: str
    name: str
    value: float
    unit: str = "×"
    least: float | None = None
    most: float | None = None

    @property
    def target(self):
        return f"≥ {self.least:g}" if self.least else f"≤ {self.most:g}" if self.most else ""

    @property
    def holds(self):
        return self.value >= self.least if self.least else self.value <= self.most

    def __str__(self):
        value = f"{self.value:,.0f}" if self.value >= 1000 else f"{self.value:.4g}"
        verdict = self.target and f"{self.target:8}{'holds' if self.holds else 'MISSED'}"
        return f"  {self.name:62}{value:>10} {self.unit:6}{verdict}".rstrip()


def times(case, seconds):
    return [Figure(case, name, value * 1e3, "ms") for name, value in seconds.items()]


def least_of(seconds, *words):
    """The best time among the contenders with any of these words in their names."""
    return min(value for name, value in seconds.items() if any(word in name for word in words))


def unwind_when_terminated():
    """So that what this process started is ended too. A second signal must not cut that short."""

    def unwind(*_):
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        sys.exit(1)

    signal.signal(signal.SIGTERM, unwind)


def run_part(name, quick):
    """Print a part's figures as they come, and return them."""
    unwind_when_terminated()
    part = importlib.import_module(f"benchmarks.{name}")
    print(f"\n== {name}: {part.__doc__.strip()}", flush=True)
    figures = []
    for figure in part.measure(quick):
        if not figures or figure.case != figures[-1].case:
            print(f"\n{figure.case}")
        print(figure, flush=True)
        figures.append(figure)
    return figures


def machine():
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    packages = "codedcast", "numpy", "pika", "celery", "dask"
    cores = f"{len(os.sched_getaffinity(0))} cores ({processor[1] if processor else 'unnamed'})"
    versions = [f"{name} {metadata.version(name)}" for name in packages]
    return ", ".join([cores, f"Python {platform.python_version()}", *versions])


def save(path, parts, quick):
    listed = {name: [figure._asdict() for figure in part] for name, part in parts.items()}
    saved = {"format": FORMAT, "machine": machine(), "quick": quick, "parts": listed}
    path.write_text(json.dumps(saved, indent=1) + "\n")


def load(path):
    """The machine, and the figures by part."""
    saved = json.loads(path.read_text())
    if saved["format"] != FORMAT:
        sys.exit(f"{path} has format {saved['format']}, not {FORMAT}")
    parts = {name: [Figure(**it) for it in part] for name, part in saved["parts"].items()}
    return saved["machine"] + (" (a quick run)" if saved["quick"] else ""), parts
