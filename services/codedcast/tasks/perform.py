"""Run one task. The last packet is always its Outcome."""

import traceback
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from codedcast.errors import Error, JobError
from codedcast.storage.blobs import Stored, read
from codedcast.tasks import mapreduce, mixing
from codedcast.tasks.order import Emission, Emissions, Order, Progress, StoppedError
from codedcast.tasks.workspace import Workspace
from codedcast.wire import pb, values
from codedcast.wire.addresses import MASTER
from codedcast.wire.packet import Buffer, Packet
from codedcast.wire.problems import to_problem

_PERFORMERS: dict[str | None, Callable[[Order], Emissions]] = {
    "mix": mixing.mix,
    "map": mapreduce.map_files,
    "shuffle": mapreduce.shuffle,
    "reduce": mapreduce.reduce_partitions,
}


def failure(error: Exception, progress: Progress) -> Emission:
    outcome = pb.Outcome(problem=to_problem(error), culprit=progress.culprit)
    outcome.counts.evaluations = progress.calls
    return Emission((MASTER,), Packet(outcome))


class _Bare:
    """Calls a function that is already guarded, as the simulation's are."""

    def __init__(self, function: Any, params: Stored | None, progress: Progress) -> None:
        self._function, self._progress = function, progress
        self._params = () if params is None else (values.decode(read(params)),)

    def each(self, calls: Any, through: Any) -> Iterator[Any]:
        for culprit, _, arguments in calls:
            self._progress.begin_call(culprit)
            function = (through, self._function) if through else (self._function,)
            yield function[0](*function[1:], *arguments, *self._params)


def perform(
    assign: pb.Assign,
    weights: Buffer,
    inputs: Sequence[Stored],
    params: Stored | None,
    caller: Any,
    progress: Progress,
    workspace: Workspace,
    emit: Callable[[Emission], None] = lambda _: None,
) -> Iterator[Emission]:
    kind, started = assign.WhichOneof("work"), progress.claims.clock()
    try:
        if callable(caller):
            caller = _Bare(caller, params, progress)
        order = Order(assign, weights, inputs, caller, progress, workspace, emit)
        try:
            outcome = yield from _PERFORMERS[kind](order)
        finally:
            order.keeper.flush()
    except StoppedError:
        return
    except Error as error:
        yield failure(error, progress)
    except Exception as error:
        yield failure(JobError(f"{error!r}\n\n{traceback.format_exc()}"), progress)
    else:
        outcome.counts.evaluations = 0 if kind == "reduce" else progress.calls
        outcome.MergeFrom(
            pb.Outcome(pace=progress.claims.pace(), seconds=progress.claims.clock() - started)
        )
        yield Emission((MASTER,), Packet(outcome))
