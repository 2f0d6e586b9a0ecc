import importlib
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


STAR = "from near import *\n@codedcast.subfunction\ndef f(x): return x * K"
CLASS = "class F:\n    def __init__(self, by): self.by = by\n    def __call__(self, x): return x * self.by\n"  # noqa: E501
FORMS = {
    "default": "by = {}\n@codedcast.subfunction\ndef f(x, by=by): return x * by",
    "lambda": "BY = {}\nf = codedcast.subfunction(lambda x: x * BY)",
    "partial": "import functools as t\nf = codedcast.subfunction(t.partial(pow, exp={}))",
    "object": CLASS + "f = codedcast.subfunction(F({}))",
    "method": CLASS + "it = F({})\nf = codedcast.subfunction(it.__call__)",
    "factory": "def make(by): return lambda x: x * by\nf = codedcast.subfunction(make({}))",
    "set-up": "def up(by):\n    global K\n    K = by\n@codedcast.subfunction\ndef f(x): return K\nup({})",  # noqa: E501
    "registered helper": "ALL = []\n@ALL.append\ndef g(x): return {}\n"
    "@codedcast.subfunction\ndef f(x): return ALL[0](x)",
    "by reflection": "def g(x): return {}\n@codedcast.subfunction\ndef f(x): return globals()['g'](x)",  # noqa: E501
    "else of the guard": "if __name__ == '__main__': K = 0\nelse: K = {}\n"
    "@codedcast.subfunction\ndef f(x): return K",
}


@pytest.mark.parametrize("form", FORMS)
def test_an_edit_changes_the_version_of_any_callable(tmp_path, form):
    sources = ["import codedcast\n" + FORMS[form].format(by) for by in (2, 30, 2)]
    first, edited, again = (registered(tmp_path / "mine.py", it) for it in sources)
    assert first == again != edited


def test_a_version_covers_a_star_import_from_anywhere_on_the_path(tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "lib")
    versions = set()
    for near in "K = 1", "K = 100":
        (tmp_path / "lib/near.py").write_text(near)
        importlib.invalidate_caches()
        versions.add(registered(tmp_path / "mine.py", "import codedcast\n" + STAR))
        del sys.modules["near"]
    assert len(versions) == 2


SETTINGS = """
import codedcast
SCALE, calls = 1, 0
SHIFT = 0
CONFIG = {"power": 1}
SEEN = []
def set_up(scale):
    global SCALE
    SCALE = scale
@codedcast.subfunction
def f(x):
    global calls
    calls += 1
    SEEN.append(x)
    return SCALE * x ** CONFIG["power"] + SHIFT
"""


@pytest.mark.parametrize(
    ("later", "same"),
    [("set_up(2)", False), ("SHIFT = 1", False), ("CONFIG['power'] = 2", False), ("f(1)", True)],
)
def test_a_setting_that_only_the_caller_changes_alters_its_version(tmp_path, later, same):
    (path := tmp_path / "mine.py").write_text(SETTINGS)
    scope = {"__name__": "mine"}
    exec(compile(SETTINGS, path, "exec"), scope)
    entry = REGISTRY.pop("mine:f")
    before = entry.version
    exec(later, scope)
    assert (entry.version == before) == same


def test_nameless_functions_of_one_module_are_told_apart(tmp_path):
    (path := tmp_path / "mine.py").write_text(
        "import codedcast\nfs = [codedcast.subfunction(lambda x, n=n: n) for n in (1, 2)]"
    )
    first, second = runpy.run_path(str(path), run_name="mine")["fs"]
    assert [REGISTRY.pop(name).function for name in ("mine:fs", "mine:fs#2")] == [first, second]


def test_a_version_is_the_same_in_every_python(tmp_path):
    """Python 3.11, 3.12 and 3.13 give this digest, though each parses f-strings differently."""
    body = """return f"{x!r:>{SCALE}} {TABLE['k']:{x}.{x}f}" "é\\N{BULLET}" f'{x=}' u'a', b'c'"""
    source = SOURCE.replace("return helper(x)", body) + "class C(dict):\n    n: int = 1\n"
    assert registered(tmp_path / "mine.py", source) == "f4b4c73efa3b"
