import pytest

from tests.deploy.manifests import VARIANTS, render, write_overlay
from tests.deploy.tools import PUBLIC_IMAGES, ROOT

pytestmark = pytest.mark.k8s


def pods_in(objects):
    kinds = "Deployment", "StatefulSet"
    workloads = [it for it in objects if it["kind"] in kinds]
    return {it["metadata"]["name"]: it["spec"]["template"]["spec"] for it in workloads}


@pytest.mark.parametrize("components", VARIANTS, ids="+".join)
def test_every_component_renders_confined_pods_and_no_secret(tmp_path, components):
    objects = render(write_overlay(tmp_path, components))
    pods = pods_in(objects)
    assert "Secret" not in {it["kind"] for it in objects}
    assert ("broker" in pods) == ("existing-broker" not in components)
    for name, pod in pods.items():
        assert pod["securityContext"]["runAsNonRoot"]
        assert pod["automountServiceAccountToken"] is False
        (container,) = pod["containers"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["resources"]["requests"].keys() == {"cpu", "memory"}
        assert container["readinessProbe"] != container.get("livenessProbe")
        variables = {it["name"] for it in container.get("env", ())}
        connects = name in ("master", "worker", "gateway", "user", "private-user", "feeder")
        assert ("CODEDCAST_CA_FILE" in variables) == (connects and "tls" in components)


@pytest.mark.parametrize("components", VARIANTS, ids="+".join)
def test_only_the_remote_component_opens_a_port_and_only_for_tls(tmp_path, components):
    objects = render(write_overlay(tmp_path, components))
    services = [it["spec"] for it in objects if it["kind"] == "Service"]
    opened = [port["targetPort"] for it in services if "type" in it for port in it["ports"]]
    assert opened == [5671] * ("remote" in components)
    policies = [it["spec"] for it in objects if it["kind"] == "NetworkPolicy"]
    for rule in (rule for policy in policies for rule in policy.get("ingress", ())):
        assert "from" in rule or ("remote" in components and rule["ports"] == [{"port": 5671}])


def test_compose_the_manifests_and_the_tests_name_the_same_images():
    pods = pods_in(render(ROOT / "k8s/overlays/monitored")).values()
    images = {pod["containers"][0]["image"] for pod in pods} - {"codedcast:local"}
    compose = (ROOT / "docker/compose.yaml").read_text()
    assert [image for image in images if f":-{image}}}" not in compose] == []
    assert {PUBLIC_IMAGES["RABBITMQ_IMAGE"], PUBLIC_IMAGES["PROMETHEUS_IMAGE"]} < images
