import runpy

import pytest

from codedcast.node.functions import REGISTRY

SOURCE = """
import codedcast
URL = "amqp://one"
SCALE = 2
def helper(x):
    return x * SCALE
@codedcast.subfunction
def f(x):
    return helper(x)  # why
"""


def registered(path, source, name="mine"):
    path.write_text(source)
    runpy.run_path(str(path), run_name=name)
    return REGISTRY.pop("mine:f").version


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("amqp://one", "amqp://another", True),
        ("# why", "# because", True),
        ("SCALE = 2", "SCALE = 30", False),
        ("x * SCALE", "x + SCALE + 1", False),
        ("return helper(x)", "return -helper(x)", False),
    ],
)
def test_a_version_follows_the_code_that_the_function_uses(tmp_path, old, new, same):
    before = registered(tmp_path / "mine.py", SOURCE)
    assert (registered(tmp_path / "mine.py", SOURCE.replace(old, new)) == before) == same


def test_a_script_has_the_name_and_version_of_its_module(tmp_path):
    path = tmp_path / "mine.py"
    assert registered(path, SOURCE, "__main__") == registered(path, SOURCE)


def test_a_declared_version_is_taken_as_it_is(tmp_path):
    declared = SOURCE.replace("subfunction", 'subfunction(version="7")')
    assert registered(tmp_path / "mine.py", declared) == "7"
