"""Keep opening the paper's example for the example users, so that a dashboard has work to show."""

import signal
import tempfile
import threading
from pathlib import Path

import click

import codedcast
from codedcast.examples import paper

USERS = [f"user-{row}" for row in range(len(paper.DEMANDS))]
PRIVATE_USER = "private-user"
LENGTH = 4096
_PATIENCE_SECONDS = 120


def open_example(
    cluster: codedcast.Cluster, length: int = LENGTH, users: list[str] = USERS
) -> codedcast.Job:
    return cluster.open(
        users,
        paper.library(length),
        paper.cube,
        capacity=paper.CAPACITY,
        fanout=paper.FANOUT,
        field=paper.FIELD,
        timeout=_PATIENCE_SECONDS,
    )


@click.command(help=__doc__)
@click.argument("broker_file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--pause", default=5.0, show_default=True, help="Seconds between jobs.")
def main(broker_file: Path, pause: float) -> None:
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    while not stopping.is_set():
        try:
            with codedcast.connect(broker_file.read_text()) as cluster:
                # The private user has a job of its own, so that the first has the paper's rate.
                for users in USERS, [PRIVATE_USER]:
                    job = open_example(cluster, users=users)
                    report = job.result().report
                    click.echo(f"job {job.id} took {report.transmissions} transmissions", err=True)
            Path(tempfile.gettempdir(), "fed").touch()  # Health checks look for this.
        except codedcast.Error as error:
            click.echo(f"will try again: {error}", err=True)
        stopping.wait(pause)


if __name__ == "__main__":
    main()
