"""One stack serves all of these tests, because it takes a while to start."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import codedcast
from codedcast.examples import feeder
from tests.deploy import remote
from tests.deploy.stack import Stack
from tests.deploy.tools import expected_private_result, expected_results, run, silent_queries
from tests.support.processes import cli
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.docker, pytest.mark.timeout(900)]

LENGTH = 400_000
RATE = 12
PROBE = "exec 3<>/dev/tcp/127.0.0.1/9100; printf 'GET /%s HTTP/1.0\r\n\r\n' $0 >&3; cat <&3"
COUNTERS = {
    "transmissions": "codedcast_transmissions_total",
    "planned": 'codedcast_planned_transmissions_total{scheme="chosen"}',
    "deliveries": "codedcast_deliveries_total",
    "transmitted_bytes": "codedcast_transmitted_bytes_total",
    "workers_bytes": "codedcast_worker_sent_bytes_total",
    "file_bytes": "codedcast_file_bytes_total",
    "broker_bytes": "rabbitmq_message_size_bytes_sum",
}
SCRIPT = """
import sys
import numpy as np
import codedcast

@codedcast.subfunction
def scaled(file):
    return {factor} * np.full(2, file)

if __name__ == "__main__":
    print(codedcast.run([[1, 2]], [3.0, 4.0], scaled, broker=open(sys.argv[1]).read())[0])
"""


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    if not shutil.which("docker") or subprocess.call(["docker", "compose", "version"]):
        pytest.skip("needs the docker command with its compose plugin")
    stack = Stack(tmp_path_factory.mktemp("stack"))
    try:
        stack.start()
        # Users who start late are served apart, so the first jobs may send more.
        wait_for(lambda: "took 12 transmissions" in stack.compose("logs", "feeder"), "a whole job")
        stack.compose("stop", "feeder")
        yield stack
    finally:
        (stack.folder / "stack.log").write_text(stack.compose("logs", "--tail", "200"))
        stack.make("clean-stack")


def inspect(*containers):
    return json.loads(run("docker", "inspect", *containers).stdout)


def run_example(stack, length):
    with codedcast.connect(stack.client_file.read_text()) as cluster:
        job = feeder.open_example(cluster, length)
        report = job.result().report
    for user, expected in zip(feeder.USERS, expected_results(length), strict=True):
        np.testing.assert_array_equal(stack.results_of(user)[job.id], expected)
    return report


def test_the_feeders_jobs_reach_all_six_users(stack):
    jobs = re.findall(r"job (\S+) took 12 transmissions", stack.compose("logs", "feeder"))
    assert jobs
    for user, expected in zip(feeder.USERS, expected_results(), strict=True):
        results = stack.results_of(user)
        for job in jobs:
            np.testing.assert_array_equal(results[job], expected)


def test_the_private_user_gets_one_vector_a_job_from_the_gateway(stack):
    stack.wait_for_scrapes(3)
    results = stack.results_of(feeder.PRIVATE_USER)
    assert results
    for result in results.values():
        np.testing.assert_array_equal(result, expected_private_result())
    assert stack.values_of('codedcast_delivered_bytes_total{role="gateway"}') > [0]
    # On a starved machine the gateway may lose its lease, and the master's own then takes over.
    sent = stack.values_of("sum(codedcast_forwarded_bytes_total)")
    received = stack.values_of('codedcast_delivered_bytes_total{role="private-user"}')
    assert sent == received == [len(results) * result.nbytes]


@pytest.fixture(scope="module")
def uploaded(stack):
    """Once the master has the library, only workers' files and transmissions are large."""
    run_example(stack, LENGTH)


@pytest.mark.usefixtures("uploaded")
@pytest.mark.parametrize("workers", [3, 1, 5])
def test_counts_agree_with_the_plan_and_with_the_broker(stack, workers):
    def read_counters():
        stack.wait_for_scrapes(workers)
        return {name: sum(stack.values_of(query)) for name, query in COUNTERS.items()}

    stack.scale(workers)
    before = read_counters()
    report = run_example(stack, LENGTH)
    counted = {name: value - before[name] for name, value in read_counters().items()}

    assert stack.values_of("codedcast_workers") == [workers]
    assert counted["transmissions"] == counted["planned"] == report.rate == RATE
    assert counted["deliveries"] == report.deliveries == 36
    assert counted["transmitted_bytes"] == counted["workers_bytes"] == RATE * LENGTH
    assert len(stack.values_of("codedcast_worker_uplink_bytes_per_second")) == workers
    overhead = counted["broker_bytes"] - counted["transmitted_bytes"] - counted["file_bytes"]
    assert 0 < overhead < LENGTH / 2  # One uncounted transmission would be twice this.


def test_every_query_gives_data(stack):
    run_example(stack, feeder.LENGTH)
    stack.wait_for_scrapes(len(stack.containers("worker")))
    assert silent_queries(stack.values_of) == []


def test_containers_are_confined_and_no_password_leaks(stack):
    containers = inspect(*stack.compose("ps", "--all", "--quiet").split())
    for container in containers:
        assert container["Config"]["User"] not in ("", "0", "root")
        assert container["HostConfig"]["ReadonlyRootfs"]
    services = json.loads(stack.compose("config", "--format", "json"))["services"]
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 3

    files = list(stack.client_file.parent.glob("*.url"))
    passwords = {re.search(r":([^:]+)@", file.read_text())[1] for file in files}
    assert len(passwords) == len(files) >= 10
    assert stack.client_file.parent.stat().st_mode & 0o077 == 0
    visible = stack.compose("logs") + json.dumps(containers)
    assert not [password for password in passwords if password in visible]


def test_mounts_are_labelled_copies(stack):
    services = json.loads(stack.compose("config", "--format", "json"))["services"].values()
    binds = [it for service in services for it in service["volumes"] if it["type"] == "bind"]
    assert len(binds) > len(services)
    for bind in binds:
        assert (bind["bind"]["selinux"], bind["read_only"]) == ("z", True)
        assert Path(bind["source"]).is_relative_to(stack.folder)


def test_the_broker_raises_its_limit_of_open_files(stack):
    (broker,) = inspect(*stack.containers("broker"))
    start = broker["Config"]["Cmd"][-1].replace("exec rabbitmq-server", "ulimit -Sn")
    low = "--rm", "--ulimit", "nofile=1024:9000", broker["Image"]
    assert run("docker", "run", *low, "sh", "-c", start).stdout == "9000\n"


def test_a_name_stays_text_from_make_to_the_broker(stack):
    name = "Zoë o'x $(HOME) `id`; a.b/c"
    path = stack.make("user", f"NAME={name}").stdout.partition("The URL is in ")[2].strip()
    url = Path(path).read_text()
    assert f"{name!r} may act as user\n" in cli("doctor", "--broker", url).stdout
    assert "taken by a user" in stack.make("client", f"NAME={name}", status=2).stderr
    stack.make("revoke", f"NAME={name}")
    assert "refused the login" in cli("doctor", "--broker", url, status=3).stdout


def test_make_up_gives_workers_a_script_and_then_its_edits(stack, tmp_path):
    script = tmp_path / "my.py"
    master = stack.containers("master")
    for factor, expected in (1, "[11. 11.]"), (10, "[110. 110.]"):
        script.write_text(SCRIPT.format(factor=factor))
        printed = stack.make("up", f"MODULE={script}", "WORKERS=1").stdout
        (url_file,) = re.findall(r"Client URL +in (.*)", printed)
        assert run(sys.executable, script, url_file).stdout.strip() == expected
    assert stack.containers("master") == master
    doctor = cli("doctor", "--broker-file", stack.client_file).stdout
    assert [line.split()[0] for line in doctor.splitlines()] == ["ok"] * 6
    assert "my:scaled (1)" in doctor


def test_a_worker_at_another_site_joins_over_tls_with_its_own_data(stack, tmp_path):
    (module := tmp_path / "lab.py").write_text(remote.MODULE)
    near = remote.write_files(tmp_path / "o'x $HOME, a", a=1)
    far = remote.write_files(tmp_path / "far", b=2)
    stack.make("up", "TLS_HOST=127.0.0.1", "WORKERS=1", f"MODULE={module}", f"DATA=scans={near}")
    printed = stack.make("worker", "NAME=lab").stdout
    ca_file, url_file = re.findall(r" is in (.*)", printed)
    assert Path(url_file).read_text().startswith("amqps://lab:")
    plain = Path(url_file).read_text().replace("amqps:", "amqp:")
    cli("doctor", "--broker", plain, status=3)

    with (
        remote.remote_worker(url_file, ca_file, module, "--name=lab", f"--data=scans={far}"),
        codedcast.connect(stack.client_file.read_text()) as cluster,
    ):
        wait_for(lambda: len(cluster.overview().workers) == 2, "the remote worker")
        states = {member.name: member.state for member in cluster.overview().members}
        assert (states["stack"], states["lab"]) == ("present", "waiting")
        stack.compose("exec", "-T", "master", "codedcast", "datasets", "add", "scans", "lab")
        job = cluster.submit({"ana": {"a": 1, "b": 10}}, codedcast.dataset("scans"), "lab:doubled")
        assert job.result(120)["ana"].tolist() == [42, 42]


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("MODULE=absent.py", "no such file"),
        ("DATA=scans=absent", "no such folder"),
        ("DATA=docs", "takes NAME=FOLDER"),
        ("DATA=a=docs a=k8s", "two datasets"),
        ("TLS_HOST=a:1", "must be a host name"),
    ],
)
def test_a_bad_setting_is_refused_before_anything_changes(stack, setting, cause):
    def files():
        paths = stack.folder.rglob("*")
        return {it: (it.stat().st_mode, it.is_file() and it.read_bytes()) for it in paths}

    before = files()
    assert cause in stack.make("up", setting, status=2).stderr
    assert files() == before


def test_a_broker_outage_makes_services_unready_but_not_dead(stack):
    services = stack.containers("master", "worker", "gateway", "user-0")

    def probe(path):
        answers = (run("docker", "exec", it, "bash", "-c", PROBE, path).stdout for it in services)
        return {answer.split()[1] for answer in answers}

    starts = [it["State"]["StartedAt"] for it in inspect(*services)]
    stack.compose("kill", "broker")
    wait_for(lambda: probe("readyz") == {"503"}, "all to be unready")
    assert probe("healthz") == {"200"}
    stack.compose("start", "broker")
    wait_for(lambda: probe("readyz") == {"200"}, "all to be ready", 180)
    run_example(stack, feeder.LENGTH)
    assert [it["State"]["StartedAt"] for it in inspect(*services)] == starts


def test_services_exit_cleanly(stack):
    services = stack.containers("master", "worker", "gateway", "user-0")
    run("docker", "stop", *services)
    assert {it["State"]["ExitCode"] for it in inspect(*services)} == {0}
