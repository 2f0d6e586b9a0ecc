"""Sum up the failures of an invited job's users, without showing any private user's weights."""

from codedcast.errors import Error, InputError, JobError
from codedcast.wire import pb
from codedcast.wire.problems import to_error

_FAILURES_LISTED = 10


def summary_for_client(
    failures: dict[int, pb.Problem], names: list[str]
) -> tuple[Error | None, list[str]]:
    """What a job's client is told: its error, and the users who are known to have no result."""
    told = [
        (names[user], problem)
        for user, problem in sorted(failures.items())
        if problem.disclosure == pb.Problem.ALL
    ]
    # Neither their order nor their number may show which private users needed a file that failed.
    of_files = {
        problem.text: problem
        for problem in failures.values()
        if problem.disclosure == pb.Problem.NOT_WHOSE
    }
    unnamed = [of_files[text] for text in sorted(of_files)]
    problems = [problem for _, problem in told] + unnamed
    failed = [name for name, _ in told]
    if not problems:
        return None, []
    if len(told) == len(names) and problems[0].WhichOneof("file"):
        return to_error(problems[0]), failed
    causes = [f"{name!r}: {problem.text}" for name, problem in told[:_FAILURES_LISTED]]
    causes += [problem.text for problem in unnamed[:_FAILURES_LISTED]]
    count = f"{len(told)} of {len(names)} users got no result. " if told else ""
    bad_input = all(problem.kind == pb.Problem.BAD_INPUT for problem in problems)
    error = (InputError if bad_input else JobError)(count + "; ".join(causes))
    error.file = to_error(problems[0]).file
    return error, failed
