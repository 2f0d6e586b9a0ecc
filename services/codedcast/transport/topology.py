"""The names of the exchanges and queues, and the least rights that each role needs on them.

Each role publishes to its own exchange, so the exchange proves a sender's role. Only the master
declares and binds, because whoever may bind can listen in.
"""

import re

from codedcast.wire.addresses import CLIENT, GATEWAY, MASTER, USER, WORKER, escape

MASTER_QUEUE = "codedcast.master"

HEARS_FROM = {
    MASTER: (WORKER, GATEWAY, USER, CLIENT),
    WORKER: (MASTER, WORKER),
    GATEWAY: (MASTER, WORKER),
    USER: (MASTER, WORKER, GATEWAY),
    CLIENT: (MASTER, WORKER),
}


def exchange_of(role: str) -> str:
    return f"codedcast.from.{role}"


def queue_of(address: str, connection: str) -> str:
    """Each connection gets a new queue, so that none is tied to a broker node that is down."""
    return f"codedcast.{address}.{connection}"


def permissions(role: str, login: str) -> dict[str, str]:
    """RabbitMQ's three patterns for an account. A user's login is the user's name."""
    if role == MASTER:
        return dict.fromkeys(("configure", "write", "read"), r"^codedcast\.")
    return {
        "configure": "^$",
        "write": f"^{re.escape(exchange_of(role))}$",
        "read": f"^{re.escape(f'codedcast.{role}.{escape(login)}.')}",
    }
