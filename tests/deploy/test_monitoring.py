import json
import re
import sys
from pathlib import Path

import pytest
import yaml

from tests.deploy.tools import DASHBOARD, MONITORING, alert_rules, base_image, run

CASES = Path(__file__).with_name("alerts_test.yml")


def test_the_committed_dashboard_is_what_its_source_gives(tmp_path):
    run(sys.executable, "k8s/dashboard.py", tmp_path / "fresh.json")
    assert DASHBOARD.read_text() == (tmp_path / "fresh.json").read_text(), "run `make dashboard`"


def test_no_headline_figure_needs_a_worker_to_be_scraped():
    figures = [p for p in json.loads(DASHBOARD.read_text())["panels"] if p["type"] == "stat"]
    queries = " ".join(target["expr"] for figure in figures for target in figure["targets"])
    of_the_master = {"planned_transmissions_total", "worker_sent_bytes_total"}
    assert set(re.findall(r"codedcast_(\w+)", queries)) == of_the_master


def test_each_alert_has_a_case_that_fires_it():
    tests = yaml.safe_load(CASES.read_text())["tests"]
    cases = [case for test in tests for case in test.get("alert_rule_test", ())]
    fired = {case["alertname"] for case in cases if case["exp_alerts"]}
    assert fired == {rule["alert"] for rule in alert_rules()}


@pytest.mark.docker
def test_promtool_passes_the_cases():
    mounts = f"--volume={MONITORING / 'prometheus'}:/rules:ro", f"--volume={CASES}:/cases.yml:ro"
    promtool = "--entrypoint=promtool", base_image("PROMETHEUS_IMAGE")
    done = run("docker", "run", "--rm", *mounts, *promtool, "test", "rules", "/cases.yml")
    assert "SUCCESS" in done.stdout
