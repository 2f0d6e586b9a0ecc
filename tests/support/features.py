"""The features that the simulation and the soak draw for a job, and which of them can meet.

A feature is one entry of `AXES`. If it is more than an option, `cases.py` acts on its name too.
"""

import functools
import itertools
import random
from collections import defaultdict
from typing import NamedTuple

from codedcast.planning.limits import SCHEMES


class Axis(NamedTuple):
    """Features of which a job has at most one."""

    features: dict[str, dict]
    """The options that each sets. Of a list or a range, one item is drawn."""
    chance: float = 1.0
    """That a job has one of them, if any fits."""


def _plain(*names):
    return {name: {} for name in names}


def _option(name, value, chance):
    return Axis({name: {name: value}}, chance)


KINDS = _plain("hosted", "invited", "mapreduce")
UPLOADS = _plain("list", "mapping", "folder")
DATASETS = _plain("named files of a dataset", "total of a dataset")
PARTS = _plain("overlapping parts", "disjoint parts")
TEMPERS = _plain("no function", "seeded draws", "fresh entropy", "by worker", "flaky", "failing")
FLOATS = _plain("float64", "float32", "mixed floats", "wild floats")
ORDERS = {"GF(7)": 7, "GF(65537)": 65537, "GF(2^8)": 256, f"GF({2**61 - 1})": 2**61 - 1}
EXACT = {name: {"field": name.removeprefix("large ")} for name in ("int", "large int", *ORDERS)}
NAMED_SCHEMES = {name: {"scheme": name} for name in SCHEMES if name != "auto"}
SHUFFLES = {f"{name} shuffle": {"scheme": name} for name in ("coded", "uncoded")}
USERS = _plain("private users", "shared users", "private and shared users")
# Of chunks and pieces. They change at any time where senders are replaced by others.
SIZES = _plain(
    "sizes differ between nodes", "sizes change between rounds", "sizes change at any time"
)
# An option that is None here depends on the job's inputs, so `cases.py` gives its value.
PARAMS = {"params": {"params": None}, "per_file": {"params": None}}

AXES = {
    "kind": Axis(KINDS),
    "files": Axis(UPLOADS | DATASETS),
    "parts": Axis(PARTS),
    "subfolders": Axis(_plain("subfolders"), 0.3),
    "equal bytes": Axis(_plain("equal bytes"), 0.3),
    "count": Axis(_plain("dozens of files", "bundles"), 0.1),
    "temper": Axis(TEMPERS, 0.5),
    "no version": Axis(_plain("no version"), 0.15),
    "numbers": Axis(FLOATS | EXACT),
    "structured outputs": Axis(_plain("structured outputs"), 0.2),
    "params": Axis(PARAMS, 0.5),
    "cache": _option("cache", True, 0.2),
    "changed files": Axis(_plain("changed files"), 0.12),
    "tolerance": _option("tolerance", [1e-2, 1e-3, 1e-6], 0.3),
    "keep_going": _option("keep_going", True, 0.4),
    "plan": Axis({"saved plan": {"plan": None}}, 0.15),
    "long": Axis({"long table": {"long": ("user", "file", "weight")}}, 0.1),
    "capacity": _option("capacity", range(2, 6), 0.7),
    "fanout": _option("fanout", range(2, 5), 0.7),
    "servers": _option("servers", None, 0.15),
    "scheme": Axis(NAMED_SCHEMES | SHUFFLES, 0.55),
    "timeout": _option("timeout", 1000, 0.1),
    "users": Axis(USERS),
    "declining user": Axis(_plain("declining user"), 0.2),
    "label": _option("label", ["monday", "ü/../\n"], 0.3),
    "deadline": _option("deadline", 35, 0.9),
    "nodes": _option("nodes", range(1, 5), 0.8),
    "partitions": _option("partitions", range(1, 6), 0.8),
    "redundancy": _option("redundancy", range(1, 5), 0.8),
    "replicas": _option("replicas", range(1, 5), 0.7),
    "by_key": _option("by_key", True, 0.4),
    "links": Axis(_plain("narrow links"), 0.1),
    "sizes": Axis(SIZES, 0.5),
}
OF_THE_CLUSTER = "links", "sizes"
"""The axes that describe where a job runs, and so hold for all the jobs there."""

_OF_INVITED = [*USERS, "declining user", "label", "deadline"]
_OF_HOSTED = ["saved plan", "long table"]
_OF_MAPREDUCE = [*SHUFFLES, "nodes", "partitions", "redundancy", "replicas", "by_key"]
_OF_SUMS = [
    *(FLOATS | EXACT | NAMED_SCHEMES | PARAMS),
    *("bundles", "no function", "structured outputs", "cache", "tolerance", "keep_going"),
    *("capacity", "fanout", "servers", *_OF_INVITED, *_OF_HOSTED),
]

IMPOSSIBLE = {
    "MapReduce and sums have options of their own": (["mapreduce", *_OF_MAPREDUCE], _OF_SUMS),
    "only MapReduce has a shuffle": (["hosted", "invited"], _OF_MAPREDUCE),
    "a job is hosted or invited": (["hosted", *_OF_HOSTED], _OF_INVITED),
    "an invited job has no matrix": (["invited"], _OF_HOSTED),
    "only a dataset has parts": (UPLOADS, PARTS),
    "only files on a disk have folders": (["list", "mapping"], ["subfolders"]),
    "only uploads are bundled": (DATASETS | PARTS, ["bundles"]),
    "a file with its own params or output travels alone": (["per_file", "cache"], ["bundles"]),
    "these need a function": ([*DATASETS, *PARTS, *PARAMS, "no version"], ["no function"]),
    "only floats are rounded": (EXACT, ["tolerance"]),
    "a long table names its files": (["total of a dataset"], ["long table"]),
    "a folder's file is one array": (
        ["folder", "subfolders"],
        ["no function"],
        ["structured outputs"],
    ),
}
"""No job has a feature from every list of an entry. Nor has it two features of one axis."""

_AXIS_OF = {name: axis for axis, (features, _) in AXES.items() for name in features}
_BARRED_BY = defaultdict(list)
for _clash in (set(names) for lists in IMPOSSIBLE.values() for names in itertools.product(*lists)):
    for _name in _clash:
        _BARRED_BY[_name].append(_clash - {_name})


def _fits(name, chosen):
    return not any(others <= chosen for others in _BARRED_BY[name])


def pairs_in(features):
    return set(itertools.combinations(sorted(features), 2))


def possible_pairs(without=()):
    """`without` are axes to leave out."""
    names = [name for name, axis in _AXIS_OF.items() if axis not in without]
    return {
        (one, other)
        for one, other in pairs_in(names)
        if _AXIS_OF[one] != _AXIS_OF[other] and _fits(one, {other})
    }


def _fill(given, without, choose):
    chosen = set(given)
    settled = {*without, *(_AXIS_OF[name] for name in given)}
    for name, axis in AXES.items():
        fitting = [feature for feature in axis.features if _fits(feature, chosen)]
        if name not in settled and fitting and (feature := choose(axis, fitting, chosen)):
            chosen.add(feature)
    whole = chosen & KINDS.keys() and chosen & (UPLOADS | DATASETS).keys()
    assert whole, f"no job has all of {sorted(given)}, so list that in IMPOSSIBLE"
    return frozenset(chosen)


def _by_chance(rng, axis, fitting):
    return rng.choice(fitting) if rng.random() < axis.chance else None


def draw(rng, given=(), without=()):
    """A job's features, which include those that are `given`."""
    return _fill(given, without, lambda axis, fitting, _: _by_chance(rng, axis, fitting))


@functools.cache
def covering(without=()):
    """The features of a few jobs that have every possible pair between them.

    Chance alone would need thousands of jobs to bring the rarest pairs together.
    """
    rng, unseen, jobs = random.Random(0), possible_pairs(without), []

    def choose(axis, fitting, chosen):
        gains = {
            name: sum((min(name, other), max(name, other)) in unseen for other in chosen)
            for name in fitting
        }
        best = max(fitting, key=gains.get)
        return best if gains[best] else _by_chance(rng, axis, fitting)

    for pair in sorted(unseen):
        if pair in unseen:
            jobs.append(_fill(pair, without, choose))
            unseen -= pairs_in(jobs[-1])
    return jobs


def options_for(features, rng):
    options = {}
    for name in sorted(features):
        for option, value in AXES[_AXIS_OF[name]].features[name].items():
            options[option] = rng.choice(value) if isinstance(value, list | range) else value
    return options


def on_axes(features, *axes):
    return {name for name in features if _AXIS_OF[name] in axes}


def report_pairs(seen, *, expected, without=()):
    """Print what was seen. False if a pair is missing from a run in which all were `expected`."""
    possible = possible_pairs(without)
    unseen = sorted(possible - seen)
    print(f"{len(possible) - len(unseen):,} of {len(possible):,} pairs of features were seen")
    if unseen:
        print(f"among the others: {unseen[:10]}" if expected else "a longer run would see them all")
    return not (unseen and expected)
