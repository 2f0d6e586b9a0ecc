"""Find out what an account may do, without joining."""

import asyncio
from typing import NamedTuple

from pika import exceptions
from pika.adapters.asyncio_connection import AsyncioConnection

from codedcast.transport import amqp
from codedcast.transport.joining import PROBE
from codedcast.transport.publisher import Publisher
from codedcast.transport.topology import HEARS_FROM
from codedcast.wire.addresses import MASTER

_CONFIRM_SECONDS = 3


class Findings(NamedTuple):
    version: str
    roles: list[str]
    """Those that the login may publish as."""
    master_listens: bool
    alarm: bool


async def _publish_as(connection: AsyncioConnection, login: str, role: str) -> bool | None:
    """Whether the master's queue took a message. None if the login may not send it."""
    line = await amqp.open_line(connection)
    confirmed: asyncio.Future[BaseException | None] = asyncio.Future()
    returned: list[object] = []
    line.channel.add_on_return_callback(lambda *message: returned.append(message))
    publisher = Publisher(line, role, login, lambda: confirmed.set_result(None))
    await publisher.start()
    publisher.publish([MASTER], b"", type=PROBE)
    try:
        await asyncio.wait_for(amqp.first_of(confirmed, line.closed), _CONFIRM_SECONDS)
    except exceptions.ChannelClosedByBroker as error:
        return None if error.reply_code == amqp.ACCESS_REFUSED else False
    return not returned


async def probe(broker: amqp.Broker) -> Findings:
    try:
        async with amqp.connect(broker) as connection:
            version = str((connection.server_properties or {}).get("version", ""))
            try:
                taken = {it: await _publish_as(connection, broker.login, it) for it in HEARS_FROM}
            except TimeoutError:
                return Findings(version, [], master_listens=False, alarm=True)
    except Exception as error:  # pika's failures share no base class.
        raise broker.explain(error) from None
    roles = [role for role, answer in taken.items() if answer is not None]
    return Findings(version, roles, any(taken.values()), alarm=False)
