"""No command writes over one of its own inputs, under whatever name."""

from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from codedcast.cli import commands
from codedcast.errors import InputError

RUN = "run weights.csv --files "
MAPREDUCE = "mapreduce --mapper a:b --reducer a:c --files "


@pytest.fixture(autouse=True)
def inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("weights.csv").write_text("user,a\nana,1\n")
    Path("url").write_text("amqp://127.0.0.1:1")
    Path("data").mkdir()
    for name in "files.npz", "other.npz", "far.npz", "data/a.npz":
        np.savez(name, a=[1.0])
    Path("link.npz").symlink_to("files.npz")
    Path("hard.npz").hardlink_to("files.npz")
    Path("data/b.npz").symlink_to("../far.npz")
    Path("alias").symlink_to("data")
    Path("plot.png").symlink_to("weights.csv")


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "line",
    [
        RUN + "files.npz --out files.npz",
        RUN + "files.npz --out data/../weights.csv",
        RUN + "files.npz --out link.npz",
        RUN + "link.npz --out files.npz",
        RUN + "files.npz --out hard.npz",
        RUN + "files.npz --params other.npz --function a:b --out other.npz",
        RUN + "files.npz --plan other.npz --out other.npz",
        RUN + "files.npz --broker-file url --out url",
        RUN + "files.npz --ca-file url --out url",
        RUN + "data --out data/a.npz",
        RUN + "data --out alias/a.npz",
        RUN + "data --out far.npz",
        RUN + "data/*.npz --out data/a.npz",
        MAPREDUCE + "data --out data/a.npz",
        "plan files.npz --save files.npz",
        "plan weights.csv --plot plot.png",
        "plan weights.csv --sweep --plot plot.png",
        "plan weights.csv --save new --plot ./new",
    ],
)
def test_an_output_that_is_an_input_is_refused(line):
    before = contents()
    error = CliRunner().invoke(commands, line.split()).exception
    assert isinstance(error, InputError)
    assert "destroy the input" in str(error) or "two outputs" in str(error)
    assert contents() == before


def test_an_earlier_result_is_replaced():
    assert CliRunner().invoke(commands, (RUN + "files.npz --out other.npz").split()).exit_code == 0
    with np.load("other.npz") as saved:
        assert saved["ana"].tolist() == [1]
