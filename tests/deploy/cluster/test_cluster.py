"""These run in order, on one deployment."""

import json
import os
from urllib.parse import quote

import numpy as np
import pytest
import trustme
import yaml

from codedcast.examples.feeder import USERS
from tests.deploy.manifests import VARIANTS, render, write_overlay
from tests.deploy.stack import make
from tests.deploy.tools import arrays_in, expected_results, silent_queries, values_in
from tests.support.waiting import wait_for

pytestmark = [pytest.mark.k8s, pytest.mark.timeout(900)]

SERVICES = "deployment/master", "deployment/worker", "statefulset/user", "deployment/feeder"
OPEN = """
import sys, codedcast
from codedcast.examples import feeder, paper
with codedcast.connect(open("/account/url").read()) as cluster:
    files, limits = paper.library(feeder.LENGTH), dict(capacity=3, fanout=3, field="GF(11)")
    print(cluster.open(feeder.USERS, files, "risk:cube", params=sys.argv[1:], **limits).id)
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


def test_tls_and_monitoring_are_added_and_accounts_last(namespace, tmp_path):
    def change_account(target, name, **options):
        settings = {"NAMESPACE": namespace.name, "STACK_DIR": str(tmp_path)}
        make(target, f"NAME={name}", env=os.environ | settings, **options)

    def doctor(url, **options):
        return in_feeder(
            namespace, "codedcast", "doctor", "--broker-file", "/dev/stdin", input=url, **options
        )

    def values_of(query):
        address = f"http://prometheus:9090/api/v1/query?query={quote(query)}"
        answer = namespace("exec", "deployment/prometheus", "--", "wget", "-qO-", address)
        return values_in(json.loads(answer))

    namespace.wait(*SERVICES)
    change_account("k8s-user", "ana")
    url = (tmp_path / "user.ana.url").read_text()
    assert "'ana' may act as user" in doctor(url)

    authority = trustme.CA()
    certificate = authority.issue_cert("broker", f"broker.{namespace.name}.svc")
    parts = {
        "ca.crt": authority.cert_pem,
        "tls.crt": certificate.cert_chain_pems[0],
        "tls.key": certificate.private_key_pem,
    }
    literals = [f"--from-literal={name}={pem.bytes().decode()}" for name, pem in parts.items()]
    namespace("create", "secret", "generic", "broker-tls", *literals)
    namespace.apply(
        ["monitoring", "network-policy", "tls"], replicas=[{"name": "grafana", "count": 0}]
    )
    namespace.wait("deployment/broker")
    namespace("delete", "pods", "--selector", "app in (master,worker,user,feeder)")
    namespace.wait("deployment/prometheus", *SERVICES)

    check_results(namespace, open_job(namespace))
    url = url.replace("amqp://", "amqps://")
    assert "'ana' may act as user" in doctor(url)
    change_account("k8s-revoke", "ana")
    assert "refused the login" in doctor(url, status=3)
    wait_for(lambda: not silent_queries(values_of), "data for every query", 120)
