"""A real RabbitMQ: the one named in the environment, a container, or a local server."""

import asyncio
import contextlib
import functools
import os
import re
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import docker
import pytest
from testcontainers.core.container import DockerContainer
from testcontainers.core.network import Network

from codedcast.transport import amqp
from tests.support.waiting import free_port, wait_for

PUBLIC_IMAGE = "rabbitmq:4.2-management"
HOW_TO_GET_ONE = (
    "no broker: set CODEDCAST_TEST_BROKER to an amqp:// URL, start Docker, "
    "or put rabbitmq-server on PATH"
)


def answers(url):
    # pika's own threaded connection leaks sockets when it fails.
    async def connect():
        async with amqp.connect(amqp.Broker(url)):
            return True

    with contextlib.suppress(Exception):
        return asyncio.run(connect())
    return False


def find_image(wanted=None):
    """An image that Docker has or can pull, or None.

    A local image may have any prefix, and a tag that is less exact than the one asked for.
    """
    wanted = wanted or os.environ.get("RABBITMQ_IMAGE", PUBLIC_IMAGE)
    name = wanted.rpartition("/")[2]
    endings = wanted, name, re.sub(r"\.\d+-", "-", name), name.partition(":")[0] + ":latest"
    try:
        with contextlib.closing(docker.from_env()) as client:
            tags = [tag for image in client.images.list() for tag in image.tags]
            local = [tag for end in endings for tag in tags if f"/{tag}".endswith(f"/{end}")]
            return local[0] if local else client.images.pull(wanted) and wanted
    except docker.errors.DockerException:
        return None


class GivenBroker:
    """Someone else's broker, which tests may use but not disturb."""

    def __init__(self, url):
        self.url = url


class _OwnBroker:
    """A node with one account, on a loopback port that it keeps when it is restarted."""

    def __init__(self, peer):
        """A node shares its account and its cookie with its `peer`, so that it may join it."""
        self.port, self.password = free_port(), peer.password if peer else secrets.token_hex(8)
        self.url = f"amqp://test:{self.password}@127.0.0.1:{self.port}"
        self.account = {"RABBITMQ_DEFAULT_USER": "test", "RABBITMQ_DEFAULT_PASS": self.password}
        # Spinning schedulers would take the cores from the tests.
        erlang = f"-setcookie c{self.password} +S 2:2 +sbwt none +sbwtdcpu none +sbwtdio none"
        self._erlang = {
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": erlang,
            "RABBITMQ_CTL_ERL_ARGS": erlang,
        }

    def wait(self):
        wait_for(lambda: answers(self.url), "the broker", 180)

    def queues(self):
        return self.control("list_queues", "--no-table-headers", "name").split()


class ContainerBroker(_OwnBroker):
    def __init__(self, image, peer=None, network=None):
        super().__init__(peer)
        # The test removes its own container, and the reaper's image may not be at hand.
        os.environ.setdefault("TESTCONTAINERS_RYUK_DISABLED", "true")
        host = f"node{self.port}"
        self.node = f"rabbit@{host}"
        self.container = DockerContainer(image, user="rabbitmq", hostname=host)
        self.container.with_envs(**self.account, **self._erlang)
        self.container.ports["5672/tcp"] = ("127.0.0.1", self.port)
        if network:
            self.container.with_network(network).with_network_aliases(host)

    def __enter__(self):
        self.container.start()
        return self

    def __exit__(self, *_):
        self.container.stop()

    def start(self):
        self.container.get_wrapped_container().start()

    def kill(self):
        self.container.get_wrapped_container().kill()
        self.container.get_wrapped_container().wait()

    def control(self, *arguments):
        status, output = self.container.exec(["rabbitmqctl", "--quiet", *arguments])
        assert status == 0, output
        return output.decode()


class LocalBroker(_OwnBroker):
    def __init__(self, server, peer=None):
        super().__init__(peer)
        self._server, self._peer = Path(server), peer
        self._mapper_port = peer._mapper_port if peer else free_port()
        self.node = f"test{self.port}@localhost"

    def __enter__(self):
        self._home = tempfile.TemporaryDirectory()
        home = Path(self._home.name)
        (home / "plugins").write_text("[].")
        self._environment = os.environ | self.account | self._erlang | {
            "PATH": f"{self._server.parent}{os.pathsep}{os.environ['PATH']}",
            "HOME": str(home),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(self._mapper_port),
            "RABBITMQ_CONFIG_FILE": str(home / "rabbitmq"),
            "RABBITMQ_CTL_DIST_PORT_MIN": (control_port := str(free_port())),
            "RABBITMQ_CTL_DIST_PORT_MAX": control_port,
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(home / "plugins"),
            "RABBITMQ_LOG_BASE": str(home / "log"),
            "RABBITMQ_MNESIA_BASE": str(home / "data"),
            "RABBITMQ_NODENAME": self.node,
            "RABBITMQ_NODE_IP_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODE_PORT": str(self.port),
        }  # fmt: skip
        for name in self._erlang:
            self._environment[name] += " -kernel inet_dist_use_interface {127,0,0,1}"
        # Erlang's own port mapper would be a daemon that outlives the test.
        self._mapper = None if self._peer else self._launch("epmd")
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()
        if self._mapper:
            _end_group(self._mapper)
        self._home.cleanup()

    def _launch(self, program):
        return subprocess.Popen(
            [program], env=self._environment, stdout=subprocess.DEVNULL, start_new_session=True
        )

    def start(self):
        self._process = self._launch(self._server)

    def kill(self):
        _end_group(self._process)

    def control(self, *arguments):
        command = [self._server.with_name("rabbitmqctl"), "--quiet", *arguments]
        return subprocess.check_output(command, env=self._environment, text=True)


def _end_group(process):
    if process.returncode is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _kind_of_broker():
    server = os.environ.get("CODEDCAST_TEST_SERVER")
    if not server and (image := find_image()):
        return functools.partial(ContainerBroker, image)
    server = server or shutil.which("rabbitmq-server")
    if not server:
        pytest.skip(HOW_TO_GET_ONE)
    # Debian's wrapper would run the system's own node, under another account.
    unwrapped = "/usr/lib/rabbitmq/bin/rabbitmq-server"
    return functools.partial(
        LocalBroker, unwrapped if server == "/usr/sbin/rabbitmq-server" else server
    )


@contextlib.contextmanager
def own_broker():
    """A broker that a test may kill, start again, and starve or reconfigure through `control`."""
    with _kind_of_broker()() as broker:
        broker.wait()
        yield broker


@contextlib.contextmanager
def own_cluster(size):
    """The nodes of one broker."""
    make = _kind_of_broker()
    with contextlib.ExitStack() as stack:
        if make.func is ContainerBroker:
            os.environ.setdefault("TESTCONTAINERS_RYUK_DISABLED", "true")
            make = functools.partial(make, network=stack.enter_context(Network()))
        first = stack.enter_context(make())
        others = [stack.enter_context(make(peer=first)) for _ in range(size - 1)]
        first.wait()
        for node in others:
            node.wait()
            node.control("stop_app")
            node.control("join_cluster", first.node)
            node.control("start_app")
        yield [first, *others]


def any_broker():
    url = os.environ.get("CODEDCAST_TEST_BROKER")
    return contextlib.nullcontext(GivenBroker(url)) if url else own_broker()
