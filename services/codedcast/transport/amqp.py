"""pika's callbacks as coroutines, and its errors as ours."""

import asyncio
import contextlib
import logging
import os
import ssl
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

import pika
from pika import exceptions
from pika.adapters.asyncio_connection import AsyncioConnection
from pika.channel import Channel

from codedcast.errors import BrokerError, InputError

ACCESS_REFUSED, NOT_FOUND, RESOURCE_LOCKED = 403, 404, 405
_HEARTBEAT_SECONDS = 10
_CONNECT_SECONDS = 5
_RECEIVE_BYTES = 1 << 20
_CLOSE_SECONDS = 1

# pika logs a traceback for each failure, all of which are reported here in one line.
logging.getLogger("pika").setLevel(logging.CRITICAL + 1)


class Broker:
    """Where a broker is, and how to log in. Its text form holds no password."""

    def __init__(self, url: str, ca_file: str | None = None) -> None:
        try:
            parts = urlsplit(url.strip())
            # An unescaped / ? or # in a password would put a part of it into the host or path.
            after_host = parts.path + parts.query + parts.fragment
            if parts.scheme not in ("amqp", "amqps") or "@" in after_host:
                raise ValueError
            self.parameters = pika.URLParameters(url.strip())
        except (ValueError, TypeError, SyntaxError, OSError):
            raise InputError(
                "the broker's URL must look like amqp://LOGIN:PASSWORD@HOST:5672/VHOST or "
                "amqps://..., with special characters percent-encoded. It is not a path"
            ) from None
        if self.parameters.heartbeat is None:
            self.parameters.heartbeat = _HEARTBEAT_SECONDS
        heartbeat: Any = self.parameters.heartbeat
        self.seconds_to_notice: float = 3 * heartbeat + 5
        """How long the broker may keep the connection of a process that vanished."""
        self.parameters.socket_timeout = _CONNECT_SECONDS
        self.parameters.stack_timeout = 2 * _CONNECT_SECONDS
        if ca_file and self.parameters.ssl_options:
            try:
                self.parameters.ssl_options.context.load_verify_locations(ca_file)
            except OSError as error:
                raise InputError(f"can't read certificates from {ca_file}: {error}") from error
        elif ca_file and ca_file != os.environ.get("CODEDCAST_CA_FILE"):
            # The environment's is only a default, and may be meant for another broker.
            raise InputError("a CA file needs an amqps:// URL, since amqp:// is not encrypted")
        self.login = str(getattr(self.parameters.credentials, "username", ""))

    def __str__(self) -> str:
        return f"{self.parameters.host}:{self.parameters.port}"

    def explain(self, error: BaseException) -> BrokerError:
        causes = list(_causes(error))
        for cause in causes:
            if isinstance(cause, ssl.SSLCertVerificationError):
                return RefusedError(
                    f"the certificate of the broker at {self} is not trusted "
                    f"({cause.verify_message}); name its authority in CODEDCAST_CA_FILE"
                )
            if isinstance(cause, exceptions.ProbableAuthenticationError) and "(403" in repr(cause):
                return RefusedError(
                    f"the broker at {self} refused the login {self.login!r}: "
                    "the name or the password is wrong"
                )
            if isinstance(cause, exceptions.ProbableAccessDeniedError) and "(530" in repr(cause):
                return RefusedError(
                    f"the login {self.login!r} has no access to the virtual host "
                    f"{self.parameters.virtual_host!r} of the broker at {self}"
                )
            if reply_code(cause) == ACCESS_REFUSED:
                return RefusedError(
                    f"the login {self.login!r} lacks rights for this role; each user needs an "
                    f"account of its own, as from `make user NAME=...`: {cause}"
                )
        last = causes[-1]
        return BrokerError(f"can't reach the broker at {self}: {str(last) or repr(last)}")


class RefusedError(BrokerError):
    """The broker is there, but it refuses this account, or we refuse its certificate."""


def _causes(error: BaseException) -> Iterator[BaseException]:
    """pika wraps the error that matters in several ways."""
    yield error
    wrapped = (*error.args, getattr(error, "exception", None), *getattr(error, "exceptions", ()))
    for inner in wrapped:
        if isinstance(inner, BaseException):
            yield from _causes(inner)


def reply_code(error: BaseException) -> int:
    return error.reply_code if isinstance(error, exceptions.ChannelClosedByBroker) else 0


def _settle(future: asyncio.Future[Any], value: object) -> None:
    if not future.done():
        future.set_result(value)


async def first_of(answer: asyncio.Future[Any], closed: asyncio.Future[BaseException]) -> Any:
    await asyncio.wait((answer, closed), return_when=asyncio.FIRST_COMPLETED)
    if answer.done():
        return answer.result()
    raise closed.result()


class Line:
    """One channel. `closed` gives the reason once it, or its connection, has ended."""

    def __init__(self, connection: AsyncioConnection) -> None:
        self.closed: asyncio.Future[BaseException] = asyncio.Future()
        self.opened: asyncio.Future[Channel] = asyncio.Future()
        self.channel = connection.channel(on_open_callback=lambda it: _settle(self.opened, it))
        self.channel.add_on_close_callback(lambda _, reason: self.end(reason))

    def end(self, reason: BaseException) -> None:
        _settle(self.closed, reason)

    async def call(self, method: Callable[..., object], *args: object, **options: object) -> None:
        """Call one of the channel's methods, and wait for the broker's answer."""
        answer: asyncio.Future[object] = asyncio.Future()
        method(*args, **options, callback=lambda frame: _settle(answer, frame))
        await first_of(answer, self.closed)


async def open_line(connection: AsyncioConnection) -> Line:
    line = Line(connection)
    await first_of(line.opened, line.closed)
    return line


def _read_in_larger_steps(connection: AsyncioConnection) -> None:
    """pika has no setting for this, and takes ten turns of the loop for each chunk without it."""
    stream: Any = connection._transport
    stream._MAX_RECV_BYTES, stream._MAX_CONSUME_BYTES = _RECEIVE_BYTES, 4 * _RECEIVE_BYTES


@contextlib.asynccontextmanager
async def connect(broker: Broker) -> AsyncIterator[AsyncioConnection]:
    opened: asyncio.Future[object] = asyncio.Future()
    closed: asyncio.Future[BaseException] = asyncio.Future()
    connection = AsyncioConnection(
        broker.parameters,
        on_open_callback=lambda it: _settle(opened, it),
        on_open_error_callback=lambda _, reason: _settle(closed, reason),
        on_close_callback=lambda _, reason: _settle(closed, reason),
    )
    try:
        await first_of(opened, closed)
        _read_in_larger_steps(connection)
        yield connection
    finally:
        if not (connection.is_closing or connection.is_closed):
            connection.close()
        await asyncio.wait([closed], timeout=_CLOSE_SECONDS)
        if not connection.is_closed:
            # A blocked or lost broker does not answer, and pika has no public way to hang up.
            connection._terminate_stream(exceptions.ConnectionClosedByClient(200, "gave up"))
            await asyncio.wait([closed], timeout=_CLOSE_SECONDS)
