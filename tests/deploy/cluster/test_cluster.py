"""These run in order, on one deployment."""

import json
import os
import shlex
from urllib.parse import quote

import numpy as np
import pytest
import yaml

from codedcast.examples.feeder import USERS
from tests.deploy import remote
from tests.deploy.manifests import VARIANTS, render, write_overlay
from tests.deploy.stack import make
from tests.deploy.tools import (
    arrays_in,
    expected_private_result,
    expected_results,
    silent_queries,
    values_in,
)
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.k8s, pytest.mark.timeout(900)]

SERVICES = "deployment/master", "deployment/worker", "statefulset/user", "deployment/feeder"
SERVICES += "deployment/gateway", "deployment/private-user"
OPEN = """
import sys, codedcast
from codedcast.examples import feeder, paper
with codedcast.connect(open("/account/url").read()) as cluster:
    files, limits = paper.library(feeder.LENGTH), dict(capacity=3, fanout=3, field="GF(11)")
    print(cluster.open(feeder.USERS, files, "risk:cube", params=sys.argv[1:], **limits).id)
"""
CUBE = """
import codedcast
files, url = codedcast.dataset("data"), open("/account/url").read()
print(codedcast.run([[1, 10]], files, "risk:cube", params=[], broker=url)[0])
"""
DOUBLE = """
import codedcast
files = codedcast.dataset("scans")
print(codedcast.run([[1, 10]], files, "lab:doubled", broker=open("/account/url").read())[0])
"""


def in_feeder(namespace, *command, **options):
    pods = namespace.pods("feeder").items()
    (name,) = (name for name, pod in pods if "deletionTimestamp" not in pod["metadata"])
    return namespace("exec", "--stdin", name, "--", *command, **{"input": ""} | options)


def open_job(namespace, held_pods=()):
    return in_feeder(namespace, "python", "-c", OPEN, *held_pods).strip()


def check_results(namespace, job):
    in_feeder(namespace, "codedcast", "status", job, "--watch", "--broker-file", "/account/url")
    for user, expected in zip(USERS, expected_results(), strict=True):
        archive = namespace("exec", user, "--", "tar", "-cC", "/data", f"{job}.npy", text=False)
        np.testing.assert_array_equal(arrays_in(archive)[job], expected)


def test_every_component_passes_strict_validation(namespace, tmp_path):
    objects = {}
    for components in VARIANTS:
        for it in render(write_overlay(tmp_path, components, namespace=namespace.name)):
            # KEDA's kind is not in a bare cluster.
            if it["kind"] != "ScaledObject":
                objects[json.dumps(it)] = it
    checks = "--dry-run=server", "--validate=strict", "--warnings-as-errors"
    accepted = namespace("apply", *checks, "-f", "-", input=yaml.safe_dump_all(objects.values()))
    assert len(accepted.splitlines()) == len(objects)


def test_a_job_gives_right_results(namespace):
    namespace.wait(*SERVICES)
    check_results(namespace, open_job(namespace))


def test_the_private_user_gets_right_results(namespace):
    namespace.wait(*SERVICES)
    copy = "sh", "-c", "cd /data && tar -c *.npy"
    results = arrays_in(namespace("exec", "deployment/private-user", "--", *copy, text=False))
    assert results
    for result in results.values():
        np.testing.assert_array_equal(result, expected_private_result())


def test_a_job_outlives_a_rolling_restart_of_its_workers(namespace):
    namespace.wait(*SERVICES)
    old = namespace.pods("worker")
    job = open_job(namespace, held_pods=old)
    wait_for(lambda: "holding" in namespace("logs", "--selector", "app=worker"), "the job to begin")
    namespace("rollout", "restart", "deployment/worker")
    namespace.wait("deployment/worker")
    check_results(namespace, job)
    for app in "master", "worker", "user":
        for pod in namespace.pods(app).values():
            assert pod["status"]["containerStatuses"][0]["restartCount"] == 0


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    return tmp_path_factory.mktemp("secrets")


@pytest.fixture
def change(namespace, secrets):
    """Runs a make target on the tests' namespace."""
    settings = {"NAMESPACE": namespace.name, "STACK_DIR": str(secrets)}
    return lambda *arguments: make(*arguments, env=os.environ | settings)


def test_tls_and_monitoring_are_added_and_accounts_last(namespace, change, secrets):
    def doctor(url, **options):
        return in_feeder(
            namespace, "codedcast", "doctor", "--broker-file", "/dev/stdin", input=url, **options
        )

    def values_of(query):
        address = f"http://prometheus:9090/api/v1/query?query={quote(query)}"
        answer = namespace("exec", "deployment/prometheus", "--", "wget", "-qO-", address)
        return values_in(json.loads(answer))

    namespace.wait(*SERVICES)
    change("k8s-user", "NAME=ana")
    url = (secrets / "user.ana.url").read_text()
    assert "'ana' may act as user" in doctor(url)

    change("k8s-tls", f"TLS_HOST={namespace.node_address()}")
    namespace.provide_dataset(a=1, b=2)
    components = ["dataset", "monitoring", "network-policy", "remote", "tls"]
    namespace.apply(components, replicas=[{"name": "grafana", "count": 0}])
    namespace.wait("deployment/broker")
    namespace("delete", "pods", "--selector", "app notin (broker,prometheus,grafana)")
    namespace.wait("deployment/prometheus", *SERVICES)

    check_results(namespace, open_job(namespace))
    url = url.replace("amqp://", "amqps://")
    assert "'ana' may act as user" in doctor(url)
    change("k8s-revoke", "NAME=ana")
    assert "refused the login" in doctor(url, status=3)
    wait_for(lambda: not silent_queries(values_of), "data for every query", 120)


def test_workers_offer_the_mounted_dataset(namespace):
    assert in_feeder(namespace, "python", "-c", CUBE).strip() == "[81. 81.]"


def test_a_worker_outside_the_cluster_joins_over_tls(namespace, change, secrets, tmp_path):
    # A test cluster has no load balancer, so the worker goes to the port behind it.
    port = namespace("get", "service/broker-remote", "-o", "jsonpath={.spec.ports[0].nodePort}")
    change("k8s-worker", "NAME=lab", f"AT=amqps://{namespace.node_address()}:{port}")
    (module := tmp_path / "lab.py").write_text(remote.MODULE)
    login = secrets / "worker.lab.url", secrets / "tls/ca.crt"
    wrapper = shlex.split(os.environ.get("KUBE_RUN", ""))
    data = remote.write_files(tmp_path / "scans", a=1, b=2)
    with remote.remote_worker(*login, module, "--data", f"scans={data}", wrapper=wrapper):
        doctor = "codedcast", "doctor", "--broker-file", "/account/url"
        wait_for(lambda: "lab:doubled" in in_feeder(namespace, *doctor), "the remote worker")
        assert in_feeder(namespace, "python", "-c", DOUBLE).strip() == "[42. 42.]"
