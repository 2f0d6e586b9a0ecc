"""Invite a job's users, and tell each only what it may know."""

from itertools import islice

from codedcast.master.directory import Login
from codedcast.runtime.machine import Effects, Send
from codedcast.wire import pb
from codedcast.wire.addresses import owner_of
from codedcast.wire.packet import Packet

_USERS_NAMED = 1000


class Invitations:
    """Sends one job's invitations. Only shared users are named, and only to each other."""

    def __init__(self, effects: Effects, anonymous: pb.Invitation) -> None:
        self._effects, self._anonymous = effects, anonymous
        self._shared: dict[str, None] = {}

    def send(self, logins: list[Login], *, answered: bool = False) -> None:
        for login in logins:
            if login.shared:
                self._shared[owner_of(login.address)] = None
            else:
                self._shared.pop(owner_of(login.address), None)
        for shared in False, True:
            if addresses := [login.address for login in logins if login.shared == shared]:
                invitation = pb.Invitation(answered=answered)
                invitation.MergeFrom(self._anonymous)
                if shared:
                    invitation.users.extend(islice(self._shared, _USERS_NAMED))
                self._effects.emit(Send(addresses, Packet(invitation)))
