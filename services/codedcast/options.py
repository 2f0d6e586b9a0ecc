"""The options of a job, defined once.

The API takes them as typed keywords, the CLI makes a flag of each, and an option travels in the
field of `Open` or `Linear` that has its name. This module imports little, since `--help` needs it.
"""

import functools
import inspect
import math
import os
from collections.abc import Callable, Sequence
from numbers import Real
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, TypedDict, TypeVar, cast, get_args

from codedcast.errors import InputError
from codedcast.planning.limits import is_count

if TYPE_CHECKING:
    from codedcast.planning.plan import Plan

F = TypeVar("F", bound=Callable[..., Any])
_LONGEST_LABEL = 1000
_LARGEST_COUNT = 2**63


class Kind(NamedTuple):
    """What the values of an option must be."""

    parse: type
    """The type that the CLI reads its text as."""
    requirement: str = ""
    is_valid: Callable[[Any], bool] = lambda _: True
    normalise: Callable[[Any], Any] = lambda value: value


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


TEXT, PATH = Kind(str), Kind(Path)
FLAG = Kind(bool, "True or False", lambda it: it in (True, False), bool)
COUNT = Kind(int, "a whole number from 1 up", is_count, lambda it: min(int(it), _LARGEST_COUNT))
SECONDS = Kind(
    float, "a number of seconds above 0", lambda it: _is_number(it) and 0 < it <= math.inf, float
)
FRACTION = Kind(float, "a number between 0 and 1", lambda it: _is_number(it) and 0 < it < 1, float)
LABEL = Kind(
    str,
    f"text of at most {_LONGEST_LABEL:,} characters",
    lambda it: isinstance(it, str) and len(it) <= _LONGEST_LABEL,
)


class Option(NamedTuple):
    """The description of one option, which is both its help and its documentation."""

    kind: Kind
    help: str
    default: object = None
    metavar: str | None = None


class LimitOptions(TypedDict, total=False):
    """What shapes a plan. `api.planner.sweep` names those of them that it takes."""

    capacity: Annotated[
        int | None, Option(COUNT, "The most subfunctions that one server computes.")
    ]
    fanout: Annotated[int | None, Option(COUNT, "The most users that one server reaches.")]
    servers: Annotated[int | None, Option(COUNT, "The most servers.")]
    field: Annotated[
        object, Option(TEXT, "real (the default), int, or a finite field such as GF(2^8).")
    ]
    scheme: Annotated[
        str, Option(TEXT, "auto, or a construction such as nullspace or unicast.", "auto")
    ]


class TableOptions(TypedDict, total=False):
    """How to read a table of weights. `sweep` and `join` name these too."""

    long: Annotated[
        str | Sequence[str] | Sequence[int] | None,
        Option(
            TEXT,
            "Read a long table with these three columns. With no header, give positions: 0,1,2.",
            metavar="USER,FILE,WEIGHT",
        ),
    ]
    skip_rows: Annotated[
        str | Sequence[int] | None,
        Option(TEXT, "Leave out these rows of the table, counted from 1.", metavar="N,N,..."),
    ]
    sheet: Annotated[str | None, Option(TEXT, "Read this sheet of a workbook.", metavar="NAME")]


class PlanOptions(LimitOptions, TableOptions, total=False):
    """The keywords of `plan`."""


class JobOptions(TypedDict, total=False):
    """Options of every kind of job."""

    timeout: Annotated[float | None, Option(SECONDS, "Stop the job after this many seconds.")]


class SumOptions(LimitOptions, JobOptions, total=False):
    """Options of every job of weighted sums."""

    params: Annotated[
        object, Option(PATH, "A second argument for every call, such as the current model.")
    ]
    tolerance: Annotated[
        float | None, Option(FRACTION, "Accept this relative error, and send fewer bits.")
    ]
    cache: Annotated[bool, Option(FLAG, "Keep the outputs on the workers for later jobs.", False)]
    keep_going: Annotated[
        bool, Option(FLAG, "If a file fails, first finish the users who don't need it.", False)
    ]


class SubmitOptions(PlanOptions, SumOptions, total=False):
    """The keywords of `run` and `Cluster.submit`."""

    plan: Annotated[
        "Plan | str | os.PathLike[str] | None",
        Option(PATH, "A plan for these demands, to use as it is.", metavar="PLAN.npz"),
    ]


class OpenOptions(SumOptions, total=False):
    """The keywords of `Cluster.open`."""

    deadline: Annotated[float, Option(SECONDS, "Seconds to wait for an absent user.", 300.0)]
    label: Annotated[str | None, Option(LABEL, "Text by which users can tell this job apart.")]


class MapReduceOptions(JobOptions, total=False):
    """The keywords of `mapreduce` and `Cluster.mapreduce`."""

    nodes: Annotated[int, Option(COUNT, "The nodes that map and reduce.", 4)]
    partitions: Annotated[int | None, Option(COUNT, "By default, one for each node.")]
    redundancy: Annotated[
        int | None,
        Option(COUNT, "The nodes that map each file: by default 2 where that should pay, or 1."),
    ]
    replicas: Annotated[int, Option(COUNT, "The nodes that reduce each partition.", 1)]
    scheme: Annotated[str, Option(TEXT, "auto, coded or uncoded.", "auto")]
    by_key: Annotated[
        bool, Option(FLAG, "mapper(file) gives pairs for reducer(key, values).", False)
    ]


@functools.cache
def options_of(group: type) -> dict[str, Option]:
    return {name: get_args(hint)[1] for name, hint in group.__annotations__.items()}


def _checked(name: str, option: Option, value: object) -> object:
    if value is None:
        return option.default
    if not option.kind.is_valid(value):
        raise InputError(f"{name} must be {option.kind.requirement}, not {value!r:.80}")
    return option.kind.normalise(value)


def complete(group: type, **given: object) -> Any:
    """Every option of the group: checked where it is given, and otherwise at its default."""
    return {name: _checked(name, it, given.get(name)) for name, it in options_of(group).items()}


def accepts(group: type) -> Callable[[F], F]:
    """Check the `**options` of a function, fill in their defaults, and show them to `help`."""
    options = options_of(group)

    def decorate(function: F) -> F:
        signature = inspect.signature(function)
        *named, _ = signature.parameters.values()
        known = options.keys() | {it.name for it in named}

        @functools.wraps(function)
        def checking(*arguments: object, **given: object) -> object:
            if unknown := sorted(given.keys() - known):
                raise TypeError(
                    f"{function.__name__}() got an unexpected keyword argument {unknown[0]!r}"
                )
            return function(*arguments, **given | complete(group, **given))

        keywords = [
            inspect.Parameter(
                name,
                inspect.Parameter.KEYWORD_ONLY,
                default=option.default,
                annotation=get_args(group.__annotations__[name])[0],
            )
            for name, option in options.items()
        ]
        vars(checking)["__signature__"] = signature.replace(parameters=[*named, *keywords])
        lines = "".join(f"\n    {name}: {option.help}" for name, option in options.items())
        checking.__doc__ = f"{inspect.getdoc(function)}\n\nOptions:{lines}"
        return cast(F, checking)

    return decorate
