import os

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """In CI, a test that lacks its broker or its Docker has failed."""
    report = yield
    needs_services = any(item.get_closest_marker(name) for name in ("broker", "docker", "k8s"))
    if report.skipped and needs_services and os.environ.get("CI"):
        report.outcome = "failed"
    return report
