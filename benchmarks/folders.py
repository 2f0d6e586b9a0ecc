"""A client's peak memory while it sends a large folder over a broker."""

import os

import numpy as np

import codedcast
from benchmarks.harness.figures import Figure
from benchmarks.harness.measuring import MIB, fresh_process, peak_bytes, timed
from benchmarks.harness.services import Services
from benchmarks.harness.site import HERE, Site

FILE_MIB = 16


def _send(url, folder, count):
    """Runs in a process of its own, whose peak is then the client's."""
    with codedcast.connect(url) as cluster:
        result = cluster.submit(np.ones((1, count)), folder).result()
    assert (result[0] == count * (count - 1) / 2).all()
    return peak_bytes(os.getpid())


def measure(quick):
    count = 16 if quick else 256
    with Site() as site:
        (folder := site.folder / "files").mkdir()
        for number in range(count):
            np.save(folder / f"{number}.npy", np.full(FILE_MIB * MIB // 8, float(number)))
        Services(site).add_workers([HERE])
        with fresh_process() as process:
            peak, seconds = timed(process.submit(_send, site.url, folder, count).result)
        case = f"a folder of {count} files of {FILE_MIB} MiB"
        yield Figure(case, "the client's peak", peak / 1e6, "MB", most=500)
        yield Figure(case, "from the disk to the result", count * FILE_MIB / seconds, "MiB/s")
