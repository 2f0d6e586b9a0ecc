"""codedcast's services as real processes."""

import contextlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import requests
from prometheus_client.parser import text_string_to_metric_families

import codedcast
from tests.support.waiting import free_port, wait_for

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "codedcast"]


def running_first(code, folder):
    """Variables under which each Python process runs `code` as it starts."""
    (folder / "sitecustomize.py").write_text(code)
    return {"PYTHONPATH": str(folder)}


def cli(*arguments, status=0, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=200, **options
    )
    assert done.returncode == status, done.stdout + done.stderr
    return done


def bytes_in(folder):
    """Of a folder that a service is changing."""
    size = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                size += Path(parent, name).stat().st_size
    return size


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Process:
    def __init__(self, arguments, log, environment):
        self.port, self.log = free_port(), log
        with log.open("ab") as file:
            self.popen = subprocess.Popen(
                [*COMMAND, *map(str, arguments), "--metrics-port", str(self.port)],
                stdout=file,
                stderr=file,
                cwd=ROOT,
                env=os.environ | environment,
            )
        self.pid = self.popen.pid

    def get(self, path):
        return requests.get(f"http://127.0.0.1:{self.port}{path}", timeout=60)

    def is_ready(self):
        assert self.popen.poll() is None, self.log.read_text()
        with contextlib.suppress(requests.ConnectionError):
            return self.get("/readyz").ok

    def ready(self):
        wait_for(self.is_ready, f"{self.log.stem} to be ready")
        return self

    def said(self, text):
        def has_said():
            assert self.popen.poll() is None, self.log.read_text()
            return text in self.log.read_text()

        wait_for(has_said, f"{self.log.stem} to say {text!r}")

    def exit_status(self):
        return self.popen.wait(90)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").text)
        return sum(
            sample.value
            for family in families
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        )

    def children(self):
        return psutil.Process(self.popen.pid).children(recursive=True)

    def kill(self):
        self.popen.kill()
        self.popen.wait()


class Deployment(contextlib.AbstractContextManager):
    """Starts services on one broker, and ends them all."""

    def __init__(self, url, folder):
        self.url, self.folder = url, Path(folder)
        self.processes = []
        (self.folder / "tmp").mkdir(exist_ok=True)

    def start(self, role, *arguments, url=None, environment=None):
        log = self.folder / f"{role}-{len(self.processes)}.log"
        settings = {"CODEDCAST_BROKER": url or self.url, "TMPDIR": str(self.folder / "tmp")}
        self.processes.append(Process([role, *arguments], log, settings | (environment or {})))
        return self.processes[-1]

    def master(self, state="state", **options):
        return self.start("master", "--state", self.folder / state, **options)

    def worker(self, *arguments, modules=("tests.support.functions",), **options):
        named = [word for module in modules for word in ("--module", module)]
        return self.start("worker", *named, *arguments, **options)

    def user(self, name, weights, *arguments, **options):
        """Its results appear in `results_of(name)`."""
        demand = self.results_of(name).with_suffix(".csv")
        demand.write_text(",".join(map(str, weights)) + "\n")
        own = "--name", name, "--demand", demand, "--out", self.results_of(name)
        return self.start("user", *own, *arguments, **options)

    def results_of(self, name):
        return self.folder / f"user-{name.encode().hex()}"

    def result(self, name, job):
        path = self.results_of(name) / f"{job}.npy"
        wait_for(path.exists, f"the result of {name}")
        return np.load(path)

    def wait_for_workers(self, count):
        with codedcast.connect(self.url) as cluster:
            wait_for(lambda: len(cluster.overview().workers) == count, f"{count} workers")

    def __exit__(self, kind, *_):
        for process in self.processes:
            process.kill()
            if kind:
                print(f"--- {process.log.name}\n{process.log.read_text()[-3000:]}")
