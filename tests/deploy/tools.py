"""What the Compose and Kubernetes tests share."""

import io
import json
import math
import os
import re
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
import yaml

from codedcast.examples import feeder, paper
from tests.support.brokers import PUBLIC_IMAGE, find_image

ROOT = Path(__file__).parents[2]
MONITORING = ROOT / "k8s/components/monitoring"
DASHBOARD = MONITORING / "grafana/dashboards/codedcast.json"
IMAGE = "codedcast:test"
PUBLIC_IMAGES = {
    "PYTHON_IMAGE": "python:3.11-slim",
    "RABBITMQ_IMAGE": PUBLIC_IMAGE,
    "PROMETHEUS_IMAGE": "prom/prometheus:v3.5.0",
}


def run(*command, status=0, **options):
    options = {"capture_output": True, "text": True, "cwd": ROOT} | options
    done = subprocess.run(list(map(str, command)), **options)
    assert done.returncode == status, f"{command}\n{done.stdout}\n{done.stderr}"
    return done


def base_image(variable):
    """The image that the variable names, or the public one, under any prefix."""
    wanted = os.environ.get(variable) or PUBLIC_IMAGES[variable]
    return find_image(wanted) or pytest.skip(
        f"Docker can't provide {wanted}: start it, or set {variable}"
    )


def expected_results(length=feeder.LENGTH):
    """The paper's example, with no plan and none of codedcast's arithmetic."""
    return paper.DEMANDS @ paper.library(length) ** 3 % 11


def expected_private_result():
    row = (ROOT / "k8s/components/example/demands.csv").read_text().split()[-1].split(",")
    assert row[0] == feeder.PRIVATE_USER
    return np.array(row[1:], int) @ paper.library(feeder.LENGTH) ** 3 % 11


def arrays_in(archive):
    """Each job's result, from a tar of a user's folder."""
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        return {
            Path(member.name).stem: np.load(io.BytesIO(files.extractfile(member).read()))
            for member in files
            if member.name.endswith(".npy")
        }


def dashboard_queries():
    page = json.loads(DASHBOARD.read_text())
    targets = [target for panel in page["panels"] for target in panel.get("targets", ())]
    return [target["expr"].replace("$__range", "15m") for target in targets]


def alert_rules():
    groups = yaml.safe_load((MONITORING / "prometheus/alerts.yml").read_text())["groups"]
    return [rule for group in groups for rule in group["rules"]]


def silent_queries(values_of):
    """Those of the dashboard, the alerts' metrics and the autoscaler that give no number."""
    expressions = " ".join(rule["expr"] for rule in alert_rules())
    metrics = set(re.findall(r"\b[a-z]+(?:_[a-z]+)+\b(?!\()", expressions))
    scaler = yaml.safe_load((ROOT / "k8s/components/autoscaling/scaler.yaml").read_text())
    queries = [*dashboard_queries(), *metrics, scaler["spec"]["triggers"][0]["metadata"]["query"]]
    assert len(metrics) >= 5
    assert len(queries) > 25
    return [query for query in queries if not any(map(math.isfinite, values_of(query)))]


def values_in(answer):
    return [float(series["value"][1]) for series in answer["data"]["result"]]
