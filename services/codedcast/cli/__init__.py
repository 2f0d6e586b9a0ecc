"""The `codedcast` command. Each command imports what it needs, so that `--help` is instant."""

import sys

import click

from codedcast.cli import accounts, doctor, jobs, operations, plan, services
from codedcast.errors import Error
from codedcast.release import __version__

_INTERRUPTED = 130


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="codedcast")
def commands() -> None:
    """Give many users their own weighted sums of the same costly vectors, in the fewest bytes.

    Each option can also be set in the environment: --broker as CODEDCAST_BROKER, and so on.

    \b
    Example:
      codedcast run weights.csv --files data/ --function risk:revalue --out results.npz
    """


for _command in (
    *(jobs.demo, plan.plan, jobs.run, jobs.mapreduce),
    *(services.master, services.worker, services.gateway, services.user),
    *(operations.open_job, operations.status, operations.cancel),
    *(accounts.accounts, operations.datasets_command, doctor.doctor),
):
    commands.add_command(_command)


def main() -> None:
    try:
        sys.exit(commands.main(prog_name="codedcast", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except Error as error:
        click.echo(f"Error: {error}", err=True)
        sys.exit(error.exit_status)
    except click.Abort:
        sys.exit(_INTERRUPTED)
