"""Every way in takes the options of a table, and refuses a boundless input."""

import itertools
import json

import click
import numpy as np
import openpyxl
import pytest
from click.testing import CliRunner

import codedcast
from codedcast.cli import commands
from codedcast.cli.options import broker_options

FILES = {"gold": 10.0, "oil": 1.0}
HOW = {"sheet": "Use", "skip_rows": [2], "long": (0, 1, 2)}


@pytest.fixture
def path(tmp_path):
    book = openpyxl.Workbook()
    book.active.append([1, 2])
    use = book.create_sheet("Use")
    for row in ["ann", "GOLD", 3], ["old", "tin", "x"], ["ann", "oil", 2], ["bob", "oil", 5]:
        use.append(row)
    book.save(tmp_path / "w.xlsx")
    return tmp_path / "w.xlsx"


def test_in_python(path):
    assert dict(codedcast.run(path, FILES, **HOW)) == {"ann": 32, "bob": 5}
    assert codedcast.plan(path, **HOW).rate == 2
    assert codedcast.sweep(path, **HOW) == codedcast.sweep([[3, 2], [0, 5]])
    with codedcast.connect() as cluster, codedcast.join(cluster, "ann", path, **HOW) as ann:
        cluster.open(["ann"], FILES)
        assert ann.receive(timeout=60).value == 32


def test_users_may_spell_one_file_in_different_cases(tmp_path):
    (path := tmp_path / "w.csv").write_text("user,file,weight\nann,OIL,2\nbob,Gold,1\nbob,oil,3\n")
    assert dict(codedcast.run(path, FILES)) == {"ann": 2, "bob": 13}
    assert dict(codedcast.run(path, FILES | {"OIL": 100.0})) == {"ann": 200, "bob": 13}
    with codedcast.connect() as cluster, cluster.join("bob", path) as bob:
        cluster.open(["bob"], FILES)
        assert bob.receive(timeout=60).value == 13
    with pytest.raises(codedcast.InputError, match="repeated"):
        codedcast.run({"ann": {"OIL": 1, "oil": 2}}, FILES)


def test_as_flags(path, tmp_path):
    flags = [str(path), "--sheet", "Use", "--skip-rows", "2", "--long", "0,1,2", "--json"]
    assert json.loads(CliRunner().invoke(commands, ["plan", *flags]).stdout)["rate"] == 2
    assert CliRunner().invoke(commands, ["plan", *flags, "--sweep"]).exit_code == 0
    np.savez(files := tmp_path / "files.npz", **FILES)
    out = tmp_path / "out.npz"
    CliRunner().invoke(commands, ["run", *flags, "--files", str(files), "--out", str(out)])
    with np.load(out) as results:
        assert dict(results) == {"ann": 32, "bob": 5}


def test_a_flag_for_the_broker_beats_the_environment(tmp_path):
    @click.command()
    @broker_options(required=True)
    def show(broker, ca_file):
        click.echo(broker)

    (file := tmp_path / "url").write_text("from file\n")
    by_file, by_url = ["--broker-file", str(file)], ["--broker", "from flag"]
    both = {"CODEDCAST_BROKER": "from variable", "CODEDCAST_BROKER_FILE": str(file)}
    for flags, expected in (by_file, "from file"), (by_url, "from flag"), ([], "from variable"):
        assert CliRunner().invoke(show, flags, env=both).stdout.strip() == expected
    assert "give either" in CliRunner().invoke(show, by_file + by_url).stderr
    file.write_text("\n")
    assert "is empty" in str(CliRunner().invoke(show, by_file, env=both).exception)


@pytest.mark.parametrize("many", [range(10**9), range(10**30), itertools.count(1)], ids=str)
def test_too_many_names_are_refused_before_they_are_listed(many):
    with codedcast.connect() as cluster, pytest.raises(codedcast.InputError, match="limit"):
        cluster.open(many, FILES)
    with pytest.raises(codedcast.InputError, match="limit"):
        codedcast.dataset("scans", many)
    with pytest.raises(codedcast.InputError, match="limit"):
        codedcast.sweep([[1]], many)


@pytest.mark.parametrize("many", [range(10**9), range(10**30)], ids=str)
def test_too_many_weights_are_refused_before_they_are_listed(many):
    for weights in many, [many], {"ann": many}, [range(10**6)] * 1000:
        with pytest.raises(codedcast.InputError, match="limit"):
            codedcast.plan(weights)
