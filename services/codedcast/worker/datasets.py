"""The worker's part in datasets: list them for the master, and decide which tasks may read them."""

import functools
import logging
import os
import secrets
from collections.abc import Collection, Mapping
from concurrent.futures import Future
from dataclasses import dataclass

from codedcast.data.datasets import NEEDS_FUNCTION
from codedcast.errors import Error, InputError
from codedcast.runtime.machine import Effects
from codedcast.storage.datasets import DatasetSource, Scan
from codedcast.wire import pb
from codedcast.wire.addresses import MASTER
from codedcast.wire.blobs import content_key
from codedcast.wire.packet import Packet
from codedcast.wire.problems import to_problem

log = logging.getLogger("codedcast")

_EXAMPLES = "codedcast.examples."


@dataclass
class _State:
    """One dataset's latest scan, and the master's requests for a newer one."""

    source: DatasetSource
    scan: Scan | None = None
    problem: str = ""
    answering: pb.Survey | None = None
    """The request for which a scan is running."""
    queued: pb.Survey | None = None
    """The latest request that came after that scan began, and so needs another."""


class OfferedDatasets:
    """The datasets that one worker offers. Its machine owns this, and scans run in the background.

    `modules` are those that the worker was told to load. None means that it runs its caller's code.
    """

    def __init__(
        self,
        effects: Effects,
        sources: Mapping[str, DatasetSource],
        modules: Collection[str] | None,
    ) -> None:
        self._effects, self._modules = effects, modules
        self._secret = secrets.token_bytes(32)
        self._states = {name: _State(source) for name, source in sources.items()}

    def start(self) -> None:
        """Hash the files now, so that the first job need not wait for that."""
        for name in self._states:
            self._scan(pb.Survey(dataset=name))

    def offers(self) -> list[pb.Offer]:
        return [
            pb.Offer(
                name=name,
                files=len(state.scan.keys) if state.scan else None,
                size=state.scan.size if state.scan else 0,
                problem=state.problem,
            )
            for name, state in self._states.items()
        ]

    def on_survey(self, _: str, packet: Packet) -> None:
        survey: pb.Survey = packet.header
        state = self._states.get(survey.dataset)
        if state and state.answering is None:
            self._scan(survey)
        elif state and state.answering and survey.serial != state.answering.serial:
            state.queued = max(survey, state.queued or survey, key=lambda it: it.serial)

    def _scan(self, survey: pb.Survey) -> None:
        state = self._states[survey.dataset]
        state.answering, state.queued = survey, None
        self._effects.compute(state.source.scan, functools.partial(self._on_scan, survey))

    def _on_scan(self, survey: pb.Survey, scanned: Future[Scan]) -> None:
        state = self._states[survey.dataset]
        try:
            state.scan, state.problem = scanned.result(), ""
        except Error as error:
            log.warning("dataset %s: %s", survey.dataset, error.__cause__ or error)
            state.scan, state.problem = None, str(error)
        state.answering = None
        if survey.serial:
            self._effects.send(MASTER, _listing(survey, state))
        if state.queued:
            self._scan(state.queued)

    def refusal(self, assign: pb.Assign) -> pb.Problem | None:
        """Only a function that the worker's owner chose may read a dataset."""
        module = assign.function.name.partition(":")[0]
        if not module:
            return to_problem(InputError(NEEDS_FUNCTION))
        # A worker has some of the examples whether or not its owner asked for them.
        chosen = self._modules is None or module in self._modules
        if module.startswith(_EXAMPLES) and not chosen:
            text = f"an example may read a dataset only on workers started with --module {module}"
            return to_problem(InputError(text))
        return None

    def with_own_seed(self, assign: pb.Assign) -> pb.Assign:
        """The task with a seed that only this worker knows, so that nobody can repeat its noise.

        The job's tasks all get the same one here, so a repair gives the outputs that were lost.
        """
        own, function = pb.Assign(), assign.function
        own.CopyFrom(assign)
        job = repr((assign.job, function.name, function.seed, assign.params)).encode()
        own.function.seed = content_key(self._secret + job)
        return own

    def references(self, assign: pb.Assign) -> list[bytes]:
        """What a task needs to read each of its files. It is empty for one that is now gone."""
        state = self._states.get(assign.dataset)
        known = state.scan.references if state and state.scan else {}
        return [known.get(key, b"") for key in assign.inputs]


def _listing(survey: pb.Survey, state: _State) -> pb.Listing:
    """The files are left out if the master has the same listing, since uplinks are narrow."""
    files = pb.DatasetFiles(problem=state.problem)
    if scan := state.scan:
        files.names.extend(map(os.fsencode, scan.keys))
        files.keys.extend(scan.keys.values())
        files.refused.extend(map(os.fsencode, scan.refusals))
        files.refusals.extend(scan.refusals.values())
        files.folder = scan.folder
        files.doubtful_folders.extend(map(os.fsencode, scan.doubtful_folders))
    digest = content_key(files.SerializeToString())
    return pb.Listing(
        dataset=survey.dataset,
        serial=survey.serial,
        digest=digest,
        files=None if digest == survey.known else files,
    )
