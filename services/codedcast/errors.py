"""Every error that a caller can cause or meet, with the exit status that the CLI gives it."""

import concurrent.futures


class Error(Exception):
    """The base of all of codedcast's errors."""

    exit_status = 1


class InputError(Error, ValueError):
    """The demands, files, limits or outputs are not valid. Trying again would not help."""

    exit_status = 2


class UnknownNameError(InputError, KeyError):
    """A result has no such user, partition or key."""

    __str__ = InputError.__str__


class JobError(Error):
    """A valid job could not be finished."""


class JobCancelledError(JobError, concurrent.futures.CancelledError):
    """The job was cancelled."""


class JobTimeoutError(JobError, TimeoutError):
    """The job, or the wait for it, ran out of time."""


class BrokerError(Error):
    """The broker can't be reached, or refuses the login."""

    exit_status = 3
