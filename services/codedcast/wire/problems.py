"""Errors as they travel."""

from codedcast.errors import (
    Error,
    InputError,
    JobCancelledError,
    JobError,
    JobTimeoutError,
    WorkerFaultError,
    shortened,
)
from codedcast.wire import pb

_ERRORS: dict[pb.Problem.Kind, type[Error]] = {
    pb.Problem.BAD_INPUT: InputError,
    pb.Problem.CANCELLED: JobCancelledError,
    pb.Problem.TIMED_OUT: JobTimeoutError,
    pb.Problem.WORKER_FAULT: WorkerFaultError,
}
_LONGEST_TEXT = 20_000


def without_surrogates(text: str) -> str:
    """protobuf refuses the surrogates that stand for a file name's undecodable bytes."""
    return text.encode(errors="backslashreplace").decode()


def to_problem(error: Exception) -> pb.Problem:
    kinds = (kind for kind, known in _ERRORS.items() if isinstance(error, known))
    text = without_surrogates(shortened(str(error), _LONGEST_TEXT))
    problem = pb.Problem(kind=next(kinds, pb.Problem.FAILED), text=text)
    match error:
        case Error(file=str(name)):
            problem.file_name = name
        case Error(file=int(index)):
            problem.file_index = index
    return problem


def to_error(problem: pb.Problem) -> Error:
    error = _ERRORS.get(problem.kind, JobError)(problem.text)
    if which := problem.WhichOneof("file"):
        error.file = getattr(problem, which)
    return error
