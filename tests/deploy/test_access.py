"""The accounts' rights, on a broker of the test's own that has the deployments' settings."""

import asyncio
import contextlib
import os
from pathlib import Path

import numpy as np
import pika
import pytest
import trustme
from testcontainers.core.container import DockerContainer

import codedcast
from codedcast.transport import amqp
from codedcast.transport.probe import probe
from codedcast.transport.topology import HEARS_FROM, MASTER_QUEUE, exchange_of
from codedcast.wire import pb
from codedcast.wire.arrays import unpack_vector
from codedcast.wire.packet import Packet
from tests.deploy.tools import ROOT, base_image, run
from tests.support.functions import ramp
from tests.support.processes import Deployment, cli
from tests.support.waiting import free_port, wait_for

pytestmark = pytest.mark.docker

DEMANDS = {"ana": [1, 2, 3], "bo": [2, 4, 6], "shy": [3, 6, 9], "outsider": [1, 1, 1]}
ROLES = {"master": "master", "worker": "worker", "gateway": "gateway", "me": "client"}
ROLES |= dict.fromkeys(DEMANDS, "user")
ASSIGNMENT = Packet(pb.Assign(job="forged", task=1)).frame()
TRANSMISSION = Packet(pb.Chunk(attempt=1, dtype="<f8", length=1), bytes(8)).frame()


class Site:
    """A broker that speaks only TLS, and its accounts."""

    def __init__(self, folder):
        self.folder, self.port = folder, free_port()
        self.ca_file = str(folder / "ca.crt")
        authority = trustme.CA()
        certificate = authority.issue_cert("127.0.0.1")
        authority.cert_pem.write_to_path(self.ca_file)
        certificate.cert_chain_pems[0].write_to_path(folder / "tls.crt")
        certificate.private_key_pem.write_to_path(folder / "tls.key")
        wanted = (f"{role}:{name}" for name, role in ROLES.items())
        cli("accounts", folder, "--create-vhost", "--at", f"amqps://127.0.0.1:{self.port}", *wanted)

        os.environ.setdefault("TESTCONTAINERS_RYUK_DISABLED", "true")
        self.container = DockerContainer(base_image("RABBITMQ_IMAGE"), user="rabbitmq")
        self.container.with_env("RABBITMQ_NODENAME", "rabbit@localhost")
        self.container.ports["5671/tcp"] = ("127.0.0.1", self.port)
        mounts = {folder / name: f"/tls/{name}" for name in ("ca.crt", "tls.crt", "tls.key")}
        mounts[folder / "definitions.json"] = "/accounts/definitions.json"
        for path in mounts:
            path.chmod(0o644)
        mounts[ROOT / "k8s/base/enabled_plugins"] = "/etc/rabbitmq/enabled_plugins"
        mounts[ROOT / "k8s/base/rabbitmq.conf"] = "/etc/rabbitmq/conf.d/20.conf"
        mounts[ROOT / "k8s/components/tls/tls.conf"] = "/etc/rabbitmq/conf.d/30.conf"
        for path, inside in mounts.items():
            self.container.with_volume_mapping(str(path), inside)

    def file_of(self, name):
        return self.folder / f"{ROLES[name]}.{name}.url"

    def url_of(self, name):
        return self.file_of(name).read_text().strip()

    def login_of(self, name):
        """For `Deployment`."""
        return {"url": self.url_of(name), "environment": {"CODEDCAST_CA_FILE": self.ca_file}}

    def control(self, *arguments):
        container = self.container.get_container_id()
        return run("docker", "exec", container, "rabbitmqctl", "--silent", *arguments).stdout

    def refusal(self, name, act):
        """The code with which the broker closes a channel after `act`, or None."""

        async def attempt():
            async with amqp.connect(amqp.Broker(self.url_of(name), self.ca_file)) as connection:
                channel = await amqp.open_channel(connection)
                act(channel.pika)
                await channel.call(channel.pika.basic_qos, prefetch_count=1)

        try:
            return asyncio.run(attempt())
        except pika.exceptions.ChannelClosedByBroker as error:
            return error.reply_code


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    site = Site(tmp_path_factory.mktemp("site"))
    with site.container, Deployment(None, site.folder) as services:
        site.services = services
        site.master = services.master(**site.login_of("master"))
        wait_for(site.master.is_ready, "the broker and the master", 180)
        services.worker(**site.login_of("worker"))
        services.start("gateway", **site.login_of("gateway"))
        for name, weights in DEMANDS.items():
            services.user(name, weights, *["--shared"] * (name != "shy"), **site.login_of(name))
        for process in services.processes:
            process.ready()
        yield site


@pytest.fixture(scope="module")
def queues(site):
    listed = site.control("list_queues", "name")
    return {name.split(".")[2]: name for name in listed.split() if name != MASTER_QUEUE}


def publish(exchange, key, body, **properties):
    return lambda it: it.basic_publish(exchange, key, body, pika.BasicProperties(**properties))


def consume(queue):
    return lambda channel: channel.basic_consume(queue, lambda *_: None)


def test_a_user_can_read_only_its_own_queue(site, queues):
    assert site.refusal("ana", consume(queues["ana"])) is None
    for queue in queues["bo"], queues["worker"], MASTER_QUEUE:
        assert site.refusal("ana", consume(queue)) == amqp.ACCESS_REFUSED
    assert site.refusal("ana", lambda it: it.queue_purge(queues["bo"])) == amqp.ACCESS_REFUSED


@pytest.mark.parametrize("name", ["ana", "worker", "gateway", "me"])
def test_only_the_master_declares_binds_and_deletes(site, queues, name):
    own = queues.get(name, "codedcast.client.me.any")
    for act in (
        lambda it: it.queue_bind(own, exchange_of("worker"), "user.bo"),
        lambda it: it.exchange_bind(exchange_of(ROLES[name]), exchange_of("master"), "user.bo"),
        lambda it: it.queue_declare(f"{own}2", durable=True),
        lambda it: it.queue_declare("", exclusive=True),
        lambda it: it.queue_delete(queues["bo"]),
    ):
        assert site.refusal(name, act) == amqp.ACCESS_REFUSED


@pytest.mark.parametrize("name", ["ana", "gateway", "me"])
def test_assignments_and_transmissions_cannot_be_forged(site, queues, name):
    worker = address_of(queues["worker"])
    for act in (
        publish(exchange_of("master"), worker, ASSIGNMENT, reply_to="master", user_id=name),
        publish(exchange_of("worker"), "user.bo", TRANSMISSION, reply_to=worker, user_id=name),
        publish("", queues["bo"], TRANSMISSION, reply_to=worker, user_id=name),
    ):
        assert site.refusal(name, act) == amqp.ACCESS_REFUSED


@pytest.mark.parametrize("name", ["ana", "worker", "me"])
def test_only_a_gateway_can_send_a_result(site, name):
    result = publish(exchange_of("gateway"), "user.bo.1", b"", reply_to=f"gateway.{name}.1")
    assert site.refusal(name, result) == amqp.ACCESS_REFUSED
    assert site.refusal("gateway", result) is None


def test_a_gateway_can_read_no_other_queue(site, queues):
    for queue in queues["ana"], queues["worker"], queues["master"], MASTER_QUEUE:
        assert site.refusal("gateway", consume(queue)) == amqp.ACCESS_REFUSED


def test_a_user_cannot_pose_as_another_sender(site):
    def tell_master(**properties):
        message = Packet(pb.Presence()).frame()
        return site.refusal("ana", publish(exchange_of("user"), "master", message, **properties))

    def rejected():
        return site.master.metric("codedcast_malformed_messages_total")

    before = rejected()
    assert tell_master(reply_to="user.bo.1", user_id="bo") == pika.spec.PRECONDITION_FAILED
    assert tell_master(reply_to="user.ana.1", user_id="ana") is None
    tell_master(reply_to="user.bo.1")
    for sender in "user.bo.1", "worker.ana.x", "gateway.ana.x", "master":
        tell_master(reply_to=sender, user_id="ana")
    wait_for(lambda: rejected() >= before + 5, "the master to drop them")
    assert rejected() == before + 5


def test_an_import_leaves_an_existing_virtual_host_as_it_is(site, tmp_path):
    metadata = "--description", "ours", "--tags", "paid", "--default-queue-type", "quorum"
    site.control("add_vhost", "old", *metadata)
    at = f"amqps://127.0.0.1:{site.port}/old"
    url = Path(cli("accounts", tmp_path, "--at", at, "master:second").stdout.strip()).read_text()
    (tmp_path / "definitions.json").chmod(0o644)
    run("docker", "cp", tmp_path / "definitions.json", f"{site.container.get_container_id()}:/tmp")
    site.control("import_definitions", "/tmp/definitions.json")

    def has_rights():
        with contextlib.suppress(codedcast.BrokerError):
            return asyncio.run(probe(amqp.Broker(url, site.ca_file))).roles

    wait_for(has_rights, "the import")
    listed = site.control("list_vhosts", "name", "description", "tags", "default_queue_type")
    assert "old\tours\t[paid]\tquorum" in listed.splitlines()


def test_each_way_of_being_refused_has_its_own_error(site, tmp_path):
    url, stranger = site.url_of("me"), tmp_path / "stranger.pem"
    trustme.CA().cert_pem.write_to_path(stranger)
    password = url.partition("me:")[2].partition("@")[0]
    for broker, authority, cause in (
        (url.replace(password, password[::-1]), site.ca_file, "the password is wrong"),
        (f"amqps://guest:guest@127.0.0.1:{site.port}", site.ca_file, "refused the login 'guest'"),
        (url, stranger, "certificate of the broker .* is not trusted"),
        (url, None, "certificate of the broker .* is not trusted"),
        (url.replace("127.0.0.1", "localhost"), site.ca_file, "not trusted .Hostname mismatch"),
        (site.url_of("ana"), site.ca_file, "'ana' lacks rights for this role"),
    ):
        with pytest.raises(codedcast.BrokerError, match=cause) as refusal:
            codedcast.connect(broker, ca_file=authority and str(authority))
        assert password not in str(refusal.value)
        assert password[::-1] not in str(refusal.value)


@pytest.mark.parametrize("name", ["me", "ana", "worker", "gateway"])
def test_doctor_names_an_accounts_one_role(site, name):
    login = "--broker-file", site.file_of(name), "--ca-file", site.ca_file
    lines = cli("doctor", *login).stdout.splitlines()
    checks = ["broker", "login", "master", "workers", "datasets", "versions"]
    assert [it.split()[1] for it in lines] == checks
    assert lines[1].endswith(f"{name!r} may act as {ROLES[name]}")


def address_of(queue):
    return queue.removeprefix("codedcast.").rpartition(".")[0]


async def overhear(site, queues, work):
    """What `work` returns, and the headers of all that was sent to each user meanwhile."""
    inboxes = {name: asyncio.Queue() for name in DEMANDS}
    async with amqp.connect(amqp.Broker(site.url_of("master"), site.ca_file)) as connection:
        channel = await amqp.open_channel(connection)
        raw = channel.pika
        for name, inbox in inboxes.items():
            tap = f"codedcast.tap.{name}"
            await channel.call(raw.queue_declare, tap, exclusive=True)
            bindings = dict.fromkeys(HEARS_FROM["user"], address_of(queues[name])) | {"user": "end"}
            for role, key in bindings.items():
                await channel.call(raw.queue_bind, tap, exchange_of(role), key)
            raw.basic_consume(tap, lambda *message, to=inbox: to.put_nowait(message[-1]))
        outcome = await asyncio.to_thread(work)
        raw.basic_publish(exchange_of("user"), "end", b"end")
        heard = {name: [] for name in DEMANDS}
        for name, inbox in inboxes.items():
            while (body := await inbox.get()) != b"end":
                if body:  # A welcome has none.
                    heard[name].append(Packet.parse(body).header)
    return outcome, heard


def test_users_hear_only_what_is_theirs(site, queues):
    invited, files = ["ana", "bo", "shy"], [1, 2, 3]

    def work():
        with codedcast.connect(site.url_of("me"), ca_file=site.ca_file) as cluster:
            job = cluster.open(invited, files, ramp, capacity=3, fanout=3)
            # The demands are multiples of each other, so one transmission could serve all three.
            assert job.result().report.transmissions == 2
            return job

    job, heard = asyncio.run(overhear(site, queues, work))

    def headers(name, kind):
        return [header for header in heard[name] if isinstance(header, kind)]

    def transmissions(name):
        chunks = headers(name, pb.Chunk)
        return {(it.attempt, at) for it in chunks for at in unpack_vector(it.transmissions)}

    assert heard["outsider"] == []
    assert transmissions("ana") == transmissions("bo") != set()
    assert headers("shy", pb.Chunk | pb.Decoding) == []
    for name, hidden in ("ana", b"shy"), ("shy", b"ana"):
        assert not [it for it in heard[name] if hidden in it.SerializeToString()]
    for name in "ana", "bo":
        assert {it.weights.columns for it in headers(name, pb.Decoding)} == {1}
    for name in invited:
        result = np.load(site.services.results_of(name) / f"{job.id}.npy")
        np.testing.assert_allclose(result, np.dot(DEMANDS[name], list(map(ramp, files))))
