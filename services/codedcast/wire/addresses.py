"""Who a message is from or for: `master`, or for every other role `ROLE.LOGIN.ID`.

An address is also a routing key and a part of a queue's name, so users' text in it is escaped.
"""

import re
import secrets
import socket
import time
from urllib.parse import quote, unquote

from codedcast.errors import InputError

MASTER, WORKER, USER, CLIENT, GATEWAY = "master", "worker", "user", "client", "gateway"

# A queue's name has at most 255 bytes, and holds more than this.
_LONGEST_NAME = 180


def escape(name: str) -> str:
    escaped = quote(name, safe="", errors="surrogatepass").replace(".", "%2E")
    if not 0 < len(escaped) <= _LONGEST_NAME:
        raise InputError(
            f"a name on the broker must have 1 to {_LONGEST_NAME} characters once it is "
            f"percent-encoded, but {name[:40]!r} has {len(escaped)}"
        )
    return escaped


def fresh_address(role: str, login: str, label: str | None = None) -> str:
    """An address that no other process has had. A user's login is its name.

    It shows the `label` of a process that has one, and otherwise the host.
    """
    if role == USER:  # Its queue's name leaves no room for a host beside the longest name.
        return f"{role}.{escape(login)}.{secrets.token_hex(4)}"
    host = escape(label or socket.gethostname()[-24:] or "host")
    return f"{role}.{escape(login)}.{host}-{secrets.token_hex(4)}"


def role_of(address: str) -> str:
    return address.partition(".")[0]


def owner_of(address: str) -> str:
    """The login in an address."""
    return unquote(address.partition(".")[2].partition(".")[0])


def label_of(address: str) -> str:
    """The id in an address, by which reports and errors name a process."""
    return unquote(address.rpartition(".")[2])


def fresh_job_id() -> str:
    """Ids sort by time, and so do the files that are named after them."""
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(6)}"


def check_job_id(job: str) -> str:
    if not re.fullmatch(r"[0-9a-z][0-9a-z-]{0,63}", job):
        raise InputError(f"{job[:80]!r} is not a job's id")
    return job
