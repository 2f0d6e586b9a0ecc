"""Results go to standard output, and all else to standard error."""

import contextlib
import dataclasses
import json
import sys
from typing import Any

import click


def show(value: Any, as_json: bool, text: str | None = None) -> None:
    if as_json:
        click.echo(json.dumps(value, default=dataclasses.asdict))
    else:
        click.echo(str(value) if text is None else text)


def prints_to_stderr() -> contextlib.AbstractContextManager[object]:
    """Send what users' functions print to standard error, where it can't spoil the JSON."""
    return contextlib.redirect_stdout(sys.stderr)
