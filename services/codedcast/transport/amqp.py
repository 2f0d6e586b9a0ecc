"""Connections and channels: pika's callbacks become coroutines, and its errors become ours."""

import asyncio
import contextlib
import os
import re
import ssl
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any
from urllib.parse import urlsplit

import pika
from pika import exceptions
from pika.adapters.asyncio_connection import AsyncioConnection

from codedcast.errors import BrokerError, InputError
from codedcast.transport import pika_internals

ACCESS_REFUSED, NOT_FOUND, RESOURCE_LOCKED = 403, 404, 405
_HEARTBEAT_SECONDS = 10
_CONNECT_SECONDS = 5
_CLOSE_SECONDS = 1
# RabbitMQ has no reply code for a limit on connections, channels or queues, only these words.
_LIMIT_REACHED = re.compile(r"limit .*is reached|has reached the maximum")


class RefusedError(BrokerError):
    """The broker is there, but it refuses this account, or we refuse its certificate."""


class LimitError(BrokerError):
    """The broker allows no more of something for now. The arguments are its address and what."""

    def __str__(self) -> str:
        return (
            f"the broker at {self.args[0]} has reached a limit: {self.args[1]}. "
            "Raise the limit, or stop some of the processes that use the broker"
        )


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
        self.dead_peer_seconds: float = 3 * heartbeat + 5
        """How long the broker may keep the connection of a process that vanished."""
        self.parameters.socket_timeout = _CONNECT_SECONDS
        self.parameters.stack_timeout = 2 * _CONNECT_SECONDS
        if ca_file and self.parameters.ssl_options:
            try:
                self.parameters.ssl_options.context.load_verify_locations(ca_file)
            except OSError as error:
                raise InputError(f"can't read certificates from {ca_file}: {error}") from error
        elif ca_file and ca_file != os.environ.get("CODEDCAST_CA_FILE"):
            # The file in the environment is only a default, and may be meant for another broker.
            raise InputError("a CA file needs an amqps:// URL, since amqp:// is not encrypted")
        self.login = str(getattr(self.parameters.credentials, "username", ""))

    def __str__(self) -> str:
        return f"{self.parameters.host}:{self.parameters.port}"

    def explain(self, error: BaseException) -> BrokerError:
        """Translate one of pika's errors, by its type and the broker's reply code."""
        if limit := limit_reached(error):
            return LimitError(str(self), limit)
        for cause in _causes(error):
            match cause:
                case ssl.SSLCertVerificationError():
                    return RefusedError(
                        f"the certificate of the broker at {self} is not trusted "
                        f"({cause.verify_message}); name its authority in CODEDCAST_CA_FILE"
                    )
                case exceptions.ConnectionClosedByBroker() if cause.reply_code == ACCESS_REFUSED:
                    return RefusedError(
                        f"the broker at {self} refused the login {self.login!r}: "
                        "the name or the password is wrong"
                    )
                case exceptions.ProbableAccessDeniedError(
                    __cause__=exceptions.ConnectionClosedByBroker(reply_code=pika.spec.NOT_ALLOWED)
                ):
                    return RefusedError(
                        f"the login {self.login!r} has no access to the virtual host "
                        f"{self.parameters.virtual_host!r} of the broker at {self}"
                    )
                case exceptions.ChannelClosedByBroker() if cause.reply_code == ACCESS_REFUSED:
                    return RefusedError(
                        f"the login {self.login!r} lacks rights for this role; each user needs an "
                        f"account of its own, as from `make user NAME=...`: {cause}"
                    )
        return BrokerError(f"can't reach the broker at {self}: {str(cause) or repr(cause)}")


def _causes(error: BaseException) -> Iterator[BaseException]:
    """An error and all those inside it. pika wraps the one that matters in several ways."""
    yield error
    wrapped = getattr(error, "exception", None), *getattr(error, "exceptions", ())
    for inner in *error.args, *wrapped, error.__cause__:
        if isinstance(inner, BaseException):
            yield from _causes(inner)


def limit_reached(error: BaseException) -> str:
    """The broker's own words, if it refused because a limit was reached."""
    replies = (str(getattr(cause, "reply_text", "")) for cause in _causes(error))
    return next(filter(_LIMIT_REACHED.search, replies), "")


def reply_code(error: BaseException) -> int:
    """The code with which the broker closed a channel, or 0 for any other error."""
    return error.reply_code if isinstance(error, exceptions.ChannelClosedByBroker) else 0


def _settle(future: asyncio.Future[Any], value: object) -> None:
    if not future.done():
        future.set_result(value)


async def _answer(answer: asyncio.Future[Any], closed: asyncio.Future[BaseException]) -> Any:
    """Wait for `answer`, or raise the reason why its channel or connection closed first."""
    await asyncio.wait((answer, closed), return_when=asyncio.FIRST_COMPLETED)
    if answer.done():
        return answer.result()
    raise closed.result()


class Channel:
    """A pika channel whose calls can be awaited. It belongs to whoever opened it.

    `closed` gives the reason once the channel, or its connection, has ended.
    """

    def __init__(self, connection: AsyncioConnection, opened: asyncio.Future[object]) -> None:
        self.closed: asyncio.Future[BaseException] = asyncio.Future()
        self.pika = connection.channel(on_open_callback=lambda it: _settle(opened, it))
        self.pika.add_on_close_callback(lambda _, reason: self.fail(reason))

    def fail(self, reason: BaseException) -> None:
        _settle(self.closed, reason)

    async def call(self, method: Callable[..., object], *args: object, **options: object) -> None:
        """Call one of the channel's methods, and wait for the broker's answer."""
        answer: asyncio.Future[object] = asyncio.Future()
        method(*args, **options, callback=lambda frame: _settle(answer, frame))
        await _answer(answer, self.closed)


async def open_channel(connection: AsyncioConnection) -> Channel:
    opened: asyncio.Future[object] = asyncio.Future()
    channel = Channel(connection, opened)
    await _answer(opened, channel.closed)
    return channel


async def reaches(connection: AsyncioConnection, exchange: str, key: str, type: str) -> bool:
    """Whether a queue takes an empty message.

    The broker returns the message if no queue is bound, and refuses it if the queue's node is down.
    """
    channel = await open_channel(connection)
    taken: asyncio.Future[bool] = asyncio.Future()
    channel.pika.add_on_return_callback(lambda *_: _settle(taken, False))
    await channel.call(
        channel.pika.confirm_delivery,
        lambda frame: _settle(taken, isinstance(frame.method, pika.spec.Basic.Ack)),
    )
    channel.pika.basic_publish(exchange, key, b"", pika.BasicProperties(type=type), mandatory=True)
    await _answer(taken, channel.closed)
    channel.pika.close()
    return taken.result()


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
        await _answer(opened, closed)
        pika_internals.enlarge_reads(connection)
        yield connection
    finally:
        if not (connection.is_closing or connection.is_closed):
            connection.close()
        await asyncio.wait([closed], timeout=_CLOSE_SECONDS)
        if not connection.is_closed:
            pika_internals.abort(connection)
            await asyncio.wait([closed], timeout=_CLOSE_SECONDS)
