"""Which process has each user's name."""

from dataclasses import dataclass

from codedcast.errors import InputError
from codedcast.runtime.machine import Effects
from codedcast.wire import pb
from codedcast.wire.addresses import owner_of
from codedcast.wire.problems import to_problem


@dataclass
class Login:
    """The one process that speaks for a user at present."""

    address: str
    shared: bool
    heard: float
    rival: str = ""
    """The address of another process that wants the name."""
    challenge: int = 0


class Directory:
    """The users who are present. The master has one.

    A second process with a name in use may be the first one restarted, or a mistake that would
    send one user's result to the other. So the first is asked to speak. If it does, the second is
    refused. If the question comes back undelivered, or the first stays silent, the second takes
    over.
    """

    def __init__(self, effects: Effects) -> None:
        self._effects = effects
        self.logins: dict[str, Login] = {}

    def hear(self, address: str, presence: pb.Presence) -> Login | None:
        """The sender's login, if it has its name."""
        name, uptime = owner_of(address), self._effects.uptime
        login = self.logins.setdefault(name, Login(address, presence.shared, uptime))
        if login.address != address:
            if not presence.leaving:
                login.challenge += login.rival != address
                login.rival = address
                self._effects.send(login.address, pb.Admission(challenge=login.challenge))
            return None
        if presence.leaving:
            self.lose(address)
            return None
        login.heard = uptime
        if login.rival and presence.challenge == login.challenge:
            taken = InputError(f"another process is already taking part as the user {name!r}")
            self._effects.send(login.rival, pb.Admission(problem=to_problem(taken)))
            login.rival = ""
        return login

    def speaks_for_user(self, address: str) -> bool:
        login = self.logins.get(owner_of(address))
        return bool(login and login.address == address)

    def lose(self, address: str) -> None:
        if self.speaks_for_user(address) and (rival := self.logins.pop(owner_of(address)).rival):
            self._effects.send(rival, pb.Admission())  # It answers at once, and gets the name.

    def expire(self) -> None:
        silent_since = self._effects.uptime - self._effects.settings.lease
        for login in [it for it in self.logins.values() if it.heard < silent_since]:
            self.lose(login.address)
