"""Plain jobs for directed tests, which may change their outputs. Each knows its right answers."""

import itertools

import numpy as np

from codedcast.api import requests
from codedcast.options import MapReduceOptions, OpenOptions, SubmitOptions, complete
from codedcast.wire import pb
from codedcast.wire.arrays import Rows, pack_matrix
from tests.support import oracles

DEADLINE = 35.0
STALE = "0"
"""The version of workers whose code is out of date."""

_VARIANTS = 3


class Job:
    """What a cluster needs of a job. A subclass adds `check_row` and `check`."""

    users = declining = ()
    label, caches = None, False

    def __init__(self, name):
        self.id = name
        self.excuses = {}
        """The patterns of the errors that the job may end in, and the reason for each."""

    @property
    def may_be_stopped(self):
        return not {"cancel", "time-out", "long outage"}.isdisjoint(self.excuses.values())

    def finish(self, request, functions, version="1"):
        self.request, self.functions = request, functions
        request.spec.job = self.id
        request.spec.functions.extend(pb.Function(name=name, version=version) for name in functions)

    def may_fail(self, row):
        return False

    def check_failed(self, results, reason):
        """Judge the results that came with an error."""


def pack_demand(row):
    files = np.flatnonzero(row)
    weights = Rows(row[files], files, np.array([0, len(files)]), (1, len(row)))
    return pb.Demand(weights=pack_matrix(weights))


class Tempered(Job):
    """`temper` says how the function behaves on the `odd` files."""

    def __init__(self, rng, name, files, temper):
        super().__init__(name)
        self.rng, self.temper = rng, temper
        self.files = [np.full(rng.choice([1, 1, 30]), file) for file in range(files)]
        self.odd = rng.sample(range(files), min(files, rng.randint(1, 2)))

    def variant(self, worker, file):
        assert worker.version != STALE, "a worker ran code that is out of date"
        if file not in self.odd:
            return 0
        if self.temper == "failing":
            raise RuntimeError("out of luck")
        if self.temper == "random":
            return self.rng.randrange(_VARIANTS)
        return worker.number % _VARIANTS if self.temper == "by worker" else 0

    def evaluations(self):
        """Each way to pick one evaluation of every file."""
        varied = self.odd if self.temper in ("random", "by worker") else []
        for picked in itertools.product(range(_VARIANTS), repeat=len(varied)):
            yield dict.fromkeys(range(len(self.files)), 0) | dict(zip(varied, picked, strict=True))


class Linear(Tempered):
    def __init__(self, rng, name, users, temper, size):
        """`size` is the count of files, the outputs' shape, and the density of the weights."""
        files, self.shape, density = size
        super().__init__(rng, name, files, temper)
        self.users = list(users)
        self.outputs = [[self._output() for _ in range(_VARIANTS)] for _ in self.files]
        rows = len(users) or rng.randint(1, 5)
        self.weights = [self._row(density) for _ in range(rows)]
        self.finish(self._request(), {f"sim:{name}": self._evaluate})

    def _options(self):
        rng = self.rng
        limits = {"capacity": rng.randint(2, 5), "fanout": rng.randint(2, 4)}
        return (limits if rng.random() < 0.75 else {}) | {
            "scheme": rng.choice(["auto"] * 3 + ["nullspace"] * 2 + ["tessellated", "broadcast"]),
            "params": rng.choice([None, "p"]),
        }

    def _request(self):
        given = self._options()
        if self.users:
            options = complete(OpenOptions, deadline=DEADLINE, **given)
            return requests.invited_request(self.users, self.files, True, options)
        options = complete(SubmitOptions, **given)
        return requests.hosted_request(np.array(self.weights), self.files, True, options)

    def _row(self, density):
        return [self.rng.uniform(-3, 3) * (self.rng.random() < density) for _ in self.files]

    def _output(self):
        drawn = [self.rng.gauss(0, 1) for _ in range(int(np.prod(self.shape)))]
        return np.reshape(drawn, self.shape)

    def _evaluate(self, worker, file, *_params):
        return self.outputs[file[0]][self.variant(worker, file[0])]

    def _terms(self, row):
        wanted = [(file, weight) for file, weight in enumerate(self.weights[row]) if weight]
        for picked in self.evaluations():
            yield [(weight, self.outputs[file][picked[file]]) for file, weight in wanted]

    def demand_of(self, user, _invitation):
        return pack_demand(np.array(self.weights[self.users.index(user)]))

    def check_row(self, row, result):
        right = result.shape == self.shape and any(
            oracles.is_sum("real", terms, result) for terms in self._terms(row)
        )
        assert right, f"wrong result for row {row} of {self.id} ({self.temper})"

    def check(self, results):
        for row in range(0 if self.users else len(self.weights)):
            assert row in results, f"wrong result: row {row} of {self.id} is missing"
            self.check_row(row, results[row])


class Uncoded(Linear):
    """It has enough files to be worth balancing, and no scheme that would forbid it."""

    def __init__(self, rng, name, size, **limits):
        self._limits = limits
        super().__init__(rng, name, (), "steady", size)

    def _options(self):
        return self._limits


class MapReduce(Tempered):
    def __init__(self, rng, name, temper):
        super().__init__(rng, name, rng.randint(1, 8), temper)
        nodes = rng.randint(1, 4)
        options = complete(
            MapReduceOptions,
            nodes=nodes,
            partitions=rng.randint(1, 5),
            redundancy=rng.randint(1, nodes),
            replicas=rng.randint(1, nodes),
            scheme=rng.choice(["auto", "coded", "coded", "uncoded"]),
        )
        self._partitions = range(options["partitions"])
        self._values = [
            [[self._value() for _ in self._partitions] for _ in range(_VARIANTS)]
            for _ in self.files
        ]
        self.finish(
            requests.mapreduce_request(self.files, options),
            {f"sim:{name}": self._map, f"sim:{name}.join": lambda _, *given: self._reduce(*given)},
        )

    def _value(self):
        return self.rng.randbytes(self.rng.choice([0, 0, 1, 7, 8, 30, 90]))

    def _map(self, worker, file, _partitions):
        return self._values[file[0]][self.variant(worker, file[0])]

    @staticmethod
    def _reduce(values):
        return b"|".join(map(bytes, values))

    def check(self, results):
        plain = (
            {
                partition: self._reduce(self._values[it][picked[it]][partition] for it in picked)
                for partition in self._partitions
            }
            for picked in self.evaluations()
        )
        assert self.request.assemble(dict(results)) in plain, f"wrong result of {self.id}"
