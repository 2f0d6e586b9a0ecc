"""Judge the results of one round of a case against the plain loop."""

import functools
import itertools
import re
from collections import defaultdict

import numpy as np

from tests.support import oracles, recipes
from tests.support.recipes import VARIANTS, VERSION, Circumstances

SERVED_APART = "gave a file two values, for users who were served apart"
_RANDOM = "seeded draws", "fresh entropy", "by worker"


class Judge:
    """An explanation is a version of the function, and one variant of each random file's output.

    Some one explanation must account for all of a job's results. The exception is that the users
    of an invited job who are served apart get new evaluations, though of the same version.
    """

    def __init__(self, case, inputs, versions=(VERSION,)):
        self._case, self._inputs = case, inputs
        tempers = [recipe.temper for recipe in inputs.recipes]
        self._random = [at for at, temper in enumerate(tempers) if temper in _RANDOM]
        self._failing = {at for at, temper in enumerate(tempers) if temper == "failing"}
        self._all = list(itertools.product(versions, *[range(VARIANTS)] * len(self._random)))
        self._versions, self._remaining = set(versions), defaultdict(lambda: set(self._all))
        self._patterns = functools.cache(self._patterns_of)

    def excuses(self):
        """The patterns of the errors that these inputs may cause, and the reason for each."""
        case, excuses = self._case, {}
        if self._failing:
            culprit = f"failed on {self.naming(self._failing)} .*worker"
            excuses[f"(?s){culprit}.*Traceback.*out of luck"] = "failing function"
        # Seeded draws are the same everywhere, unless a site or an earlier job made them.
        repeatable = case.temper == "seeded draws" and not case.is_on_dataset
        if self._random and (not repeatable or "cache" in case.features):
            excuses["gives a different output|gave different values"] = "random function"
        if any(map(self._may_overflow, range(len(self._inputs.weights)))):
            excuses["does not fit int64"] = "overflow"
        return excuses

    def naming(self, files):
        """The pattern of an error's words for any one of these files."""
        names = files if "list" in self._case.features else [self._case.names[at] for at in files]
        return rf"file '?({'|'.join(re.escape(str(name)) for name in names)})\b'?"

    def needs(self, row):
        """A user with no weights needs the first file, for the shape of its zeros."""
        return set(np.flatnonzero(self._inputs.weights[row]).tolist() or [0])

    def may_fail(self, row):
        return bool(self.needs(row) & self._failing) or self._may_overflow(row)

    def _may_overflow(self, row):
        return "large int" in self._case.features and not all(
            oracles.fits_int64(oracles.exact_sum("int", terms, terms[0][1].size))
            for explanation in self._all
            for terms in self._terms(row, explanation)
            if terms
        )

    def _circumstances(self, file, explanation):
        version, *variants = explanation
        variant = variants[self._random.index(file)] if file in self._random else 0
        return Circumstances(variant, min(self._case.holders[file], default=""), version)

    def _patterns_of(self, file, circumstances):
        return self._inputs.recipes[file].patterns(self._inputs.params[file], circumstances)

    def _terms(self, row, explanation):
        """For each leaf, the pairs of a weight and a pattern."""
        outputs = [
            (weight, self._patterns(file, self._circumstances(file, explanation)))
            for file, weight in enumerate(self._inputs.weights[row])
            if weight
        ]
        leaves = range(len(self._inputs.recipes[0].shapes))
        return [[(weight, patterns[leaf]) for weight, patterns in outputs] for leaf in leaves]

    @property
    def saw_two_values(self):
        """Whether users who were served apart got different outputs for one file."""
        return not set(self._all).intersection(*self._remaining.values())

    def check_row(self, row, result, group=None):
        """The results of one `group` were served together."""
        case, recipe = self._case, self._inputs.recipes[0]
        whose = f"row {row} of {case.name}, which has {sorted(case.features)}"
        leaves = list(map(np.asarray, recipes.leaves_of(result)))
        repeated = (recipe.repeats,) * (recipe.repeats > 1)
        shapes = [repeated + shape for shape in recipe.shapes]
        assert [leaf.shape for leaf in leaves] == shapes, f"wrong result, in shape, for {whose}"
        failing = any(self._inputs.weights[row][file] for file in self._failing)
        assert not failing, f"wrong result, since a file has none, for {whose}"
        extremes = [_extremes(leaf) if repeated else [leaf] for leaf in leaves]
        tolerance = case.options.get("tolerance", 0)
        fitting = {
            explanation
            for explanation in self._all
            if all(
                oracles.is_sum(case.field, terms, found, tolerance)
                for terms, ends in zip(self._terms(row, explanation), extremes, strict=True)
                for found in ends
            )
        }
        assert fitting, f"wrong result for {whose}"
        self._versions &= {version for version, *_ in fitting}
        assert self._versions, f"two versions of the function, at {whose}"
        self._remaining[group] &= fitting
        assert self._remaining[group], f"two values of one file, at {whose}"

    def check_reduced(self, result):
        case = self._case
        assert not self._failing, f"wrong result of {case.name}, since a file has none"
        right = dict(result) in map(self._reduced, self._all)
        assert right, f"wrong result of {case.name}, which has {sorted(case.features)}"

    def _reduced(self, explanation):
        options, groups = self._case.options, defaultdict(list)
        nodes = options.get("nodes", 4)
        partitions = None if "by_key" in options else options.get("partitions", nodes)
        for file, recipe in enumerate(self._inputs.recipes):
            mapped = recipe.mapped(partitions, self._circumstances(file, explanation))
            for key, value in enumerate(mapped) if partitions else mapped:
                groups[key].append(value)
        return {key: b"|".join(values) for key, values in groups.items()}


def _extremes(leaf):
    """The least and the greatest of a pattern's repeats. If both are right, all of them are."""
    if leaf.dtype.kind != "c":
        return list(np.sort(leaf, axis=0)[[0, -1]])
    ends = np.empty_like(leaf[:2])
    ends.real, ends.imag = _extremes(leaf.real), _extremes(leaf.imag)
    return list(ends)
