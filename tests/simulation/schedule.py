"""One seeded schedule: a few jobs, a storm of faults, then calm in which all must end well."""

import dataclasses
import functools
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from codedcast.client.machine import Ask
from codedcast.runtime.settings import Settings
from codedcast.wire import pb
from tests.simulation.cluster import Cluster
from tests.simulation.drawn import DrawnJob
from tests.simulation.fleet import Fleet
from tests.simulation.jobs import STALE
from tests.simulation.storm import FAULTS, HOLDER_FAULTS, Storm
from tests.simulation.world import LONGEST_DELAY, Weather, World
from tests.support import features
from tests.support.cases import PRIVATE, SHARED, Case, Setting
from tests.support.judging import SERVED_APART

# Every fault but a long outage is over before any time-out, so it excuses no failure.
SETTINGS = Settings(
    tick=0.5, lease=5, first_worker=35, first_answer=35, outage=45, chunk_bytes=48, piece_bytes=96
)
_LONGEST_FAULT = 8.0
_SHOWN = ("repairs", "trims")
_SECONDS_A_ROUND = 2


class Theme(NamedTuple):
    """The features that all of a schedule's jobs have, and the axes that they leave out."""

    given: tuple[str, ...] = ()
    without: tuple[str, ...] = ()


# Striping and balancing each need several features at once, which chance would seldom bring.
STRIPED = Theme(("list", "narrow links", "capacity", "fanout"), ("scheme", "plan", "count"))
BALANCED = Theme(("dozens of files",), ("capacity", "fanout", "servers", "scheme", "plan", "links"))
_THEMES = Theme(), Theme(), Theme(), STRIPED, BALANCED


class Seen(NamedTuple):
    counts: Counter
    """Of faults, repairs and endings."""
    pairs: set
    """Of the features that met in a job which nothing stopped early."""


class Schedule:
    """The first seeds take their first job from `features.covering`, and never stop it early."""

    def __init__(self, seed, folder, theme):
        world = self.world = World(seed, SETTINGS)
        rng = self._rng = world.random
        self._folder, self._sites = folder, ["north", "south", "east", "west"][: rng.randint(2, 4)]
        self._is_covering = not theme and seed < len(features.covering())
        theme = theme or (Theme() if self._is_covering else _THEMES[seed % len(_THEMES)])
        first = features.covering()[seed] if self._is_covering else features.draw(rng, *theme)
        common = features.on_axes(first, *features.OF_THE_CLUSTER)
        others = (*theme.given, *common), (*theme.without, *features.OF_THE_CLUSTER)
        drawn = [
            first,
            *(features.draw(rng, *others) for _ in range(rng.choice([0, 0, 0, 1, 1, 2]))),
        ]
        self._rounds = [self._jobs_of(chosen, f"j{at}") for at, chosen in enumerate(drawn)]
        self._jobs = [job for rounds in self._rounds for job in rounds]
        world.narrow = "narrow links" in common
        if "sizes differ between nodes" in common:
            world.settings_for_node = self._draw_sizes
        self._absent, self._unsubmitted, self._stripes = [], set(self._jobs), 0
        world.watchers.append(self._watch)

    def _watch(self, _sender, _to, packet):
        self._stripes += isinstance(packet.header, pb.Grant)
        if isinstance(packet.header, pb.Verdict):
            self._cluster.jobs[packet.header.job].note_verdict(packet.header)

    def _jobs_of(self, chosen, name):
        sites = {site: self._folder / name / site for site in self._sites}
        case = Case(chosen, self._rng, name, Setting(self._folder / f"{name}-files", name, sites))
        return [DrawnJob(case, number, self._rng) for number in range(len(case.rounds))]

    def _draw_sizes(self):
        chunk_bytes, piece_bytes = self._rng.choice([32, 48, 96]), self._rng.choice([40, 96, 250])
        return dataclasses.replace(SETTINGS, chunk_bytes=chunk_bytes, piece_bytes=piece_bytes)

    def _change_sizes(self):
        for node in self.world.nodes.values():
            node.machine.effects.settings = self._draw_sizes()

    def run(self):
        world, rng = self.world, self._rng
        programs = [user for user in PRIVATE + SHARED if rng.random() < 0.3]
        budget = rng.choice([0, 1 << 30])
        with Cluster(world, self._jobs, SHARED, programs, budget=budget) as self._cluster:
            self._fleet = Fleet(self._cluster, self._sites, self._folder / "empty")
            cancels = {job: self._draw_stops(job) for job in self._jobs}
            for first, *_ in self._rounds:
                first.prepare()
            self._populate()
            for rounds in self._rounds:
                world.after(rng.uniform(0, 2), self._submit, rounds, cancels)
            world.run(self._brew())
            assert world.run_until(lambda: not self._unsubmitted, 2000), "hang: a round never ends"
            self._cluster.drain()
            return self._check()

    def _chance(self, probability):
        """For mishaps that may stop a job before it has used its features."""
        return not self._is_covering and self._rng.random() < probability

    def _draw_stops(self, job):
        """Gives how long after its start the job is cancelled, if it is."""
        if self._chance(0.05):
            job.timeout = self._rng.uniform(0.1, 4)
            # A client cancels a job that the master has not taken in time.
            job.excuses["the job timed out|cancelled$"] = "time-out"
        if not self._chance(0.06):
            return None
        job.excuses["the job was cancelled$"] = "cancel"
        return self._rng.uniform(0, 3)

    def _populate(self):
        world, rng, cluster, fleet = self.world, self._rng, self._cluster, self._fleet
        (self._folder / "empty").mkdir()
        count = rng.choice([4, 5, 7, 9, 14] if world.narrow else [1, 2, 3, 3, 4, 4, 5, 14])
        for name in [*fleet.sites, *[""] * (count - len(fleet.sites))]:
            fleet.start(name=name)
        if fleet.sites:
            world.run(3)  # A master can't miss the files of a site that it has never heard.
        unversioned = [job for job in self._jobs if "no version" in job.case.features]
        if self._chance(0.5 if unversioned else 0.15):
            world.after(rng.choice([0, rng.uniform(0, 5)]), fleet.start, STALE)
            for job in unversioned:
                job.excuses["version mismatch"] = "two versions"
        for _ in range(rng.choice([0, 1, 1, 2])):
            cluster.start_gateway()
        for user in sorted({user for job in self._jobs for user in job.users}):
            world.after(rng.choice([0] * 15 + [5]), cluster.start_user, user)
            if self._chance(0.02):
                self._absent.append(user)
                world.after(rng.choice([0, rng.uniform(0, 4)]), cluster.banish, user)
        for job in self._jobs:
            if set(self._absent) & set(job.users):
                job.excuses["this user (sent no demand|was absent)"] = "absent user"

    def _submit(self, rounds, cancels):
        world, cluster, (job, *later) = self.world, self._cluster, rounds
        cluster.submit(job)
        self._unsubmitted.remove(job)
        if cancels[job] is not None:
            cancel = Ask(None, pb.Cancel(job=job.id, opening=True))
            world.after(cancels[job], cluster.client.feed, cancel)
        if later:
            world.after(SETTINGS.tick, self._follow, job, later, cancels)

    def _follow(self, job, later, cancels):
        if not self._cluster.has_ended(job):
            self.world.after(SETTINGS.tick, self._follow, job, later, cancels)
            return
        if "sizes change between rounds" in job.case.features:
            self._change_sizes()
        later[0].prepare()
        self._submit(later, cancels)

    def _brew(self):
        """Schedule the faults, and give the time by which they are over."""
        world, rng, storm = self.world, self._rng, Storm(self._cluster, self._fleet)
        more_rounds = max(map(len, self._rounds)) - 1
        calm = window = rng.uniform(2, 9) + _SECONDS_A_ROUND * more_rounds
        world.weather = Weather(*(rng.choice([0, 0, 0.02, 0.08, 0.25]) for _ in range(4)))
        world.weather.delayed = rng.choice([0, 0, 0.02])
        world.after(window, setattr, world, "weather", None)
        if "sizes change at any time" in self._jobs[0].case.features:
            for second in range(int(window)):
                world.after(second, self._change_sizes)
        general = [fault for fault in FAULTS if fault not in HOLDER_FAULTS]
        drawn = rng.choices(general, k=rng.choice([0, 1, 2, 3, 4, 6, 9]))
        if self._fleet.sites:
            drawn += rng.choices([*HOLDER_FAULTS, "kill_master"], k=rng.choice([0, 0, 1, 2]))
        faults = [
            (fault, rng.uniform(0.5, window), _LONGEST_FAULT * rng.random() ** 2) for fault in drawn
        ]
        for fault in ("change_speed", "freeze_worker", "late_worker") if world.narrow else ():
            for _ in range(rng.randint(0, 2)):
                faults.append((fault, rng.uniform(1.5, 5), rng.uniform(0, 4)))
        if self._chance(0.03):
            faults.append(("kill_master", rng.uniform(1.5, window), SETTINGS.outage + 10))
            for job in self._jobs:
                job.excuses["does not answer|connection was lost|alarm|cancelled$"] = "long outage"
        for fault, start, seconds in faults:
            world.mishaps[fault] += 1
            world.after(start, getattr(storm, fault), seconds)
            calm = max(calm, start + seconds)
        return calm + LONGEST_DELAY

    def _check(self):
        counts, pairs = Counter(self.world.mishaps, stripes=self._stripes), set()
        for job in self._jobs:
            counts[f"ended {self._cluster.check_ending(job, self._absent)}"] += 1
            counts[SERVED_APART] += job.judge.saw_two_values
        for rounds in self._rounds:
            if not any(
                job.may_be_stopped or "two versions" in job.excuses.values() for job in rounds
            ):
                pairs |= features.pairs_in(rounds[0].case.features)
        for node in self._cluster.everyone:
            counts.update({name: n for name, n in node.counts.items() if name.startswith(_SHOWN)})
        return Seen(counts, pairs)


def run_schedule(seed, watcher=None, theme=None):
    """Raises unless all went well."""
    with tempfile.TemporaryDirectory() as folder:
        schedule = Schedule(seed, Path(folder), theme)
        if watcher:
            schedule.world.watchers.append(functools.partial(watcher, schedule.world))
        return schedule.run()
