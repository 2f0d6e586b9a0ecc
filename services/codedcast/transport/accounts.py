"""A folder of broker accounts: a URL in each ROLE.NAME.url, and RabbitMQ's definitions of them all.

The definitions hold salted hashes and each role's least rights, and no administrator.
"""

import base64
import hashlib
import json
import re
import secrets
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, urlsplit

from codedcast.errors import InputError
from codedcast.transport.amqp import Broker
from codedcast.transport.topology import HEARS_FROM, permissions
from codedcast.wire.addresses import escape

DEFINITIONS = "definitions.json"


class Account(NamedTuple):
    """One login, with the URL by which it reaches the broker."""

    role: str
    login: str
    url: str

    @property
    def password(self) -> str:
        """The password, percent-encoded as in the URL."""
        return urlsplit(self.url).password or ""

    @property
    def file_name(self) -> str:
        """The name of the URL's file, which is also a valid key of a Kubernetes Secret."""
        return f"{self.role}.{re.sub('[%~]', '_', escape(self.login))}.url"


class Accounts:
    """The accounts of one folder, as one command edits them. Only `save` writes to the disk."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._stored = {path: _read(path) for path in sorted(folder.glob("*.*.url"))}
        self._accounts = {account.login: account for account in self._stored.values()}

    def add(self, role: str, login: str, address: str) -> Path:
        """Return the path of the account's URL. An existing account keeps its password."""
        if role not in HEARS_FROM:
            raise InputError(f"a role is one of {', '.join(HEARS_FROM)}, not {role!r}")
        Broker(address)
        parts = urlsplit(address)
        if "@" in parts.netloc or not parts.hostname:
            raise InputError("give the broker's address as amqp://HOST:PORT/VHOST, with no login")
        known = self._accounts.get(login)
        password = known.password if known else secrets.token_urlsafe(24)
        location = f"{quote(login, safe='')}:{password}@{parts.netloc}"
        account = Account(role, login, parts._replace(netloc=location).geturl())
        if known and known.role != role:
            raise InputError(f"the name {login!r} is taken by a {known.role}")
        # Some file systems ignore case.
        file_name = account.file_name.lower()
        for other in self._accounts.values():
            if other is not known and other.file_name.lower() == file_name:
                raise InputError(f"the name {login!r} is too like {other.login!r}")
        self._accounts[login] = account
        return self._folder / account.file_name

    def remove(self, login: str) -> None:
        if not self._accounts.pop(login, None):
            raise InputError(f"there is no account called {login!r} in {self._folder}")

    def save(self, *, create_vhost: bool = False) -> None:
        wanted = {self._folder / it.file_name: it for it in self._accounts.values()}
        self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        for path, account in wanted.items():
            if self._stored.get(path) != account:
                _write_privately(path, account.url)
        for path in self._stored.keys() - wanted.keys():
            path.unlink()
        definitions = _definitions(wanted.values())
        # RabbitMQ resets the description, tags and default queue type of every virtual host that
        # an import names, so they are named only for a broker that does not have them yet.
        if create_vhost:
            hosts = {it["vhost"] for it in definitions["permissions"]}
            definitions["vhosts"] = [{"name": name} for name in sorted(hosts)]
        _write_privately(self._folder / DEFINITIONS, json.dumps(definitions))


def _read(path: Path) -> Account:
    try:
        url = path.read_text().strip()
        account = Account(path.name.partition(".")[0], Broker(url).login, url)
    except ValueError:
        account = None
    if not (account and account.password and account.role in HEARS_FROM):
        raise InputError(f"{path} must be named ROLE.NAME.url and hold a URL with a password")
    return account


def _write_privately(path: Path, text: str) -> None:
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        draft.write(text + "\n")
    Path(draft.name).replace(path)


def _definitions(accounts: Iterable[Account]) -> dict[str, list[dict[str, Any]]]:
    users, rights = [], []
    for role, login, url in accounts:
        parameters: Any = Broker(url).parameters
        salt = secrets.token_bytes(4)
        digest = hashlib.sha256(salt + parameters.credentials.password.encode()).digest()
        users.append(
            {
                "name": login,
                "password_hash": base64.b64encode(salt + digest).decode(),
                "hashing_algorithm": "rabbit_password_hashing_sha256",
                "tags": [],
            }
        )
        rights.append({"user": login, "vhost": parameters.virtual_host} | permissions(role, login))
    return {"users": users, "permissions": rights}
