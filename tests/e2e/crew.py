"""Services that the tests of one file share, since starting them takes most of the time."""

from tests.e2e.jobs import WEIGHTS
from tests.support.processes import Deployment

MODULES = "tests.support.functions", "codedcast.examples.wordcount", "codedcast.examples.terasort"
FLAGS = {"ana": ["--shared"], "bo": []}


class Crew(Deployment):
    """A master, two workers and a shared and a private user.

    Those that one test kills are there for the next.
    """

    def __init__(self, url, folder):
        super().__init__(url, folder)
        self._members = {}

    def __getitem__(self, name):
        return self._members[name]

    @property
    def workers(self):
        return [self["first"], self["second"]]

    def worker(self, *arguments, modules=MODULES, **options):
        return super().worker(*arguments, modules=modules, **options)

    def restart(self, name, **options):
        """Kill a member, if it lives, and start it anew."""
        if name in self._members:
            self[name].kill()
        if name in WEIGHTS:
            self._members[name] = self.user(name, WEIGHTS[name], *FLAGS[name], **options)
        else:
            self._members[name] = (self.master if name == "master" else self.worker)(**options)
        return self[name]

    def gather(self):
        for name in "master", "first", "second", *WEIGHTS:
            if name not in self._members or self[name].popen.poll() is not None:
                self.restart(name)

    def assemble(self):
        self.gather()
        for member in self._members.values():
            member.ready()
        self.wait_for_workers(2)

    def add_worker(self, *arguments, **options):
        """A third, which leaves with the test."""
        worker = self.worker(*arguments, **options).ready()
        self.wait_for_workers(3)
        return worker

    def dismiss(self, everyone=False):
        for process in self.processes:
            if everyone or process not in self._members.values():
                process.kill()
