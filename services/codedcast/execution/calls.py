"""The one way to call users' code, whether in a worker's child, a thread or a helper process."""

import copy
import functools
import traceback
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from codedcast.errors import InputError, JobError
from codedcast.execution.copies import Copier
from codedcast.execution.generators import (
    HOW_TO_SEED,
    draw_seed,
    find_generators,
    global_name,
    seed_generators,
)
from codedcast.execution.reach import ATOMS, Reach
from codedcast.tasks.context import Call, Driver, Progress
from codedcast.wire import pb, values
from codedcast.wire.packet import Buffer


def guarded(function: Callable[..., Any], *arguments: object) -> Any:
    """Call users' code. Whatever it raises, even SystemExit, becomes a JobError."""
    try:
        value = function(*arguments)
        # A generator's body is users' code too.
        return list(value) if hasattr(value, "__next__") else value
    except InputError:
        raise
    except BaseException as error:
        frames = error.__traceback__.tb_next if error.__traceback__ else None
        trace = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
        lines = traceback.format_exception_only(error)
        summary = " ".join(line.strip() for line in lines if not line.startswith(" "))
        raise JobError(f"{summary}\n\n{trace}") from None


def seed_of(assign: pb.Assign) -> bytes:
    """A client that lacks the function has no generator to draw the job's seed from."""
    return assign.function.seed or assign.job.encode()


class Calls:
    """One task's calls of its function in this process. The task's runner closes it.

    Each call gets its own copy of the params and its own random stream.
    """

    def __init__(
        self,
        reach: Reach,
        params: Buffer | None,
        seed: bytes,
        progress: Progress,
        *,
        on_dataset: bool = False,
    ) -> None:
        """`reach` is the search from the function."""
        self._function: Callable[..., Any] = reach.root
        self._seed, self._progress = seed, progress
        self.generators = find_generators(reach)
        self._made, self._on_dataset = 0, on_dataset
        self._made_in_first_call: list[tuple[Any, bytes]] = []
        self._params, self._params_seed = None, b""
        if params is not None:
            decoded = values.decode(params)
            self._params = Copier(decoded)
            self._params_seed = draw_seed(_held_generators(decoded))

    def each(self, calls: Iterable[Call], through: Driver | None) -> Iterator[Any]:
        function = self.driven(through)
        for call in calls:
            self._progress.wait_while_paused()
            yield self.make(function, call)

    def driven(self, through: Driver | None) -> Callable[..., Any]:
        return functools.partial(through, self._function) if through else self._function

    def make(self, function: Callable[..., Any], call: Call) -> Any:
        """Make one call of the `driven` function."""
        culprit, stream, arguments = call
        self._progress.begin_call(culprit)
        if self._params is not None:
            arguments += (self._params.copy(),)
            if self._params_seed and not self._on_dataset:
                seed_generators(_held_generators(arguments[-1]), self._params_seed, stream)
        if self._on_dataset:  # A generator from the client would let it repeat a site's noise.
            seed_generators(_held_generators(arguments[1:]), self._seed + b"params", stream)
        if self.generators:
            seed_generators(self.generators, self._seed, stream)
        value = guarded(function, *arguments)
        if self._made < 2:
            self._watch_for_new_generators()
        return value

    def _watch_for_new_generators(self) -> None:
        """A generator that the first call makes and keeps would begin alike in every process."""
        self._made += 1
        if self._made == 2 and not self._made_in_first_call:
            return
        known = set(map(id, self.generators))
        found = [it for it in find_generators(Reach(self._function)) if id(it) not in known]
        if self._made == 1:
            self._made_in_first_call = [(it, _state_of(it)) for it in found if _has_fixed_seed(it)]
        elif any(it in found and _state_of(it) != state for it, state in self._made_in_first_call):
            raise InputError(
                "the function makes a random generator in its first call and draws from it in "
                f"later ones, so every worker would repeat the same draws. {HOW_TO_SEED}, or make "
                "it at the top of the module"
            )

    def close(self) -> None:
        if self._params:
            self._params.close()


def _held_generators(params: object) -> list[Any]:
    return [] if type(params) in ATOMS else find_generators(Reach(params), held_only=True)


def _state_of(generator: Any) -> bytes:
    return draw_seed([copy.deepcopy(generator)])


def _has_fixed_seed(generator: Any) -> bool:
    """NumPy takes 128 bits from the system when it is given no seed."""
    entropy = getattr(getattr(generator, "seed_seq", None), "entropy", 0)
    return not global_name(generator) and not (isinstance(entropy, int) and entropy >> 100)
