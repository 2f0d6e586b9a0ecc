"""Random jobs, each of which knows its right answers and the errors that it may end in."""

import itertools

import numpy as np

from codedcast.api import requests
from codedcast.options import MapReduceOptions, OpenOptions, SubmitOptions, complete
from codedcast.wire import pb
from codedcast.wire.arrays import Rows, pack_matrix
from tests.simulation import oracles

DEADLINE = 35.0
STALE = "0"
"""The version of workers whose code is out of date."""

_VARIANTS = 3
_ORDERS = {"GF(7)": 7, "GF(65537)": 65537, "GF(2^8)": 256}
_FLOATS = ("float64", "float64", "float32", "mixed", "mixed", "wild", "wild")
_TEMPERS = ("steady",) * 7 + ("random", "random", "by worker", "flaky", "failing")


class Job:
    """`temper` says how the function behaves on the `odd` files."""

    users = ()

    def __init__(self, rng, name, files, temper):
        self.rng, self.id, self.temper = rng, name, temper or rng.choice(_TEMPERS)
        self.files = [np.full(rng.choice([1, 1, 30]), file) for file in range(files)]
        self.odd = rng.sample(range(files), min(files, rng.randint(1, 2)))
        self.excuses = {}
        """The patterns of the errors that the job may end in, and the reason for each."""
        self._tantrums = 2
        if self.temper == "failing":
            culprit = rf"sim:{name} failed on file ({'|'.join(map(str, self.odd))}) .*worker w\d"
            self.excuses[f"(?s){culprit}.*Traceback.*out of luck"] = "failing function"

    @property
    def may_be_stopped(self):
        return not {"cancel", "time-out", "long outage"}.isdisjoint(self.excuses.values())

    def finish(self, request, functions):
        self.request, self.functions = request, functions
        request.spec.job = self.id
        request.spec.functions.extend(pb.Function(name=it, version="1") for it in functions)

    def variant(self, worker, file):
        assert worker.version != STALE, "a worker ran code that is out of date"
        if file not in self.odd:
            return 0
        if self.temper == "failing" or (self.temper == "flaky" and self._tantrums):
            self._tantrums -= 1
            raise RuntimeError("out of luck")
        if self.temper == "random":
            return self.rng.randrange(_VARIANTS)
        return worker.number % _VARIANTS if self.temper == "by worker" else 0

    def evaluations(self):
        """Each way to pick one evaluation of every file."""
        varied = self.odd if self.temper in ("random", "by worker") else []
        for picked in itertools.product(range(_VARIANTS), repeat=len(varied)):
            yield dict.fromkeys(range(len(self.files)), 0) | dict(zip(varied, picked, strict=True))


class Linear(Job):
    def __init__(self, rng, name, users=(), temper=None, kind=None, size=None):
        """`size` is the count of files, the outputs' shape, and the density of the weights."""
        files, self.shape, density = size or (
            rng.randint(1, 9),
            rng.choice([(), (0,), (2,), (2,), (5,), (9,), (2, 3), (17,)]),
            rng.choice([0.4, 0.8, 1, 1]),
        )
        super().__init__(rng, name, files, temper)
        self.kind = kind or rng.choice([*_FLOATS, "int", "large int", "large int", *_ORDERS])
        self.field = "real" if self.kind in _FLOATS else self.kind.removeprefix("large ")
        self.users = list(users)
        self.outputs = [[self._output() for _ in range(_VARIANTS)] for _ in self.files]
        rows = len(users) or rng.randint(1, 5)
        empty = 0 if size else 0.08
        self.weights = [self._row(density * (rng.random() > empty)) for _ in range(rows)]
        if self.temper in ("random", "by worker"):
            self.excuses[f"sim:{name} gives a different output"] = "random function"
        if any(map(self.may_overflow, range(rows))):
            self.excuses["does not fit int64"] = "overflow"
        self.finish(self._request(), {f"sim:{name}": self._evaluate})

    def _options(self):
        rng = self.rng
        limits = {"capacity": rng.randint(2, 5), "fanout": rng.randint(2, 4)}
        return (limits if rng.random() < 0.75 else {}) | {
            "scheme": rng.choice(["auto"] * 3 + ["nullspace"] * 2 + ["tessellated", "broadcast"]),
            "field": self.field,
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
        return [self._weight() * (self.rng.random() < density) for _ in self.files]

    def _weight(self):
        if self.field == "real":
            return self.rng.uniform(-3, 3)
        if self.field == "int":
            return self.rng.choice([-3, -2, -1, 1, 1, 2])
        return self.rng.randrange(1, _ORDERS[self.field])

    def _output(self):
        rng, size = self.rng, int(np.prod(self.shape))
        if self.field == "real":
            dtype = self.kind if self.kind.startswith("float") else "float64"
            if self.kind == "mixed":
                dtype = rng.choice(["float32", "float32", "float64", "complex64"])
            drawn = np.array([rng.gauss(0, 1) for _ in range(size)], dtype)
            if dtype == "complex64":
                drawn += 1j * drawn[::-1]
            if self.kind == "wild" and size and rng.random() < 0.3:
                drawn[rng.randrange(size)] *= rng.choice([1e15, 1e300, np.inf, np.nan])
        else:
            large = self.kind == "large int" and rng.random() < 0.4
            top = rng.choice([2**58, 2**60, 2**62, 2**63]) if large else 1000
            low, high = (-top, top) if self.field == "int" else (0, _ORDERS[self.field])
            picks = (rng.choice([high - 1, rng.randrange(low, high)]) for _ in range(size))
            drawn = np.array(list(picks), np.int64)
        return drawn.reshape(self.shape)

    def _evaluate(self, worker, file, *_params):
        return self.outputs[file[0]][self.variant(worker, file[0])]

    def _terms(self, row):
        wanted = [(file, weight) for file, weight in enumerate(self.weights[row]) if weight]
        for picked in self.evaluations():
            yield [(weight, self.outputs[file][picked[file]]) for file, weight in wanted]

    def needs_failing_file(self, row):
        """A user with no weights needs the first file, for the shape of its zeros."""
        wanted = np.flatnonzero(self.weights[row]).tolist() or [0]
        return self.temper == "failing" and any(file in wanted for file in self.odd)

    def may_overflow(self, row):
        size = int(np.prod(self.shape))
        sums = (oracles.exact_sum("int", terms, size) for terms in self._terms(row))
        return self.field == "int" and not all(map(oracles.fits_int64, sums))

    def demand_of(self, user):
        row = np.array(self.weights[self.users.index(user)])
        files = np.flatnonzero(row)
        weights = Rows(row[files], files, np.array([0, len(files)]), (1, len(row)))
        return pb.Demand(weights=pack_matrix(weights))

    def check_row(self, row, result):
        right = result.shape == self.shape and any(
            oracles.is_sum(self.field, terms, result) for terms in self._terms(row)
        )
        assert right, f"wrong result for row {row} of {self.id} ({self.kind}, {self.temper})"

    def check(self, results):
        for row in range(0 if self.users else len(self.weights)):
            assert row in results, f"wrong result: row {row} of {self.id} is missing"
            self.check_row(row, results[row])


class Uncoded(Linear):
    """It has enough files to be worth balancing, and no scheme that would forbid it."""

    def __init__(self, rng, name, users=(), temper=None, kind=None, size=None, **limits):
        size = size or (rng.randint(8, 24), rng.choice([(), (2,), (9,)]), rng.choice([0.3, 1, 1]))
        self._limits = limits
        super().__init__(rng, name, users, temper, kind, size)

    def _options(self):
        return self._limits | {"field": self.field}


class MapReduce(Job):
    kind = "mapreduce"

    def __init__(self, rng, name, temper=None):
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
        if self.temper in ("random", "by worker"):
            self.excuses[f"the mapper sim:{name} gave different values"] = "random mapper"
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
