"""The process in which a worker service runs user code: `python -m codedcast.execution.child`."""

import contextlib
import faulthandler
import functools
import os
import socket
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from codedcast.errors import Error, JobError
from codedcast.execution import pipe
from codedcast.execution.calls import guarded
from codedcast.execution.functions import REGISTRY, import_module
from codedcast.runtime.allocator import reuse_freed_memory
from codedcast.tasks.order import Emission, Progress
from codedcast.tasks.perform import failure, perform
from codedcast.tasks.workspace import Workspace
from codedcast.wire import pb
from codedcast.wire.packet import Packet
from codedcast.wire.problems import to_problem

_IDLE_SECONDS = 30


def _emissions(
    blobs: list[Any], packet: Packet, progress: Progress, workspace: Workspace
) -> Iterator[Emission]:
    assign: pb.Assign = packet.header
    params, *inputs = [Path(blob) if type(blob) is str else blob for blob in blobs]
    function = None
    if assign.function.name:
        known = REGISTRY.get(assign.function.name)
        if known is None or known.version != assign.function.version:
            changed = JobError("its source changed after the worker started; restart the worker")
            return iter([failure(changed, progress)])
        function = functools.partial(guarded, known.function)
    return perform(assign, packet.payload, inputs, params, function, progress, workspace)


def _serve(end: pipe.ChildEnd, progress: Progress) -> None:
    workspace = Workspace()
    while True:
        if not end.has_message(_IDLE_SECONDS):
            workspace.release()
        blobs, packet = end.receive()
        if not packet.header.HasField("mix"):
            workspace.release()
        for emission in _emissions(blobs, packet, progress, workspace):
            end.send(emission.to, emission.packet)


def main(socket_descriptor: str, shared_descriptor: str, *modules: str) -> None:
    reuse_freed_memory()
    own = socket.socket(fileno=int(socket_descriptor))
    # The worker learns of this process's death when the socket closes, so no other may hold it.
    own.set_inheritable(False)
    os.register_at_fork(after_in_child=own.close)
    faulthandler.enable(int(shared_descriptor), all_threads=False)
    slots, progress = pipe.map_shared(int(shared_descriptor))
    end = pipe.ChildEnd(own, slots)
    try:
        for module in modules:
            import_module(module)
    except Error as error:
        end.send(None, Packet(to_problem(error)))
        return
    functions = [pb.Function(name=it.name, version=it.version) for it in REGISTRY.values()]
    with contextlib.suppress(EOFError, ConnectionError):
        end.send(None, Packet(pb.Heartbeat(functions=functions)))
        _serve(end, progress)


if __name__ == "__main__":
    main(*sys.argv[1:])
