import os

import pytest

from tests.deploy.tools import IMAGE, ROOT, base_image, run

# These need a Kubernetes node. `make test-k8s` names the folder, which overrides this.
collect_ignore = ["cluster"]


@pytest.fixture(scope="session")
def image():
    settings = {"IMAGE": IMAGE, "PYTHON_IMAGE": base_image("PYTHON_IMAGE")}
    run(ROOT / "docker/stack", "image", env=os.environ | settings)
    return IMAGE
