"""Every error that a caller can cause or meet, with the exit status that the CLI gives it."""

import concurrent.futures
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

_LONGEST_MESSAGE = 900


def shortened(text: str, most: int) -> str:
    """The text, with its middle left out if it has more than `most` characters."""
    return text if len(text) <= most else f"{text[: most // 2]}…{text[-(most // 2) :]}"


class Error(Exception):
    """The base of all of codedcast's errors."""

    exit_status = 1
    file: str | int | None = None
    """The name or index of the file that failed, if one did."""
    job: str | None = None
    """The job's id, where the error comes from a user's `receive`."""
    results: Mapping[Any, Any] = MappingProxyType({})
    """A `Result` of the users who were finished all the same."""


class InputError(Error, ValueError):
    """The demands, files, limits or outputs are not valid. Trying again would not help."""

    exit_status = 2

    def __str__(self) -> str:
        """A message may quote any input, so the middle of a very long one is left out."""
        return shortened(Exception.__str__(self), _LONGEST_MESSAGE)


class UnknownNameError(InputError, KeyError):
    """A result has no such user, partition or key."""

    __str__ = InputError.__str__


class JobError(Error):
    """A valid job could not be finished."""


class WorkerFaultError(JobError):
    """A worker has trouble of its own, such as a full disk, so another may well succeed."""


class JobCancelledError(JobError, concurrent.futures.CancelledError):
    """The job was cancelled."""


class JobTimeoutError(JobError, TimeoutError):
    """The job, or the wait for it, ran out of time."""


class BrokerError(Error):
    """The broker can't be reached, or refuses the login."""

    exit_status = 3
