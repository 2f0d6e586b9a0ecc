"""Overlays of the manifests, and kubectl."""

import os
import shlex
import shutil

import pytest
import yaml

from tests.deploy.tools import ROOT, run

KUBECTL = shlex.split(os.environ.get("KUBECTL") or "kubectl")
_COMPONENTS = {path.name for path in (ROOT / "k8s/components").iterdir()}
_ALL = ["example", *sorted(_COMPONENTS - {"example", "existing-broker"})]
VARIANTS = [[], *([name] for name in sorted(_COMPONENTS)), _ALL, [*_ALL, "existing-broker"]]


def kubectl(*arguments, **options):
    if not shutil.which(KUBECTL[0]):
        pytest.skip("needs kubectl, or a wrapper named by KUBECTL")
    return run(*KUBECTL, *arguments, **options).stdout


def write_overlay(folder, components, base="k8s/base", **settings):
    def path_to(name):
        return os.path.relpath(ROOT / name, folder.resolve())

    overlay = {
        "resources": [path_to(base)],
        "components": [path_to(f"k8s/components/{name}") for name in components],
    }
    (folder / "kustomization.yaml").write_text(yaml.safe_dump(overlay | settings))
    return folder


def render(folder):
    return list(yaml.safe_load_all(kubectl("kustomize", folder)))
