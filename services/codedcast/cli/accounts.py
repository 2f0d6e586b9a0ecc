"""Make the broker's accounts."""

from pathlib import Path

import click

from codedcast.cli.options import PATH, option
from codedcast.errors import InputError


@click.command()
@click.argument("folder", type=PATH)
@click.argument("wanted", nargs=-1, metavar="[ROLE:NAME]...")
@option("--at", default="amqp://localhost", metavar="URL", help="Where they reach the broker.")
@option("--remove", multiple=True, metavar="NAME", help="An account to forget. May be repeated.")
@option("--create-vhost", is_flag=True, help="Define the virtual host too, for a new broker.")
def accounts(
    folder: Path, wanted: tuple[str, ...], at: str, remove: tuple[str, ...], create_vhost: bool
) -> None:
    """Make broker accounts with the least rights, and print the path of each one's URL.

    ROLE is master, worker, gateway, user or client. An account that FOLDER already has keeps its
    password. FOLDER/definitions.json describes all of its accounts to RabbitMQ. Their virtual host
    must exist by the time that it is imported, unless you give --create-vhost.

    \b
    Example:
      codedcast accounts secrets/ master:master worker:worker client:me user:ana
      rabbitmqctl import_definitions secrets/definitions.json
    """
    from codedcast.transport.accounts import Accounts

    paths = []
    try:
        known = Accounts(folder)
        for login in remove:
            known.remove(login)
        for entry in wanted:
            role, _, login = entry.partition(":")
            paths.append(known.add(role, login, at))
        known.save(create_vhost=create_vhost)
    except OSError as error:
        raise InputError(f"can't keep accounts in {folder}: {error.strerror}") from error
    for path in paths:
        click.echo(path)
