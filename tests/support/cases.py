"""Turn a set of features into a caller's arguments, for each of a job's rounds."""

import math
import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

import codedcast
from tests.support.features import DATASETS, ORDERS, on_axes, options_for
from tests.support.recipes import Circumstances, Recipe

PRIVATE = "ann", "bob", "cy.d", "dee", "eve"
SHARED = "fay", "gus", "hal.i", "ivy", "jon"
_ENOUGH_TO_BUNDLE = 260
_SHAPES = (), (0,), (2,), (2,), (5,), (9,), (2, 3), (17,)
# A stretch that lands in the wrong place must not match the pattern there.
_ODD_SHAPES = (5,), (9,), (3, 3), (17,)


class Setting(NamedTuple):
    """Where a case runs."""

    folder: Path
    """For the files of a client's folder."""
    dataset: str
    sites: dict[str, Path]
    """The folder that each member offers as that dataset."""
    repeats: tuple[int, ...] = (1,)
    users: int = len(PRIVATE)
    """How many there are of each kind."""


class Round(NamedTuple):
    """The inputs of one job. Each list but `weights` has an entry for each file."""

    recipes: list[Recipe]
    params: list
    weights: list[list]


class Case:
    """Jobs with the same features, each of which runs when the one before it has ended."""

    def __init__(self, features, rng, name, setting):
        self.features, self.name, self.setting, self._rng = features, name, setting, rng
        self.options = options_for(features, rng)
        self.field = self.options.get("field", "real")
        self.is_on_dataset = not features.isdisjoint(DATASETS)
        self.temper = min(on_axes(features, "temper"), default="steady")
        self.users = self._draw_users() if "invited" in features else []
        self.declining = rng.sample(self.users, "declining user" in features)
        self._rows = len(self.users) or rng.randint(1, 5)
        self._draw_files()
        self._fit_options()
        self._density = rng.choice([0.4, 0.8, 1, 1])
        self.rounds = [Round(self._draw_recipes(), self._draw_params(), self._draw_weights())]
        changing = not features.isdisjoint({"changed files", "sizes change between rounds"})
        for _ in range(2 if "cache" in features else changing):
            self.rounds.append(self._round_after(self.rounds[-1]))

    def _draw_users(self):
        rng, count = self._rng, self.setting.users
        if "private and shared users" in self.features:
            users = [*PRIVATE[: rng.randint(1, min(3, count))], *SHARED[: rng.randint(1, 2)]]
            return rng.sample(users, len(users))
        names = SHARED if "shared users" in self.features else PRIVATE
        return rng.sample(names[:count], rng.randint(1, count))

    def _draw_files(self):
        rng, features, sites = self._rng, self.features, list(self.setting.sites)
        wanted = rng.randint(8, 24) if "dozens of files" in features else rng.randint(1, 9)
        # Each site always has one file of the same name, or it would seem to have another folder.
        at_top = len(sites) * self.is_on_dataset
        wanted = max(wanted, at_top + ("subfolders" in features), 2 * ("equal bytes" in features))
        count = _ENOUGH_TO_BUNDLE if "bundles" in features else wanted
        self._weighted = [0, *sorted(rng.sample(range(1, count), wanted - 1))]
        """Few files of a bundled job have weights, which keeps its plan small."""
        folders = ["g/", "g/h/"] if "subfolders" in features else ["", ""]
        numbers = list(range(count))
        if "named files of a dataset" in features:
            rng.shuffle(numbers)
        self.names = [f"{folders[at > at_top] * (at >= at_top)}f{at}" for at in numbers]
        copies = rng.randint(2, len(sites)) if "overlapping parts" in features else 1
        self.holders = [
            [sites[(at + copy) % len(sites)] for copy in range(copies * self.is_on_dataset)]
            for at in numbers
        ]

    def _fit_options(self):
        options, files = self.options, len(self._weighted)
        for name in options.keys() & {"redundancy", "replicas"}:
            options[name] = min(options[name], options.get("nodes", 4))
        if "plan" in options and self.is_on_dataset:
            options["capacity"] = 1  # Each server's files are then together at some site.
        if "servers" in options:
            options["servers"] = self._rows * files
            if "scheme" not in options and not self.is_on_dataset:
                across = math.ceil(files / options.get("capacity", files))
                down = math.ceil(self._rows / options.get("fanout", self._rows))
                options["servers"] = across * down + self._rng.randint(0, 2)

    def _draw_recipes(self):
        rng, features = self._rng, self.features
        repeats = rng.choice(self.setting.repeats)
        if "tolerance" in features:
            repeats = max(repeats, 8)  # Short leaves are not rounded.
        shapes = _ODD_SHAPES if repeats > 1 else _SHAPES
        if {"bundles", "no function"} <= features:
            repeats, shapes = 1, [(), (2,)]
        shapes = [rng.choice(shapes) for _ in range(1 + ("structured outputs" in features))]
        numbers = min(on_axes(features, "numbers"), default="")
        odd = rng.sample(self._weighted, min(len(self._weighted), rng.randint(1, 2)))
        is_local = "disjoint parts" in features
        recipes = [
            Recipe(self.name, at, self.temper * (at in odd), is_local, numbers, shapes, repeats)
            for at in range(len(self.names))
        ]
        if "equal bytes" in features:
            first, second = self._weighted[:2]
            recipes[first] = recipes[second] = recipes[second if second in odd else first]
        return recipes

    def _draw_params(self):
        if "per_file" in self.features:
            return [self._rng.randrange(4) for _ in self.names]
        return [f"p{self._rng.random()}" if "params" in self.features else None] * len(self.names)

    def _draw_weights(self):
        rng, weights = self._rng, [[0] * len(self.names) for _ in range(self._rows)]
        for row in weights:
            for at in self._weighted if rng.random() > 0.08 else ():
                row[at] = self._draw_weight() * (rng.random() < self._density)
        return weights

    def _draw_weight(self):
        if self.field == "real":
            return self._rng.uniform(-3, 3)
        if self.field == "int":
            return self._rng.choice([-3, -2, -1, 1, 1, 2])
        return self._rng.randrange(1, ORDERS[self.field])

    def _round_after(self, last):
        rng, recipes, params = self._rng, list(last.recipes), last.params
        if "changed files" in self.features:
            at = rng.choice(self._weighted)
            recipes[at] = recipes[at]._replace(content=recipes[at].content + len(recipes))
        if rng.random() < 0.3:
            params = self._draw_params()
        return Round(recipes, params, self._draw_weights())

    def arguments(self, inputs):
        """Write a round's files where they belong, and give its demands, files and options."""
        options, features = dict(self.options), self.features
        if "per_file" in features:
            by_name = features.isdisjoint({"list", "total of a dataset"})
            entries = self._by_name(inputs.params) if by_name else inputs.params
            options["params"] = codedcast.per_file(entries)
        elif "params" in features:
            options["params"] = inputs.params[0]
        demands = self._long_table(inputs) if "long" in options else np.array(inputs.weights)
        if "plan" in options:
            limits = options.keys() & {"capacity", "fanout", "servers", "scheme"}
            shaping = {name: options.pop(name) for name in limits}
            plan = codedcast.plan(demands, field=self.field, long=options.get("long"), **shaping)
            options["plan"] = self.setting.folder.with_suffix(".npz")
            plan.save(options["plan"])
        return demands, self._files(inputs), options

    def _by_name(self, values):
        return dict(zip(self.names, values, strict=True))

    def _long_table(self, inputs):
        import pandas as pd

        labels = range(len(self.names)) if "list" in self.features else self.names
        rows = [
            (user, *entry)
            for user, row in enumerate(inputs.weights)
            for entry in zip(labels, row, strict=True)
        ]
        return pd.DataFrame(rows, columns=self.options["long"])

    def _files(self, inputs):
        features, setting = self.features, self.setting
        if "no function" in features:
            files = [recipe.output(None, Circumstances()) for recipe in inputs.recipes]
        else:
            files = [recipe.encode() for recipe in inputs.recipes]
        if "list" in features:
            return files
        if "mapping" in features:
            return self._by_name(files)
        markers = {"_SUCCESS": b"", "g/_SUCCESS": b""} if "subfolders" in features else {}
        paths = [name + (".npy" if "no function" in features else ".bin") for name in self.names]
        if "folder" in features:
            write_folder(setting.folder, dict(zip(paths, files, strict=True)) | markers)
            return setting.folder
        is_total = "total of a dataset" in features
        for site, folder in setting.sites.items():
            held = zip(paths, files, self.holders, strict=True)
            part = {path: file for path, file, holders in held if site in holders}
            write_folder(folder, part | markers | ({} if is_total else {"spare.bin": b"?"}))
        names = None if is_total or "long table" in features else self.names
        return codedcast.dataset(setting.dataset, names)


def write_folder(folder, files):
    """The old files go last, since a worker that found none would suspect its mount."""
    old = {path for path in folder.rglob("*") if path.is_file()}
    for name, contents in files.items():
        old.discard(path := folder / name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(contents, bytes):
            path.write_bytes(contents)
        else:
            np.save(path, contents)
    for path in old:
        path.unlink()
    for inner, _, _ in os.walk(folder, topdown=False):  # An empty one looks like a mount point.
        if inner != str(folder) and not os.listdir(inner):  # noqa: PTH208
            Path(inner).rmdir()
