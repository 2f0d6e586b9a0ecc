"""Give each file its own stream of random numbers, the same on every worker.

Before each call, every generator that the function can reach is seeded from the job's seed and
the file's number. The job's seed is drawn from the caller's own generators. So a script that
seeds them can be repeated, and one job does not repeat the draws of the last.
"""

import copy
import functools
import hashlib
import itertools
import os
import random
import sys
from collections.abc import Callable, Iterator, Sequence
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

import numpy as np
from numpy.random import BitGenerator, Generator, RandomState, SeedSequence

from codedcast.errors import InputError
from codedcast.execution.reach import Reach

HOW_TO_SEED = (
    "Make the generator inside the function, with a seed from the file, as in "
    "`np.random.default_rng([seed, file])`"
)
_MOST_GENERATORS = 256
_SEEDING = frozenset({"default_rng", "Random", "RandomState", "manual_seed", "random", "seed"})
# Each file's SeedSequence counts its children from a multiple of this.
_CHILDREN_PER_FILE = 1 << 10
_NUMPY_GLOBAL: RandomState = np.random.normal.__self__  # type: ignore[attr-defined]
_PYTHON_GLOBAL: random.Random = random.random.__self__  # type: ignore[attr-defined]


class Kind(NamedTuple):
    """How to handle the generators of one class."""

    get_state: Callable[[Any], Any]
    set_state: Callable[[Any, Any], object]
    draw: Callable[[Any], object]
    seed: Callable[[Any, bytes, int], object]
    """Takes a key that all files share, and the number of one file's stream."""


def _entropy(key: bytes, stream: int) -> int:
    return int.from_bytes(hashlib.blake2s(b"%d" % stream, key=key, digest_size=16).digest())


def _seed_bits(bits: Any, key: bytes, stream: int) -> None:
    # Unlike `state`, this also replaces the seed sequence from which `spawn` makes children.
    bits.__setstate__(type(bits)(_entropy(key, stream)).__getstate__())


def _seed_legacy(legacy: Any, key: bytes, stream: int) -> None:
    entropy = _entropy(key, stream)
    try:
        legacy.seed(np.frombuffer(entropy.to_bytes(16), "<u4"))
    except TypeError:  # Only the default bit generator can be seeded in that way.
        bits = getattr(np.random, legacy.get_state(legacy=False)["bit_generator"])
        legacy.set_state(bits(entropy).state)


def _set_sequence(sequence: Any, state: dict[str, Any]) -> None:
    SeedSequence.__init__(sequence, **state)


def _seed_sequence(sequence: Any, key: bytes, stream: int) -> None:
    """Its entropy is a constant that the function may rely on, so only its children change."""
    first = (int.from_bytes(key[:4]) + stream * _CHILDREN_PER_FILE) % 2**31
    _set_sequence(sequence, sequence.state | {"n_children_spawned": first})


_KINDS: dict[type, Kind] = {
    BitGenerator: Kind(
        lambda it: (it.state, copy.copy(it.seed_seq)),
        lambda it, state: it.__setstate__(state),
        lambda it: it.random_raw(2).tolist(),
        _seed_bits,
    ),
    RandomState: Kind(
        lambda it: it.get_state(legacy=False),
        RandomState.set_state,
        lambda it: it.bytes(16),
        _seed_legacy,
    ),
    SeedSequence: Kind(
        lambda it: it.state,
        _set_sequence,
        lambda it: it.spawn(1)[0].generate_state(4).tolist(),
        _seed_sequence,
    ),
    random.Random: Kind(
        random.Random.getstate,
        random.Random.setstate,
        lambda it: it.getrandbits(128),
        lambda it, key, stream: it.seed(_entropy(key, stream)),
    ),
}
_TORCH = Kind(
    lambda it: it.get_state(),
    lambda it, state: it.set_state(state),
    lambda it: sys.modules["torch"].randint(2**62, (2,), generator=it, device=it.device).tolist(),
    # PyTorch uses 32 bits of a seed. Hashes that short would collide, but a count does not.
    lambda it, key, stream: it.manual_seed((int.from_bytes(key[:7]) + stream) % 2**63),
)


def kind_of(item: object) -> Kind | None:
    """None for an object that is no generator."""
    return _kind_of_class(type(item))  # type: ignore[arg-type]


@functools.lru_cache(1024)
def _kind_of_class(kind: type) -> Kind | None:
    if issubclass(kind, tuple(_KINDS)) and not issubclass(kind, random.SystemRandom):
        return next(it for base, it in _KINDS.items() if issubclass(kind, base))
    return _TORCH if (kind.__name__, kind.__module__) == ("Generator", "torch._C") else None


def global_generator(name: str) -> Any:
    """The generator behind the functions of "numpy.random", "random" or "torch"."""
    if name == "torch":
        return __import__("torch").default_generator
    return _NUMPY_GLOBAL if name == "numpy.random" else _PYTHON_GLOBAL


def global_name(item: object) -> str | None:
    """The inverse of `global_generator`."""
    if kind_of(item) is _TORCH:
        return "torch" if item is global_generator("torch") else None
    return {id(_NUMPY_GLOBAL): "numpy.random", id(_PYTHON_GLOBAL): "random"}.get(id(item))


def _used_by_libraries(reach: Reach) -> Iterator[Any]:
    """The global generators that the function's libraries draw from without being given them."""
    libraries = set()
    for item in reach.objects:
        if type(item) is ModuleType:
            module = item.__name__
        else:
            module = (
                item if issubclass(type(item), type | FunctionType) else type(item)
            ).__module__
        libraries.add(str(module).partition(".")[0])
    # `sample` is a method of pandas objects, which may come as files.
    if "sklearn" in libraries or any("sample" in names.all for names in reach.code):
        yield _NUMPY_GLOBAL
    if "torch" in libraries:
        yield global_generator("torch")


def find_generators(reach: Reach, *, held_only: bool = False) -> list[Any]:
    """The generators that a function or a value holds, and those that its libraries use."""
    held = [it.bit_generator if issubclass(type(it), Generator) else it for it in reach.objects]
    found = [*filter(kind_of, held), *(() if held_only else _used_by_libraries(reach))]
    found = list({id(it): it for it in found}.values())
    if len(found) > _MOST_GENERATORS:
        raise InputError(
            f"the function holds over {_MOST_GENERATORS} random generators, which are too many "
            f"to seed for each file. {HOW_TO_SEED}"
        )
    return found


def draw_seed(generators: Sequence[Any]) -> bytes:
    """A seed made of one draw from each generator, or empty if there are none."""
    draws = [kind.draw(it) for it in generators if (kind := kind_of(it))]
    return hashlib.blake2s(repr(draws).encode(), digest_size=16).digest() if draws else b""


def seed_generators(generators: Sequence[Any], seed: bytes, stream: int) -> None:
    for number, generator in enumerate(generators):
        if kind := kind_of(generator):
            kind.seed(generator, hashlib.blake2s(b"%d/%b" % (number, seed)).digest(), stream)


def scramble_global_generators() -> None:
    """A module that seeds these as it is imported leaves them alike in every process.

    That matters where a library draws from them in a way that `find_generators` can't see.
    """
    seed_generators([_NUMPY_GLOBAL, _PYTHON_GLOBAL], os.urandom(16), 0)
    if "torch" in sys.modules:
        sys.modules["torch"].seed()


def find_sequence(reach: Reach) -> str | None:
    """Names a variable that gives a new value each time, and that a copy would repeat."""
    seeds = any(not _SEEDING.isdisjoint(names.all) for names in reach.code)
    for name, value in reach.variables:
        if type(value) is itertools.count and not seeds:
            continue  # It only numbers something, such as the lines of a log.
        bases = {it.__name__ for it in type(value).__mro__}
        if "QMCEngine" in bases or (hasattr(type(value), "__next__") and "_IOBase" not in bases):
            return name
    return None
