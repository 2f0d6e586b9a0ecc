"""The process in which a worker service runs user code: `python -m codedcast.execution.child`."""

import contextlib
import faulthandler
import os
import socket
import sys
from pathlib import Path

from codedcast.errors import Error, InputError, JobError
from codedcast.execution import pipe
from codedcast.execution.calls import Calls, seed_of
from codedcast.execution.functions import REGISTRY, import_module
from codedcast.execution.generators import find_sequence, scramble_global_generators
from codedcast.execution.reach import Reach
from codedcast.runtime.allocator import reuse_freed_memory
from codedcast.storage.blobs import Stored
from codedcast.tasks.context import Progress, Run
from codedcast.tasks.inputs import read_blob, reads_dataset
from codedcast.tasks.perform import failure, perform
from codedcast.tasks.workspace import Workspace
from codedcast.wire import pb
from codedcast.wire.packet import Packet
from codedcast.wire.problems import to_problem

_IDLE_SECONDS = 30
# Each function's version as it was when the modules had been imported.
_versions: dict[str, str] = {}


def _run(run: Run, progress: Progress, workspace: Workspace, end: pipe.ChildEnd) -> None:
    try:
        calls = _calls(run.assign, run.params, progress) if run.assign.function.name else None
    except Error as error:
        end.send(*failure(error, progress))
        return
    for emission in perform(run, calls, progress, workspace, lambda it: end.send(*it)):
        end.send(*emission)
    if calls:
        calls.close()


def _calls(assign: pb.Assign, params: Stored | None, progress: Progress) -> Calls:
    name = assign.function.name
    if _versions.get(name) != assign.function.version:
        raise JobError("its source changed after the worker started; restart the worker")
    if REGISTRY[name].is_reducer and reads_dataset(assign):
        raise InputError(
            "it is a reducer, so it may not read a dataset's files. If it is none, the workers' "
            "owner can mark it with @codedcast.subfunction(reducer=False)"
        )
    reach = Reach(REGISTRY[name].function)
    if variable := find_sequence(reach):
        raise InputError(
            f"every worker has its own copy of `{variable}`, so files would get the same values "
            "from it. Pass those values in the files, or with `codedcast.per_file`"
        )
    scramble_global_generators()
    blob = None if params is None else read_blob(params)
    return Calls(reach, blob, seed_of(assign), progress, on_dataset=reads_dataset(assign))


def _serve(end: pipe.ChildEnd, progress: Progress) -> None:
    workspace = Workspace()
    while True:
        if not end.has_message(_IDLE_SECONDS):
            workspace.release()
        blobs, packet = end.receive()
        if not packet.header.HasField("mix"):
            workspace.release()
        params, *inputs = [Path(blob) if type(blob) is str else blob for blob in blobs]
        _run(Run(packet.header, packet.payload, inputs, params), progress, workspace, end)


def main(socket_descriptor: str, shared_descriptor: str, *modules: str) -> None:
    reuse_freed_memory()
    own = socket.socket(fileno=int(socket_descriptor))
    # The worker learns of this process's death when the socket closes, so no other may hold it.
    own.set_inheritable(False)
    if sys.platform != "win32":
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
    _versions.update({name: it.version for name, it in REGISTRY.items()})
    functions = [pb.Function(name=name, version=version) for name, version in _versions.items()]
    with contextlib.suppress(EOFError, ConnectionError):
        end.send(None, Packet(pb.Heartbeat(functions=functions)))
        _serve(end, progress)


if __name__ == "__main__":
    main(*sys.argv[1:])
