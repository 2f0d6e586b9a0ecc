import contextlib
import os
import socket
import tempfile
import time
from pathlib import Path

from filelock import FileLock

# Below the ports that the system hands out, which anyone might take before their owner binds them.
_FIRST_PORT, _PORTS = 16000, 8000


def wait_for(condition, what="the condition", seconds=90):
    """Poll until `condition` gives something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return value


def free_port():
    """Test processes take ports in turn, so that two never get the same one."""
    counter = Path(tempfile.gettempdir(), f"codedcast-test-ports-{os.getuid()}")
    with FileLock(counter.with_suffix(".lock")):
        taken = int(counter.read_text() or 0) if counter.exists() else 0
        for number in range(taken + 1, taken + _PORTS):
            with contextlib.suppress(OSError), socket.socket() as probe:
                probe.bind(("127.0.0.1", _FIRST_PORT + number % _PORTS))
                counter.write_text(str(number))
                return probe.getsockname()[1]
    raise OSError("there is no free port")
