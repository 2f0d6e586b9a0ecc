"""Keep each account's files apart, so that no client can tell what another has uploaded.

A client names a blob by its digest. Inside the master and on the workers, a tag of its account
comes before that.
"""

from collections.abc import Collection, Iterable

from codedcast.wire import pb
from codedcast.wire.addresses import owner_of
from codedcast.wire.blobs import KEY_BYTES, content_key
from codedcast.wire.packet import MalformedError, Packet


class AccountKeys:
    """Puts the tags on the keys in clients' messages. Operators may see all, and have no tag."""

    def __init__(self, operators: Collection[str]) -> None:
        self._operators = operators

    def tagged(self, client: str, packet: Packet) -> Packet:
        """The same `Open` or `Pieces`, with the keys under which the master keeps its blobs."""
        account = owner_of(client)
        if isinstance(packet.header, pb.Pieces) and packet.header.digests:
            raise MalformedError("a file's key must be its digest")
        if account in self._operators:
            return packet
        tag, header = content_key(account.encode(errors="surrogatepass")), type(packet.header)()
        header.CopyFrom(packet.header)
        if isinstance(header, pb.Pieces):
            header.keys[:] = _with_tag(tag, header.keys)
        else:
            header.files[:] = _with_tag(tag, header.files)
            header.file_params[:] = _with_tag(tag, header.file_params)
            header.params = header.params and _with_tag(tag, [header.params])[0]
        return Packet(header, packet.payload)


def _with_tag(tag: bytes, digests: Iterable[bytes]) -> list[bytes]:
    keys = [tag + digest for digest in digests]
    if any(len(key) != 2 * KEY_BYTES for key in keys):
        raise MalformedError("a file's key must be its digest")
    return keys
