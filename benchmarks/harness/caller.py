"""A job through the API, in a module that imports little, so that the memory is the job's."""

import json
import os

import numpy as np

import codedcast
from benchmarks.harness.measuring import peak_bytes, timed


def call_api(command, options, broker, out):
    """Save the results in `out`, and give the seconds and the peak bytes."""
    if "params" in options:
        options["params"] = json.loads(options["params"].read_text())
    codedcast.run([[1.0]], [np.ones(1)], broker=broker)
    result, seconds = timed(getattr(codedcast, command), **options, broker=broker)
    peak = peak_bytes(os.getpid())
    np.savez(out, **{str(name): value for name, value in result.items()})
    return seconds, peak
