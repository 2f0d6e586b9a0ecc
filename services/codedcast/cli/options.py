"""Options that several commands share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from codedcast.errors import InputError
from codedcast.options import options_of

F = TypeVar("F", bound=Callable[..., Any])
Decorator = Callable[[F], F]

PATH = click.Path(path_type=Path)


def option(flag: str, *names: str, **settings: Any) -> Decorator[Any]:
    """An option that can also be set as CODEDCAST_FLAG."""
    variable = "CODEDCAST_" + flag.removeprefix("--").replace("-", "_").upper()
    shown = settings.get("default") is not None
    return click.option(flag, *names, envvar=variable, show_default=shown, **settings)


def together(*decorators: Decorator[Any]) -> Decorator[Any]:
    return lambda command: functools.reduce(lambda it, add: add(it), reversed(decorators), command)


def broker_options(*, required: bool) -> Decorator[Any]:
    """Gives the command `broker` (a URL, or None) and `ca_file`."""

    def resolve(command: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(command)
        def resolved(broker: str | None, broker_file: Path | None, **options: Any) -> Any:
            source_of = click.get_current_context().get_parameter_source
            file_is_flag = source_of("broker_file") is ParameterSource.COMMANDLINE
            url_is_flag = source_of("broker") is ParameterSource.COMMANDLINE
            if file_is_flag and url_is_flag:
                raise click.UsageError("give either --broker or --broker-file")
            if broker_file and (file_is_flag or not (broker or url_is_flag)):
                try:
                    broker = broker_file.read_text().strip()
                except (OSError, ValueError) as error:
                    raise InputError(f"can't read the broker's URL from {broker_file}") from error
                if not broker:
                    raise InputError(f"{broker_file} is empty, but should hold the broker's URL")
            if required and not broker:
                raise click.UsageError("give --broker or --broker-file")
            return command(broker=broker, **options)

        return resolved

    embedded = "" if required else " With none, the job runs in this process."
    return together(
        option("--broker", metavar="URL", help=f"amqp://LOGIN:PASSWORD@HOST/VHOST.{embedded}"),
        option("--broker-file", type=PATH, help="A file that holds the URL."),
        option("--ca-file", metavar="PEM", help="The authority of an amqps:// broker."),
        resolve,
    )


def job_options(group: type, *only: str) -> Decorator[Any]:
    """A flag for each option of a group in `codedcast.options`, or for `only` some of them."""
    flags = []
    for name, it in options_of(group).items():
        parse = it.kind.parse
        how: dict[str, Any] = (
            {"is_flag": True}
            if parse is bool
            else {"type": PATH if parse is Path else parse, "default": it.default}
        )
        if name in only or not only:
            flag = "--" + name.replace("_", "-")
            flags.append(option(flag, help=it.help, metavar=it.metavar, **how))
    return together(*flags)


per_file_option = option(
    "--per-file", type=PATH, help="Params for each file, by name or in order. Read like --files."
)
function_option = option(
    "--function", metavar="MODULE:NAME", help="With none, a file is its own output."
)
json_option = option("--json", "as_json", is_flag=True, help="Print one JSON object.")
