"""A Compose stack with a name, a folder and ports of its own, made under umask 077."""

import os
import secrets
import sys
import time
from pathlib import Path

import requests
from testcontainers.compose import DockerCompose

from codedcast.examples.feeder import PRIVATE_USER, USERS
from tests.deploy.tools import IMAGE, PUBLIC_IMAGES, ROOT, arrays_in, base_image, run, values_in
from tests.support.waiting import free_port, wait_for

VENV = Path(sys.executable).parents[1]
_CALLERS_SETTINGS = {"MODULE", "WORKERS", "WORKER_IMAGE", "MAKEFLAGS", "COMPOSE_PROJECT_NAME"}
_CALLERS_SETTINGS |= {"AT", "DATA", "TLS_HOST", "TLS_DIR"}


def make(*arguments, **options):
    """The tests' environment is already installed."""
    return run(
        "make",
        "--no-print-directory",
        f"VENV={VENV}",
        f"--old-file={VENV}/.runtime",
        *arguments,
        **options,
    )


class Stack:
    def __init__(self, folder):
        self.folder = folder
        self.settings = {variable: base_image(variable) for variable in PUBLIC_IMAGES} | {
            "STACK": f"codedcast-test-{secrets.token_hex(4)}",
            "STACK_DIR": str(folder),
            "IMAGE": IMAGE,
            "CODEDCAST": str(VENV / "bin/codedcast"),
            "WITHOUT": "grafana feeder",
            "TLS_BIND": "127.0.0.1",
            **{f"{it}_PORT": str(free_port()) for it in ("BROKER", "TLS", "PROMETHEUS", "GRAFANA")},
        }
        inherited = {name: it for name, it in os.environ.items() if name not in _CALLERS_SETTINGS}
        self.environment = inherited | self.settings
        self.client_file = folder / "accounts/client.me.url"

    def start(self):
        run(ROOT / "docker/stack", "prepare", env=self.environment, umask=0o077)
        services = ["broker", "master", "worker", "gateway", "feeder", "prometheus"]
        services += [*USERS, PRIVATE_USER]
        variables = str(self.folder / "compose.env")
        DockerCompose(
            ROOT / "docker", env_file=variables, services=services, docker_command_path="docker"
        ).start()

    def make(self, *arguments, **options):
        return make(*arguments, env=self.environment, umask=0o077, **options)

    def compose(self, *arguments, **options):
        command = ROOT / "docker/stack", "compose", *arguments
        return run(*command, env=self.environment, **options).stdout

    def containers(self, *services):
        return self.compose("ps", "--quiet", *services).split()

    def scale(self, workers):
        self.compose("up", "--wait", "--no-deps", "--scale", f"worker={workers}", "worker")

    def results_of(self, user):
        container = f"{self.settings['STACK']}-{user}-1"
        archive = run("docker", "exec", container, "tar", "-cC", "/data", ".", text=False).stdout
        return arrays_in(archive)

    def values_of(self, query):
        address = f"http://127.0.0.1:{self.settings['PROMETHEUS_PORT']}/api/v1/query"
        answer = requests.get(address, {"query": query}, timeout=30)
        assert answer.ok, answer.text
        return values_in(answer.json())

    def wait_for_scrapes(self, workers):
        """Until Prometheus has a new reading of every service."""
        others = ["broker", "master", "gateway", PRIVATE_USER, *USERS]
        fresh = f"count(up == 1 and timestamp(up) > {time.time()}) == count(up)"
        wait_for(lambda: self.values_of(fresh) == [len(others) + workers], "fresh scrapes", 120)
