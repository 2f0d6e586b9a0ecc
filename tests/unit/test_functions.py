import runpy
import sys

import pytest

from codedcast import InputError
from codedcast.execution.functions import REGISTRY, import_function

SOURCE = """
import codedcast
URL = "amqp://one"
from math import cos as wave
SCALE = 2
TABLE = {}
TABLE["k"] = 5
TABLE.update(j=6)
if SCALE:
    SHIFT = 7
def helper(x):
    return x * SCALE * wave(TABLE["k"] + SHIFT)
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
        ("cos as", "sinh as", False),
        ("= 5", "= 50", False),
        ("j=6", "j=60", False),
        ("SHIFT = 7", "SHIFT = 70", False),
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


def test_a_path_never_stands_for_another_module_of_its_name(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "json.py").write_text("def loads(file): ...")
    with pytest.raises(InputError, match="another module is called 'json'"):
        import_function(f"{tmp_path}/json.py:loads")


def test_a_version_covers_the_modules_that_are_imported_from_beside_it(tmp_path):
    source = SOURCE.replace("return helper(x)", "import near; return near.g(x)")
    (tmp_path / "near.py").write_text("from far import K\ndef g(x): return K * x")
    versions = set()
    for far in "K = 1", "K = 100", "K = 100  # why":
        (tmp_path / "far.py").write_text(far)
        versions.add(registered(tmp_path / "mine.py", source))
    assert len(versions) == 2
