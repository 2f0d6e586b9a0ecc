"""Find out what an account may do, without joining."""

import asyncio
from typing import NamedTuple

from pika import exceptions

from codedcast.transport import amqp
from codedcast.transport.joining import PROBE
from codedcast.transport.topology import HEARS_FROM, exchange_of
from codedcast.wire.addresses import MASTER

_CONFIRM_SECONDS = 3


class Findings(NamedTuple):
    """What `codedcast doctor` reports of a broker and a login."""

    version: str
    roles: list[str]
    """The roles that the login may publish as."""
    master_listens: bool
    alarm: bool


async def probe(broker: amqp.Broker) -> Findings:
    """Publish an empty message to the master as each role, and see which ones the broker takes."""
    reached: dict[str, bool] = {}
    try:
        async with amqp.connect(broker) as connection:
            version = str((connection.server_properties or {}).get("version", ""))
            for role in HEARS_FROM:
                attempt = amqp.reaches(connection, exchange_of(role), MASTER, type=PROBE)
                try:
                    reached[role] = await asyncio.wait_for(attempt, _CONFIRM_SECONDS)
                except TimeoutError:
                    return Findings(version, [], master_listens=False, alarm=True)
                except exceptions.ChannelClosedByBroker as error:
                    if error.reply_code != amqp.ACCESS_REFUSED:
                        reached[role] = False  # No master has declared the exchange yet.
    except Exception as error:  # pika's failures share no base class.
        raise broker.explain(error) from None
    return Findings(version, list(reached), any(reached.values()), alarm=False)
