"""Run one task. The last packet is always its Outcome."""

import traceback
from collections.abc import Callable, Iterator

from codedcast.errors import Error, JobError
from codedcast.tasks import mapreduce, mixing
from codedcast.tasks.context import (
    Caller,
    Emission,
    Emissions,
    Progress,
    Run,
    StoppedError,
    TaskContext,
)
from codedcast.tasks.workspace import Workspace
from codedcast.wire import pb
from codedcast.wire.addresses import MASTER
from codedcast.wire.packet import Packet
from codedcast.wire.problems import to_problem

_PERFORMERS: dict[str | None, Callable[[TaskContext], Emissions]] = {
    "mix": mixing.mix,
    "map": mapreduce.map_files,
    "shuffle": mapreduce.shuffle,
    "reduce": mapreduce.reduce_partitions,
}


def failure(error: Exception, progress: Progress) -> Emission:
    outcome = pb.Outcome(problem=to_problem(error), culprit=progress.culprit)
    outcome.counts.evaluations = progress.calls
    return Emission((MASTER,), Packet(outcome))


def perform(
    run: Run,
    caller: Caller | None,
    progress: Progress,
    workspace: Workspace,
    emit: Callable[[Emission], None],
) -> Iterator[Emission]:
    """The task's packets. Those of outputs for the cache go to `emit` instead."""
    kind, started = run.assign.WhichOneof("work"), progress.claims.clock()
    try:
        context = TaskContext(
            run.assign, run.weights, run.inputs, caller, progress, workspace, emit
        )
        try:
            outcome = yield from _PERFORMERS[kind](context)
        finally:
            context.keeper.flush()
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
