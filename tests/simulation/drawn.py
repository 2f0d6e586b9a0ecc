"""One round of a drawn case, as the simulated cluster runs and checks it."""

import random
from collections import defaultdict

import numpy as np

from codedcast.api import requests
from codedcast.options import MapReduceOptions, OpenOptions, SubmitOptions, complete
from codedcast.wire import pb
from codedcast.wire.arrays import unpack_vector
from tests.simulation.jobs import STALE, Job, pack_demand
from tests.support import recipes
from tests.support.judging import Judge
from tests.support.recipes import VERSION, Circumstances, Recipe


class DrawnJob(Job):
    def __init__(self, case, number, rng):
        super().__init__(f"{case.name}r{number}")
        self.case, self._inputs, self._rng = case, case.rounds[number], rng
        self.users, self.declining = case.users, case.declining
        self.label, self.caches = case.options.get("label"), "cache" in case.features
        self.request, self.timeout = None, None
        self._version = "" if "no version" in case.features else VERSION
        self.judge = Judge(case, self._inputs, [VERSION] if self._version else [VERSION, STALE])
        self.excuses = self.judge.excuses()
        self.endangered = set()
        """The files that were at some time without a holder."""
        self._has_failed, self._seeds, self._attempts = False, {}, defaultdict(set)
        name = f"sim:{case.name}"
        self.functions = {name: self._evaluate}
        if "mapreduce" in case.features:
            self.functions = {name: self._map, f"{name}.join": _reduce}
        elif "no function" in case.features:
            self.functions = {}

    def prepare(self):
        """Put the round's files in place, and make its request."""
        features, has_function = self.case.features, bool(self.functions)
        demands, files, options = self.case.arguments(self._inputs)
        options |= {"timeout": self.timeout} if self.timeout else {}
        if "mapreduce" in features:
            request = requests.mapreduce_request(files, complete(MapReduceOptions, **options))
        elif "invited" in features:
            options = complete(OpenOptions, **options)
            request = requests.invited_request(self.users, files, has_function, options)
        else:
            options = complete(SubmitOptions, **options)
            request = requests.hosted_request(demands, files, has_function, options)
        assert bool(request.spec.linear.bundling.files) == ("bundles" in features)
        self.finish(request, self.functions, self._version)

    def _circumstances(self, worker, recipe):
        def has_failed():
            before, self._has_failed = self._has_failed, True
            return before

        # Some seeds come from the system. Numbering them keeps a replay alike.
        seed, stream = worker.stream
        seeded = random.Random(
            f"{self.id}/{self._seeds.setdefault(seed, len(self._seeds))}/{stream}"
        )
        variant = recipes.pick_variant(
            recipe, seeded=seeded, fresh=self._rng, worker=worker.number, has_failed=has_failed
        )
        return Circumstances(variant, worker.name, worker.version)

    def _evaluate(self, worker, file, params=None):
        recipe = Recipe.decode(file)
        return recipe.output(params, self._circumstances(worker, recipe))

    def _map(self, worker, file, partitions=None):
        recipe = Recipe.decode(file)
        return recipe.mapped(partitions, self._circumstances(worker, recipe))

    def demand_of(self, user, invitation):
        names = [] if "list" in self.case.features else self.case.names
        assert list(invitation.file_names) == names, "wrong result: the job has other files"
        if user in self.declining:
            return pb.Demand(declined=True)
        return pack_demand(np.array(self._inputs.weights[self.users.index(user)]))

    def may_fail(self, row):
        return self.judge.may_fail(row) or bool(self.judge.needs(row) & self.endangered)

    def check_row(self, row, result):
        attempts = self._attempts[row]
        # A user does not learn which attempt has served it, so that is known only if one has tried.
        group = min(attempts) if len(attempts) == 1 else object()
        self.judge.check_row(row, result, group if self.users else None)

    def note_verdict(self, verdict):
        for row in unpack_vector(verdict.users).tolist():
            self._attempts[row].add(verdict.attempt)

    def check(self, results):
        if "mapreduce" in self.case.features:
            self.judge.check_reduced(self.request.assemble(dict(results)))
        elif "hosted" in self.case.features:
            self._check_rows(results, lambda _: False)

    def check_failed(self, results, reason):
        keeps_going = {"hosted", "keep_going"} <= self.case.features
        if keeps_going and reason in ("failing function", "overflow"):
            self._check_rows(results, self.may_fail)

    def _check_rows(self, results, may_lack):
        for row in range(len(self._inputs.weights)):
            if row in results:
                self.check_row(row, results[row])
            else:
                assert may_lack(row), f"wrong result: row {row} of {self.id} is missing"


def _reduce(_worker, *arguments):
    return recipes.join(*arguments)
