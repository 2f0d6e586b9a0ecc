"""Proof that the schedules would notice a bug in each part that they cover."""

import dataclasses
import pkgutil
import re
from typing import NamedTuple

import numpy as np
import pytest

from codedcast.master.listings import holding
from codedcast.master.pool import link_rate
from codedcast.wire import pb
from tests.simulation.schedule import Theme, run_schedule


class Bug(NamedTuple):
    patches: dict
    """What replaces each function. It gets the original first, and then the arguments."""
    features: tuple[str, ...]
    """Those that every job is given, so that the bug is soon met."""
    symptom: str = "wrong result"


def add_duplicates(add, self, packet):
    """Adds a repeated chunk to the sum, but keeps the count of what has come."""
    seen, received = self._seen.pop(packet.header.start, None), self._received.copy()
    deliveries = add(self, packet)
    if seen is not None and len(received) == len(self._received):  # No new part has come.
        self._received[seen] = received[seen]
        self._seen[packet.header.start] = seen | self._seen.get(packet.header.start, False)
    return deliveries


def do_nothing(*_):
    return None


def trust_everyone(_, self, *__):
    return np.zeros(self.demands.shape[0], bool)


def send_to_everyone(_, self, transmissions, _only):
    return [self.cohort.receivers], np.zeros(len(transmissions), np.uint8)


def cut_anew(task, self, *arguments, **options):
    self.chunk_bytes = self.effects.settings.chunk_bytes_at(link_rate(self.job.workers()))
    return task(self, *arguments, **options)


def add_up_pieces(write, self, offset, data):
    sizes = vars(self).setdefault("sizes", {})
    write(self, offset, data)
    sizes.setdefault(offset, len(data))
    self.reached = sum(sizes.values())


def name_outputs_without(field):
    def output_names(original, account, function, spec):
        blank = pb.Open()
        blank.CopyFrom(spec)
        if field == "params":
            blank.params = b""
        else:
            getattr(blank, field)[:] = [b"same"] * len(getattr(spec, field))
        return original(account, function, blank)

    return {"master.sums.output_names": output_names}


def keep_the_first_plan(saved, self, demands, *arguments):
    kept = vars(self).setdefault("kept", {})
    return kept.setdefault(demands.shape, saved(self, demands, *arguments))


def read_first_of_each_bundle(assignment, self, files):
    assign, keys = assignment(self, files)
    assign.mix.place_of.data = bytes(len(assign.mix.place_of.data))
    return assign, keys


def forget_who_declined(on_demand, self, *arguments):
    on_demand(self, *arguments)
    del self.report.declined[:]


def drop_the_label(original, self, effects, invitation):
    invitation.label = ""
    original(self, effects, invitation)


def read_timeout_as_milliseconds(original, self, scheduling, client, spec):
    spec.timeout /= 1000
    original(self, scheduling, client, spec)


def skip_subfolders(scan, self):
    found = scan(self)
    return found._replace(keys={name: key for name, key in found.keys.items() if "/" not in name})


def delete_on_an_empty_mount(note_listing, self, member, folder, names, in_use):
    note_listing(self, member, folder, names, in_use)
    if not names:
        self._save(dataclasses.replace(member, folders={}))


def hold_under_any_name(holdings, self):
    return holdings(self) | {holding(f"f{at}", key) for at in (0, 1) for key in self.keys.values()}


def draw_anew_in_each_task(label, self, number):
    self.job.streams = self.job.streams + 1
    label(self, number)


_ATTEMPT, _PREPARED = "master.mixes.SumAttempt", "master.prepared.Prepared"
_CODED = "list", "nullspace", "capacity", "fanout"
_TOTAL = "mapreduce", "total of a dataset", "disjoint parts"
BUGS = {
    "a repair cuts its chunks elsewhere": Bug(
        {f"{_ATTEMPT}._task": cut_anew}, ("hosted", *_CODED), "wrong result|get through"
    ),
    "a duplicate chunk is added": Bug({"decoding.decoder.Decoder.add": add_duplicates}, _CODED),
    "stamps are not checked": Bug(
        {"decoding.decoder.Decoder.clashed_users": lambda _, self, __: self.users[:0]},
        ("fresh entropy", *_CODED),
        "wrong result|two values",
    ),
    "digests are not compared": Bug(
        {"master.evidence.Evidence.disagrees": do_nothing}, ("fresh entropy", *_CODED)
    ),
    "two users get two values of a file": Bug(
        {"master.evidence.Evidence.disagrees": do_nothing},
        ("hosted", "fresh entropy", "unicast", "fanout", "capacity"),
        "two values",
    ),
    "no sum is ever unsound": Bug(
        {f"{_PREPARED}.unsound": trust_everyone}, ("wild floats", *_CODED)
    ),
    "integers may wrap": Bug({f"{_PREPARED}.overflowing": trust_everyone}, ("large int",)),
    "every user hears everything": Bug(
        {f"{_ATTEMPT}._audiences": send_to_everyone}, ("shared users",), "leak"
    ),
    "nothing is repeated": Bug(
        {"runtime.machine.Retry.is_due": do_nothing}, ("list",), "hang|does not get through"
    ),
    "a job's blobs stay": Bug(
        {"storage.blobs.BlobStore.drop_job": do_nothing}, ("mapreduce",), "hang"
    ),
    "pieces of different sizes are added up unchecked": Bug(
        {"storage.blobs._Partial.write": add_up_pieces, "storage.blobs._check": do_nothing},
        ("hosted", "list", "no function", "tolerance", "sizes change at any time"),
        "wrong result|failed",
    ),
    "the cache ignores params": Bug(name_outputs_without("params"), ("cache", "params")),
    "the cache ignores each file's params": Bug(
        name_outputs_without("file_params"), ("cache", "per_file")
    ),
    "the cache misses a changed file": Bug(
        name_outputs_without("dataset_keys"), ("cache", "changed files", "overlapping parts")
    ),
    "a file gets another's params": Bug(
        {"tasks.inputs.FileReader.params": lambda params, *given: reversed([*params(*given)])},
        ("per_file",),
    ),
    "mixes are rounded too far": Bug(
        {"tasks.rounding.Allowances.errors": lambda errors, *given: 30 * errors(*given)},
        ("tolerance", "unicast"),
    ),
    "a hosted job does not keep going": Bug(
        {"master.hosted.HostedJob.fail_users": lambda _, self, __, error: self.end(error)},
        ("hosted", "keep_going", "failing"),
        "is missing",
    ),
    "a failing file fails every invited user": Bug(
        {"master.cohort.Cohort.needs": lambda needs, *given: needs(*given) | True},
        ("private users", "failing"),
        "lacks the result",
    ),
    "an earlier round's saved plan is used": Bug(
        {"master.plans.PlanCache.saved": keep_the_first_plan}, ("saved plan", "cache")
    ),
    "a bundle gives the wrong file": Bug(
        {"master.sums.SumJob.assignment": read_first_of_each_bundle}, ("bundles", "no function")
    ),
    "a tree's leaves change places": Bug(
        {
            "data.trees.flattening._Tree.values_of": lambda values_of, *given: values_of(*given)[
                ::-1
            ]
        },
        ("hosted", "structured outputs", "float64"),
    ),
    "a label is dropped": Bug(
        {"master.invitations.Invitations.__init__": drop_the_label}, ("label",), "another label"
    ),
    "a user who declined is forgotten": Bug(
        {"master.invited.InvitedJob.on_demand": forget_who_declined},
        ("declining user",),
        "declined",
    ),
    "a time-out comes early": Bug(
        {"master.job.Job.__init__": read_timeout_as_milliseconds}, ("timeout",), "timed out"
    ),
    "any version will do": Bug(
        {
            "master.pool.Worker.can_run": lambda _, self, __: not self.heartbeat.leaving,
            "master.job.disagreement": do_nothing,
        },
        ("hosted", "no version", "list", "changed files"),
        "wrong result|two versions",
    ),
    "a file's draws differ from task to task": Bug(
        {"master.task.Task.label": draw_anew_in_each_task},
        ("mapreduce", "list", "seeded draws", "redundancy"),
        "different values",
    ),
    "a mapper's last pair is lost": Bug(
        {"tasks.keyed._columns": lambda columns, pairs: columns(pairs[:-1])}, ("by_key",)
    ),
    "subfolders are left out": Bug(
        {"storage.datasets.DatasetSource.scan": skip_subfolders}, ("subfolders", *_TOTAL)
    ),
    "a total forgets a holder that is away": Bug(
        {
            "master.surveys.choose_files": lambda choose, job, live, _, **how: choose(
                job, live, (), **how
            )
        },
        ("changed files", *_TOTAL),
    ),
    "an empty mount deletes its files": Bug(
        {"master.members.Members.note_listing": delete_on_an_empty_mount},
        ("changed files", *_TOTAL),
    ),
    "equal bytes are evaluated at the wrong site": Bug(
        {"master.listings.Listing.holdings": hold_under_any_name},
        ("hosted", "equal bytes", "disjoint parts"),
    ),
}


def plant(patch, target, replacement):
    path, _, name = target.rpartition(".")
    owner = pkgutil.resolve_name(f"codedcast.{path}")
    original = getattr(owner, name)

    def planted(*arguments, **options):
        return replacement(original, *arguments, **options)

    patch.setattr(owner, name, planted)


@pytest.mark.parametrize("name", BUGS)
def test_a_planted_bug_is_caught(name, monkeypatch):
    bug = BUGS[name]
    theme = Theme(bug.features)

    def shows_symptom(seed):
        try:
            run_schedule(seed, theme=theme)
        except AssertionError as error:
            return re.search(bug.symptom, str(error))

    with monkeypatch.context() as patch:
        for target, replacement in bug.patches.items():
            plant(patch, target, replacement)
        seed = next(filter(shows_symptom, range(400)), None)
    assert seed is not None, "no schedule has noticed the bug"
    run_schedule(seed, theme=theme)  # This shows that the schedule fails only with the bug.
