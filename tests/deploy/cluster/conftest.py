"""A namespace of the tests' own, in the cluster of kubectl's current context."""

import json
import os
import re
import secrets
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.deploy.manifests import KUBECTL, kubectl, write_overlay
from tests.deploy.tools import ROOT, base_image, run

WORKER_IMAGE = "codedcast:test-functions"
STRICTLY = "--validate=strict", "--warnings-as-errors"


class Namespace:
    def __init__(self, folder, images):
        self.name, self.folder = f"codedcast-test-{secrets.token_hex(4)}", folder
        self._images = [
            {"name": name, "newName": image.rpartition(":")[0], "newTag": image.rpartition(":")[2]}
            for name, image in images.items()
        ]

    def __call__(self, *arguments, **options):
        return kubectl("--namespace", self.name, *arguments, **options)

    def apply(self, components=(), **settings):
        settings |= {"namespace": self.name, "images": self._images}
        self("apply", "-k", write_overlay(self.folder, components, "k8s", **settings), *STRICTLY)

    def wait(self, *workloads):
        for workload in workloads:
            self("rollout", "status", workload, "--timeout=400s")

    def pods(self, app):
        pods = json.loads(self("get", "pods", "--selector", f"app={app}", "-o", "json"))["items"]
        return {pod["metadata"]["name"]: pod for pod in pods}

    def node_address(self):
        address = '{.items[0].status.addresses[?(@.type=="InternalIP")].address}'
        return self("get", "nodes", "-o", f"jsonpath={address}").split()[0]

    def provide_volume(self, claim):
        """For a cluster on this machine that makes no volumes itself."""
        (state := self.folder / claim).mkdir()
        state.chmod(0o777)
        spec = {
            "capacity": {"storage": "10Gi"},
            "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": str(state)},
            "claimRef": {"namespace": self.name, "name": claim},
        }
        volume = {
            "apiVersion": "v1",
            "kind": "PersistentVolume",
            "metadata": {"name": f"{self.name}-{claim}"},
        }
        self("create", "-f", "-", input=json.dumps(volume | {"spec": spec}))

    def provide_dataset(self, **values):
        """A claim called dataset. A pod fills it, since the node may not share our folders."""
        if not kubectl("get", "storageclass", "-o", "name"):
            self.provide_volume("dataset")
        spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
        claim = {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": spec}
        self("create", "-f", "-", input=json.dumps(claim | {"metadata": {"name": "dataset"}}))
        pod = next(iter(self.pods("worker").values()))["spec"]
        code = f"import numpy as n\nfor k, v in {values}.items(): n.save('/d/' + k, [v * 1.0] * 2)"
        container = {key: pod["containers"][0][key] for key in ("name", "image", "securityContext")}
        container |= {
            "command": ["python", "-c", code],
            "volumeMounts": [{"name": "dataset", "mountPath": "/d"}],
        }
        spec = {
            "restartPolicy": "Never",
            "securityContext": pod["securityContext"] | {"fsGroup": 10001},
            "containers": [container],
            "volumes": [{"name": "dataset", "persistentVolumeClaim": {"claimName": "dataset"}}],
        }
        filler = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "fill"}, "spec": spec}
        self("create", "-f", "-", input=json.dumps(filler))
        self("wait", "pod/fill", "--for=jsonpath={.status.phase}=Succeeded", "--timeout=200s")


@pytest.fixture(scope="session")
def cluster():
    answers = shutil.which(KUBECTL[0]) and not subprocess.call([*KUBECTL, "get", "--raw=/readyz"])
    if not answers:
        pytest.skip("needs a cluster in kubectl's current context, or a wrapper named by KUBECTL")


@pytest.fixture(scope="session")
def worker_image(image, tmp_path_factory):
    """Built from the lines that the manual gives."""
    context = tmp_path_factory.mktemp("functions")
    (lines,) = re.findall(r"```dockerfile\n(.*?)```", (ROOT / "docs/deploy.md").read_text(), re.S)
    (context / "Dockerfile").write_text(lines.replace("codedcast:local", image))
    (context / "requirements.txt").write_text("numpy\n")
    shutil.copy(Path(__file__).with_name("held.py"), context / "risk.py")
    run("docker", "build", "--tag", WORKER_IMAGE, context)
    return WORKER_IMAGE


@pytest.fixture(scope="session")
def namespace(cluster, worker_image, tmp_path_factory):
    images = {
        "codedcast": worker_image,
        "rabbitmq": base_image("RABBITMQ_IMAGE"),
        "prom/prometheus": base_image("PROMETHEUS_IMAGE"),
    }
    if load := os.environ.get("KUBE_LOAD"):
        run(*shlex.split(load), *images.values())
    namespace = Namespace(tmp_path_factory.mktemp("overlay"), images)
    try:
        if not kubectl("get", "storageclass", "-o", "name"):
            namespace.provide_volume("master")
        namespace.apply()
        yield namespace
    finally:
        print(namespace("get", "pods"))
        # Pods first, because a namespace's own deletion waits out each one's grace period.
        namespace("delete", "deployments,statefulsets,pods", "--all", "--now", "--wait=false")
        volumes = [f"persistentvolume/{namespace.name}-{it}" for it in ("master", "dataset")]
        kubectl(
            "delete", f"namespace/{namespace.name}", *volumes, "--ignore-not-found", "--wait=false"
        )
