"""A real RabbitMQ: the one named in the environment, a container, or a local server."""

import contextlib
import os
import secrets
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

import docker
import pika
import pytest
from testcontainers.core.container import DockerContainer

from tests.support.waiting import free_port, wait_for

PUBLIC_IMAGE = "rabbitmq:4-management"
HOW_TO_GET_ONE = (
    "no broker: set CODEDCAST_TEST_BROKER to an amqp:// URL, start Docker, "
    "or put rabbitmq-server on PATH"
)


def answers(url):
    try:
        connection = pika.Connection(pika.URLParameters(url))
    except Exception:
        return False
    connection.close()
    return True


def find_image():
    """An image that Docker has or can pull, under any prefix, or None."""
    try:
        with contextlib.closing(docker.from_env()) as client:
            wanted = os.environ.get("RABBITMQ_IMAGE", PUBLIC_IMAGE)
            tags = [tag for image in client.images.list() for tag in image.tags]
            local = [tag for tag in tags if tag == wanted or tag.endswith(f"/{wanted}")]
            return local[0] if local else client.images.pull(wanted) and wanted
    except docker.errors.DockerException:
        return None


class GivenBroker:
    """Someone else's broker, which tests may use but not disturb."""

    def __init__(self, url):
        self.url = url


class _OwnBroker:
    """A broker with one account, on a loopback port that it keeps when it is restarted."""

    def __init__(self):
        self.port, self.password = free_port(), secrets.token_hex(8)
        self.url = f"amqp://test:{self.password}@127.0.0.1:{self.port}"
        self.account = {"RABBITMQ_DEFAULT_USER": "test", "RABBITMQ_DEFAULT_PASS": self.password}

    def wait(self):
        wait_for(lambda: answers(self.url), "the broker", 120)


class ContainerBroker(_OwnBroker):
    def __init__(self, image):
        super().__init__()
        # The test removes its own container, and the reaper's image may not be at hand.
        os.environ.setdefault("TESTCONTAINERS_RYUK_DISABLED", "true")
        self.container = DockerContainer(image, user="rabbitmq").with_envs(**self.account)
        self.container.ports["5672/tcp"] = ("127.0.0.1", self.port)

    def __enter__(self):
        self.container.start()
        return self

    def __exit__(self, *_):
        self.container.stop()

    def control(self, *arguments):
        status, output = self.container.exec(["rabbitmqctl", "--quiet", *arguments])
        assert status == 0, output
        return output.decode()


class LocalBroker(_OwnBroker):
    def __init__(self, server):
        super().__init__()
        self._server = Path(server)

    def __enter__(self):
        self._home = tempfile.TemporaryDirectory()
        home = Path(self._home.name)
        (home / "plugins").write_text("[].")
        self._mapper_port = str(free_port())
        self._environment = os.environ | self.account | {
            "HOME": str(home),
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": self._mapper_port,
            "RABBITMQ_CONFIG_FILE": str(home / "rabbitmq"),
            "RABBITMQ_DIST_PORT": str(free_port()),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(home / "plugins"),
            "RABBITMQ_LOG_BASE": str(home / "log"),
            "RABBITMQ_MNESIA_BASE": str(home / "data"),
            "RABBITMQ_NODENAME": f"test{self.port}@localhost",
            "RABBITMQ_NODE_IP_ADDRESS": "127.0.0.1",
            "RABBITMQ_NODE_PORT": str(self.port),
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-kernel inet_dist_use_interface {127,0,0,1}",
        }  # fmt: skip
        quiet = {"env": self._environment, "stdout": subprocess.DEVNULL, "start_new_session": True}
        self._processes = [
            subprocess.Popen(["epmd"], **quiet),
            subprocess.Popen([self._server], **quiet),
        ]
        return self

    def __exit__(self, *_):
        for process in self._processes:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        self._home.cleanup()

    def control(self, *arguments):
        command = [self._server.with_name("rabbitmqctl"), "--quiet", *arguments]
        return subprocess.check_output(command, env=self._environment, text=True)


@contextlib.contextmanager
def own_broker():
    """A broker that a test may stop, starve or reconfigure through `control`."""
    server = os.environ.get("CODEDCAST_TEST_SERVER")
    if not server and (image := find_image()):
        broker = ContainerBroker(image)
    elif server := server or shutil.which("rabbitmq-server"):
        # Debian's wrapper would run the system's own node, under another account.
        unwrapped = Path("/usr/lib/rabbitmq/bin/rabbitmq-server")
        broker = LocalBroker(unwrapped if server == "/usr/sbin/rabbitmq-server" else server)
    else:
        pytest.skip(HOW_TO_GET_ONE)
    with broker:
        broker.wait()
        yield broker


def any_broker():
    url = os.environ.get("CODEDCAST_TEST_BROKER")
    return contextlib.nullcontext(GivenBroker(url)) if url else own_broker()
