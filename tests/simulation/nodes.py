"""Each role's real machine in the real service loop, with a simulated link, clock and disk."""

import errno
import functools
import traceback
from collections import Counter, defaultdict

from codedcast.client.machine import Answered, Arrived, ClientMachine, Finished, Updated
from codedcast.errors import JobError
from codedcast.gateway.machine import GatewayMachine
from codedcast.master.machine import MasterMachine
from codedcast.runtime.machine import Bug, Completed, Compute, Store, outcome_of
from codedcast.runtime.metrics import Meter
from codedcast.runtime.service import Service
from codedcast.storage.blobs import DEFAULT_BUDGET, BlobStore
from codedcast.storage.datasets import DatasetSource
from codedcast.storage.library import DurableStore
from codedcast.tasks.context import Progress, Run, files_in
from codedcast.tasks.perform import perform
from codedcast.tasks.workspace import Workspace
from codedcast.user.machine import Admitted, HandOver, Taken, UserMachine
from codedcast.wire import pb, values
from codedcast.wire.addresses import MASTER, escape
from codedcast.worker.machine import Leave, Produced, Stop, WorkerMachine


class Tally(Meter):
    def __init__(self):
        self.counts = Counter()

    def count(self, name, amount=1, label=None):
        self.counts[f"{name}:{label}" if label else name] += amount


def _raise(bug):
    raise bug.error


def _fail_to_write():
    raise OSError(errno.ENOSPC, "No space left on device")


class _QuietService(Service):
    def _log(self, event):
        pass


class Node:
    """It is also the transport of its service."""

    seconds_per_packet = 0.005

    def __init__(self, world, address, machine, period):
        self.world, self.address, self.machine = world, address, machine
        self.counts = machine.effects.meter.counts
        self.alive, self.queue, self.cut_until = True, None, 0.0
        self.disk_fails_until = 0.0
        self.service = _QuietService(machine, self)
        self.service.clock = lambda: world.now
        self.performers = self.service.performers
        store = self.performers[Store]
        self.performers |= {
            Compute: self._compute,
            Store: lambda it: store(self._on_disk(it)),
            Bug: _raise,
        }
        self._period = period
        self._frozen = None
        world.nodes[address] = self
        world.after(0, world.join, self)
        self.later(world.random.uniform(0, period), self._tick)

    def later(self, seconds, step, *arguments):
        self.world.after(seconds, self._when_awake, step, *arguments)

    def _when_awake(self, step, *arguments):
        if self._frozen is not None:
            self._frozen.append((step, *arguments))
        elif self.alive:
            step(*arguments)

    def feed(self, event):
        self._when_awake(self.service.feed, event)

    def _tick(self):
        self.later(self._period * 1.001, self._tick)
        self.service.tick()

    def _on_disk(self, action):
        failing = self.world.now < self.disk_fails_until
        return action._replace(work=_fail_to_write) if failing else action

    def kill(self):
        if self.alive:
            self.alive, self.queue = False, None
            del self.world.nodes[self.address]

    @property
    def is_frozen(self):
        return self._frozen is not None

    def freeze(self, seconds):
        if self._frozen is None:
            self._frozen = []
            self.world.after(seconds, self._thaw)

    def _thaw(self):
        steps, self._frozen = self._frozen, None
        for step in steps:
            self._when_awake(*step)

    def send(self, to, packet, *, urgent=False):
        self.world.publish(self, to, packet, urgent)

    def when_writable(self, callback):
        if self.queue:
            self.later(self.seconds_per_packet, callback)
        else:
            self.later(0.5, self.when_writable, callback)

    def _compute(self, action):
        def finish():
            self.later(pause, self.feed, Completed(action.then, outcome_of(action.work)))

        pause = self.world.random.uniform(0, 0.2)
        self.later(pause, finish)


class Master(Node):
    def __init__(self, world, journal, budget=DEFAULT_BUDGET, operators=()):
        self.files = DurableStore(journal, None, budget)
        first_id = 1 + world.random.getrandbits(62)
        machine = MasterMachine(
            world.settings_for_node(), Tally(), journal, self.files, first_id, operators
        )
        super().__init__(world, MASTER, machine, world.settings.tick)


class _Caller:
    """Unlike the real one, it does not search the whole simulation for random generators."""

    def __init__(self, worker, function, run, progress):
        self._worker, self._progress = worker, progress
        self._function = functools.partial(function, worker)
        self._seed = run.assign.function.seed or run.assign.job
        self._params = () if run.params is None else (values.decode(run.params),)

    def each(self, calls, through):
        function = functools.partial(through, self._function) if through else self._function
        for culprit, stream, arguments in calls:
            self._progress.begin_call(culprit)
            self._worker.stream = self._seed, stream
            try:
                output = function(*arguments, *self._params)
            except RuntimeError as error:
                raise JobError(f"{error!r}\n\n{traceback.format_exc()}") from None
            yield output


class Worker(Node):
    """`functions` maps each name to a callable that takes this worker first.

    `parts` has the folder of each dataset that it offers.
    """

    def __init__(
        self,
        world,
        number,
        functions,
        version="1",
        slots=1,
        budget=DEFAULT_BUDGET,
        name="",
        parts=(),
    ):
        self.number, self.version, self.store = number, version, BlobStore(None, budget)
        self.name = name or f"w{number}"
        self.stream = None
        """The seed and the number of the random stream of the call that is being made."""
        self.pace = 0.05
        """The most seconds between two emissions."""
        self.call_seconds = 0
        """The most seconds that a call of a mix takes. With none, its tasks can't be trimmed."""
        self.cost_of = None
        """If it is set, it says from a file's contents how many times longer its call takes."""
        self.least_share = 1
        """A call takes at least this share of its most."""
        self.link_rates = [0]
        self.before_report = lambda: None
        self.runs, self._progress, self._started = {}, {}, {}
        self._functions = functions
        known = [pb.Function(name=name, version=version) for name in functions]
        datasets = {dataset: DatasetSource(folder) for dataset, folder in dict(parts).items()}
        machine = WorkerMachine(
            world.settings_for_node(), Tally(), self.store, known, slots, datasets, name=self.name
        )
        super().__init__(world, f"worker.staff.w{number}", machine, world.settings.heartbeat)
        machine.describe = self._describe
        machine.progress_of = lambda task: self._progress[task] if task in self.runs else None
        self.performers |= {Run: self._run, Stop: lambda stop: self.runs.pop(stop.task)}

    def _describe(self, heartbeat):
        """A link's measured rate keeps changing, and with it the size of chunks."""
        heartbeat.link_rate = self.world.random.choice(self.link_rates)

    def _run(self, run):
        function = self._functions.get(run.assign.function.name)
        task, own, shown = run.assign.task, Progress(), Progress()
        own.claims.clock = shown.claims.clock = lambda: self.world.now
        caller = function and _Caller(self, function, run, own)
        keep = lambda emission: self.feed(Produced(task, emission))  # noqa: E731
        emissions = self.runs[task] = perform(run, caller, own, Workspace(), keep)
        self._progress[task], self._started[task] = shown, self.world.now
        if self.call_seconds and run.assign.HasField("mix"):
            # A call can't wait for simulated time, so the files are claimed first, at their pace.
            claimed = []
            own.claims.positions, own.claims.pace = lambda _: iter(claimed), shown.claims.pace
            positions = shown.claims.positions(files_in(run.assign))
            costs = ((at, self._cost_of(run, at)) for at in positions)
            self._claim(task, emissions, costs, claimed)
        else:
            self._proceed(task, emissions)

    def _cost_of(self, run, position):
        return self.cost_of(values.decode(run.inputs[position])) if self.cost_of else 1

    def _claim(self, task, emissions, positions, claimed):
        if self.runs.get(task) is not emissions:
            return
        position, cost = next(positions, (None, None))
        if position is None:
            self._progress[task].end_calls()
            self._proceed(task, emissions)
            return
        claimed.append(position)
        self._progress[task].begin_call(position)
        seconds = self.call_seconds * cost * self.world.random.uniform(self.least_share, 1)
        self.later(seconds, self._claim, task, emissions, positions, claimed)

    def _proceed(self, task, emissions):
        self.later(self.world.random.uniform(0, self.pace), self._emit, task, emissions)

    def _emit(self, task, emissions):
        if self.runs.get(task) is not emissions:
            return
        emission = next(emissions)
        header = emission.packet.header
        if isinstance(header, pb.Outcome):
            del self.runs[task]
            header.seconds = self.world.now - self._started[task]
            if header.HasField("mixed"):
                # Real time would spoil a replay.
                header.mixed.seconds_evaluating = header.seconds if self.call_seconds else self.pace
            self.before_report()
        else:
            self._proceed(task, emissions)
        self.feed(Produced(task, emission))

    def leave(self, grace):
        self.feed(Leave(now=False))
        self.later(grace, self.feed, Leave(now=True))
        self.later(grace, self.kill)


class Gateway(Node):
    def __init__(self, world, standby=False):
        machine = GatewayMachine(world.settings_for_node(), Tally(), standby=standby)
        address = f"gateway.staff.g{next(world.numbers)}"
        super().__init__(world, address, machine, world.settings.heartbeat)


class User(Node):
    """`keep` gets each result. A `program` takes its results only after a while."""

    def __init__(self, world, name, answerer, keep, *, shared=False, program=False):
        self.name, self.errors, self.refused = name, {}, False
        self._keep = keep if program else None
        save = None if program else keep
        machine = UserMachine(world.settings_for_node(), Tally(), answerer, save, shared=shared)
        address = f"user.{escape(name)}.{next(world.numbers):06}"
        super().__init__(world, address, machine, world.settings.heartbeat)
        self.performers |= {Admitted: self._on_admitted, HandOver: self._on_hand_over}

    def _on_admitted(self, admitted):
        if admitted.error:
            self.refused = True
            self.kill()

    def _on_hand_over(self, handed):
        if isinstance(handed.outcome, Exception):
            self.errors[handed.job] = handed.outcome
        elif self._keep:
            self.later(self.world.random.uniform(0, 3), self._take, handed.outcome)

    def _take(self, received):
        self._keep(received)
        self.feed(Taken(received.job))


class Client(Node):
    def __init__(self, world, login):
        self.finished, self.answers, self.arrived = {}, {}, defaultdict(list)
        machine = ClientMachine(world.settings_for_node(), Tally())
        super().__init__(world, f"client.{login}.c", machine, world.settings.heartbeat / 2)
        self.performers |= {
            Updated: lambda _: None,
            Arrived: lambda it: self.arrived[it.job].extend(it.results.items()),
            Finished: self._on_finished,
            Answered: lambda it: self.answers.update({it.token: it.answer}),
        }

    def _on_finished(self, finished):
        assert finished.job not in self.finished, "a job ended twice"
        self.finished[finished.job] = finished
