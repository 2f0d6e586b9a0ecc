"""A worker at another site, started as the manual says, which alone holds some files."""

import contextlib
import os
import signal
import subprocess

import numpy as np

from tests.support.processes import COMMAND

MODULE = """
import codedcast

@codedcast.subfunction
def doubled(file):
    return 2 * file
"""


def write_files(folder, **values):
    folder.mkdir()
    for name, value in values.items():
        np.save(folder / f"{name}.npy", np.full(2, float(value)))
    return folder


@contextlib.contextmanager
def remote_worker(url_file, ca_file, module, *options, wrapper=()):
    """`wrapper` is a command that runs it on the cluster's network."""
    login = "--broker-file", url_file, "--ca-file", ca_file
    command = [*wrapper, *COMMAND, "worker", *login, "--module", module, *options]
    with subprocess.Popen(list(map(str, command)), start_new_session=True) as process:
        try:
            yield
        finally:
            os.killpg(process.pid, signal.SIGTERM)
