"""Run one task. The last packet is always its Outcome."""

import traceback
from collections.abc import Callable, Iterator, Sequence

from codedcast.errors import Error, JobError
from codedcast.storage.blobs import Stored
from codedcast.tasks import mapreduce, mixing
from codedcast.tasks.order import Emission, Emissions, Order, Progress, StoppedError
from codedcast.tasks.workspace import Workspace
from codedcast.wire import pb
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


def perform(
    assign: pb.Assign,
    weights: Buffer,
    inputs: Sequence[Stored],
    params: Stored | None,
    function: Callable[..., object] | None,
    progress: Progress,
    workspace: Workspace,
) -> Iterator[Emission]:
    kind = assign.WhichOneof("work")
    try:
        order = Order(assign, weights, inputs, params, function, progress, workspace)
        outcome = yield from _PERFORMERS[kind](order)
    except StoppedError:
        return
    except Error as error:
        yield failure(error, progress)
    except Exception as error:
        yield failure(JobError(f"{error!r}\n\n{traceback.format_exc()}"), progress)
    else:
        outcome.counts.evaluations = 0 if kind == "reduce" else progress.calls
        yield Emission((MASTER,), Packet(outcome))
