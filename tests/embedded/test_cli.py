import json
import os
import pty
import subprocess
import termios

import numpy as np
import pytest

from codedcast.cli import commands
from tests.support.processes import COMMAND, cli
from tests.support.waiting import free_port

REPORT_KEYS = {
    *("scheme", "rate", "transmissions", "retransmissions", "transmitted_bytes", "deliveries"),
    *("delivered_bytes", "evaluations", "file_bytes", "seconds"),
}
RUN = "run", "weights.csv", "--files", "data", "--out", "out.npz"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "weights.csv").write_text("user,b,a,c\nana,1,2,3\nbo,4,0,6\n")
    (tmp_path / "data").mkdir()
    for at, name in enumerate("abc"):
        np.save(tmp_path / "data" / name, np.eye(3)[at])
    (tmp_path / "mine.py").write_text(
        "import time\n"
        "def scaled(file, by=10):\n    print('noise')\n    return file * by\n"
        "def broken(file):\n    raise KeyError('oops')\n"
        "def slow(file):\n    time.sleep(1.5)\n    return file\n"
    )
    return tmp_path


def saved():
    with np.load("out.npz") as results:
        return {name: array.round(9).tolist() for name, array in results.items()}


def test_the_demo_sends_12_where_tessellation_sends_17():
    assert cli("demo").stdout.count("right") == 6
    report = json.loads(cli("demo", "--json").stdout)
    assert report.keys() >= REPORT_KEYS
    assert (report["transmissions"], report["alternatives"]["tessellated"]) == (12, 17)


def test_run_matches_by_name_and_keeps_its_json_clean(project):
    (project / "by.json").write_text("100")
    done = cli(*RUN, "--function", "mine:scaled", "--params", "by.json", "--json")
    assert json.loads(done.stdout).keys() >= REPORT_KEYS
    assert saved() == {"ana": [200, 100, 300], "bo": [0, 400, 600]}


def test_a_saved_plan_is_reused_and_a_pipe_gets_one_line(project):
    limits = {"CODEDCAST_CAPACITY": "2", "CODEDCAST_FANOUT": "2"}
    arguments = "plan", "weights.csv", "--save", "plan.npz", "--plot", "plan.png", "--json"
    plan = json.loads(cli(*arguments, env=os.environ | limits).stdout)
    assert plan.keys() >= {"scheme", "field", "rate", "lower_bound", "converse", "alternatives"}
    assert (project / "plan.png").read_bytes().startswith(b"\x89PNG")
    done = cli(*RUN, "--plan", "plan.npz")
    assert f"sent {plan['rate']} transmissions" in done.stdout
    assert (done.stdout.count("\n"), done.stderr) == (1, "")
    assert saved() == {"ana": [2, 1, 3], "bo": [0, 4, 6]}


def test_results_can_be_a_table_whose_names_stay_text(project):
    (project / "weights.csv").write_text("user,a,b,c\n=1+1,0.1,2,3\nzoë,4,0,6\n")
    cli(*RUN, "--out", "out.csv")
    rows = (project / "out.csv").read_text("utf-8-sig").splitlines()
    assert rows == ["'=1+1,0.1,2.0,3.0", "zoë,4.0,0.0,6.0"]


def test_plan_explains_and_sweeps(project):
    assert "evaluations" in cli("plan", "weights.csv", "--capacity", 2).stdout
    assert "fanout 2" in cli("plan", "weights.csv", "--sweep", "--plot", "sweep.png").stdout
    assert (project / "sweep.png").stat().st_size


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        (("--function", "mine:broken"), 1, "KeyError: 'oops'"),
        (("--function", "mine:slow", "--timeout", "0.3"), 1, "timed out"),
        (("--function", "mine:missing"), 2, "unknown function"),
        (("--field", "GF(6)"), 2, "GF(6)"),
        (("--out", "out.xlsx"), 2, ".npz or .csv, not .xlsx"),
        (("--capacity", "0"), 2, "capacity"),
        (("--out", "nowhere/out.npz"), 2, "no folder"),
        (("--broker", "amqp://me:secret@127.0.0.1:{port}"), 3, "can't reach the broker"),
    ],
)
def test_a_failure_gives_its_status_and_cause_and_leaves_no_file(project, arguments, status, cause):
    done = cli(*RUN, *(it.format(port=free_port()) for it in arguments), status=status)
    assert cause in done.stderr
    assert "secret" not in done.stderr
    assert {it.name for it in project.iterdir()} - {"__pycache__"} == {
        "weights.csv",
        "data",
        "mine.py",
    }


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    command = [*COMMAND, *RUN, "--function", "mine:slow"]
    subprocess.run(command, stdout=subprocess.DEVNULL, stderr=theirs, check=True)
    assert b"evaluations" in os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)


def test_mapreduce_counts_words(project):
    (project / "texts").mkdir()
    for name, text in {"1.txt": "to be or", "2.txt": "not to be"}.items():
        (project / "texts" / name).write_text(text)
    module = "codedcast.examples.wordcount"
    functions = "--mapper", f"{module}:words", "--reducer", f"{module}:total"
    done = cli("mapreduce", "--files", "texts", *functions, "--by-key", "--out", "n.json", "--json")
    assert json.loads((project / "n.json").read_text()) == {"to": 2, "be": 2, "or": 1, "not": 1}
    assert "load" in json.loads(done.stdout)


@pytest.mark.parametrize("name", sorted(commands.commands))
def test_each_command_has_an_example_and_each_option_a_variable(name):
    command = commands.commands[name]
    assert f"codedcast {name}" in command.help
    options = [it for it in command.params if it.param_type_name == "option"]
    assert all(it.envvar.startswith("CODEDCAST_") for it in options)
