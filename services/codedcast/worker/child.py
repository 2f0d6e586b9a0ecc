"""The process in which a worker service runs user code: `python -m codedcast.worker.child`."""

import contextlib
import faulthandler
import functools
import mmap
import os
import socket
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from codedcast.errors import Error, JobError
from codedcast.node.allocator import reuse_freed_memory
from codedcast.node.functions import REGISTRY, import_module
from codedcast.wire import pb
from codedcast.wire.packet import Packet
from codedcast.wire.problems import to_problem
from codedcast.worker import pipe
from codedcast.worker.calls import guarded
from codedcast.worker.order import Emission, Progress
from codedcast.worker.perform import failure, perform


def _emissions(assign: pb.Assign, blobs: list[Any], progress: Progress) -> Iterator[Emission]:
    params, *inputs = (Path(blob) if isinstance(blob, str) else blob for blob in blobs)
    function = None
    if assign.function.name:
        known = REGISTRY.get(assign.function.name)
        if known is None or known.version != assign.function.version:
            changed = JobError("its source changed after the worker started; restart the worker")
            return iter([failure(changed, progress)])
        function = functools.partial(guarded, known.function)
    return perform(assign, inputs, params, function, progress)


def main(socket_descriptor: str, progress_descriptor: str, *modules: str) -> None:
    reuse_freed_memory()
    end = socket.socket(fileno=int(socket_descriptor))
    # The worker learns of this process's death when the socket closes, so no other may hold it.
    end.set_inheritable(False)
    os.register_at_fork(after_in_child=end.close)
    faulthandler.enable(int(progress_descriptor), all_threads=False)
    progress = Progress(mmap.mmap(int(progress_descriptor), Progress.BYTES))
    try:
        for module in modules:
            import_module(module)
    except Error as error:
        pipe.send(end, None, Packet(to_problem(error)))
        return
    functions = [pb.Function(name=it.name, version=it.version) for it in REGISTRY.values()]
    with contextlib.suppress(EOFError, ConnectionError):
        pipe.send(end, None, Packet(pb.Heartbeat(functions=functions)))
        while True:
            blobs, packet = pipe.receive(end)
            for emission in _emissions(packet.header, blobs, progress):
                pipe.send(end, emission.to, emission.packet)


if __name__ == "__main__":
    main(*sys.argv[1:])
