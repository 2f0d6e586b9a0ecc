"""Draw each of the soak's jobs, run its rounds through the public API, and judge them."""

import collections
import json
import pickle
import queue
import random
import re
import time

import click
import numpy as np

import codedcast
from tests.soak import user
from tests.soak.services import DATASETS, SERVICE_USERS, USERS_OF_A_KIND
from tests.support import features, recipes
from tests.support.cases import PRIVATE, Case, Setting
from tests.support.functions import noise
from tests.support.judging import SERVED_APART, Judge

_LONGEST_WAIT = 300
_REPEATS = 1, 1, 1, 300, 300, 10_000
# `codedcast user` has one row of weights for all jobs, so one job in this many is made for it.
_SERVICES_TURN = 10


class Jobs:
    """Several threads call `run` at once."""

    def __init__(self, cluster, services, seed):
        self._cluster, self._services, self._seed = cluster, services, seed
        self._covering = features.covering(features.OF_THE_CLUSTER)
        self.fewest_to_cover = len(self._covering) * _SERVICES_TURN / (_SERVICES_TURN - 1) + 1
        self.pairs, self.endings = set(), collections.Counter()
        self._free_datasets = queue.SimpleQueue()
        for dataset in DATASETS:
            self._free_datasets.put(dataset)

    def run(self, number):
        rng, kind = random.Random(f"{self._seed}/{number}"), "for user services"
        turns, place = divmod(number, _SERVICES_TURN)
        try:
            if place:
                chosen = self._features(number - turns - 1, rng)
                (kind,) = features.on_axes(chosen, "kind")
                self._run_case(chosen, rng, f"n{number}")
            else:
                self._serve_services(rng)
            outcome = "right"
        except AssertionError as error:
            outcome = f"WRONG: {error}"
        except codedcast.Error as error:
            outcome = f"FAILED: {error}"
        if outcome != "right":
            click.echo(f"job {number}, {kind}: {outcome}", err=True)
        return kind, outcome

    def _features(self, count, rng):
        if count < len(self._covering):
            return self._covering[count]
        return features.draw(rng, without=features.OF_THE_CLUSTER)

    def _serve_services(self, rng):
        demands, length = np.array(list(SERVICE_USERS.values())), rng.randrange(1, 200_000)
        seeds = [rng.getrandbits(32) for _ in demands.T]
        job = self._cluster.open(SERVICE_USERS, seeds, noise, params=length)
        job.result(_LONGEST_WAIT)
        outputs = np.array([noise(seed, length) for seed in seeds])
        results = np.array([self._services.result(name, job.id) for name in SERVICE_USERS])
        errors = abs(results - demands @ outputs).max(axis=1)
        assert (errors <= 1e-12 * (demands @ abs(outputs).max(axis=1))).all(), "wrong result"

    def _run_case(self, chosen, rng, name):
        dataset, services = self._free_datasets.get(), self._services
        sites = services.sites(dataset)
        setting = Setting(services.folder / dataset, dataset, sites, _REPEATS, USERS_OF_A_KIND)
        try:
            case = Case(chosen, rng, name, setting)
            for inputs in case.rounds:
                self._run_round(case, inputs)
        finally:
            self._free_datasets.put(dataset)
        self.pairs |= features.pairs_in(chosen)

    def _run_round(self, case, inputs):
        """Every holder comes back, so a job that has missed one is tried until it has."""
        arguments, until = case.arguments(inputs), time.monotonic() + _LONGEST_WAIT
        while True:
            judge = Judge(case, inputs)
            results, error = self._attempt(case, inputs, arguments)
            reason = error and _reason_for(error, case, judge, may_miss=time.monotonic() < until)
            self.endings[reason or "no error"] += 1
            _check(case, inputs, judge, results, reason)
            self.endings[SERVED_APART] += judge.saw_two_values
            if reason != "lost holder":
                return
            time.sleep(1)

    def _attempt(self, case, inputs, arguments):
        """The results that came, by row, partition or key, and the error if there was one."""
        job, results, error = None, {}, None
        try:
            job = self._start(case, inputs, *arguments)
            results = job.result(_LONGEST_WAIT)
        except codedcast.Error as failure:
            results, error = failure.results, failure
        if job and case.users:
            if not error:
                assert list(results.report.declined) == case.declining, "wrong list of who declined"
            results = dict(self._delivered(case, job.id))
        return results, error

    def _start(self, case, inputs, demands, files, options):
        def named(function):
            # The client can't find this module, so it has no version to ask for.
            absent = f"elsewhere/{recipes.__name__}.py:{function.__name__}"
            return absent if "no version" in case.features else function

        cluster = self._cluster
        if "mapreduce" in case.features:
            return cluster.mapreduce(files, named(recipes.split), named(recipes.join), **options)
        function = None if "no function" in case.features else named(recipes.evaluate)
        if "hosted" in case.features:
            return cluster.submit(demands, files, function, **options)
        job = cluster.open(case.users, files, function, **options)
        rows = dict(zip(case.users, inputs.weights, strict=True)) | dict.fromkeys(case.declining)
        path = user.demands_path(self._services.mailbox, job.id)
        user.write_whole(path, json.dumps(rows).encode())
        return job

    def _delivered(self, case, job):
        for row, name in enumerate(case.users):
            if (path := user.result_path(self._services.mailbox, job, name)).exists():
                received = pickle.loads(path.read_bytes())
                path.unlink()
                assert received.label == case.options.get("label"), "wrong label"
                assert name not in case.declining, "a result for a user who has declined"
                yield row, received.value


def _reason_for(error, case, judge, *, may_miss):
    """Raises the error again unless something excuses it."""
    excuses = judge.excuses()
    if case.is_on_dataset and may_miss:
        excuses = {"no running worker": "lost holder"} | excuses
    for pattern, reason in excuses.items():
        if re.search(pattern, str(error)):
            return reason
    raise error


def _check(case, inputs, judge, results, reason):
    if "mapreduce" in case.features:
        if not reason:
            judge.check_reduced(results)
        return
    goes_on = bool(case.users) or "keep_going" in case.features
    strict = goes_on and reason in ("failing function", "overflow")
    for row in range(len(inputs.weights)):
        if row in results:
            # A client can't see which of its invited users were served together.
            judge.check_row(row, results[row], row if case.users else None)
        elif not (case.users and case.users[row] in case.declining):
            # The client is not told of a failure that depends on a private user's weights.
            is_secret = case.users and case.users[row] in PRIVATE and judge.may_fail(row)
            assert reason or is_secret, f"row {row} of {case.name} is missing"
            assert judge.may_fail(row) or not strict, f"row {row} of {case.name} was given up"
