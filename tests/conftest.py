import importlib.util
import os

import pytest


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """In CI, a test that lacks its broker or its Docker has failed."""
    report = yield
    needs_services = any(item.get_closest_marker(name) for name in ("broker", "docker", "k8s"))
    # PyTorch is too large for the default set-up, so CI may do without it.
    lacks_torch = item.get_closest_marker("torch") and not importlib.util.find_spec("torch")
    if report.skipped and needs_services and os.environ.get("CI") and not lacks_torch:
        report.outcome = "failed"
    return report
