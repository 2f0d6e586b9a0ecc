"""Users' values as blobs. The first byte tells bytes, arrays and all other values apart."""

from collections.abc import Callable, Sequence
from typing import Any

import msgpack
import numpy as np

from codedcast.data.values import arrays
from codedcast.data.values.packing import pack_plain, unpack_plain
from codedcast.errors import InputError
from codedcast.wire.arrays import raw_bytes, zeroed
from codedcast.wire.loans import TICKET_TAG, redeem
from codedcast.wire.packet import Buffer

BYTES_TAG, _PLAIN_TAG = b"b", b"p"
_HUGE_BYTES = 4 << 20
_BINARY_FORMS: dict[Any, str] = {
    bytes: "",
    bytearray: "bytearray",
    memoryview: "memoryview",
    np.bytes_: "bytes_",
}
_BINARY_TYPES: dict[str, Callable[[bytes], Any]] = {
    form: kind for kind, form in _BINARY_FORMS.items()
}


def flatten(value: Any) -> tuple[str, Buffer]:
    """Split bytes or an array into a form and raw bytes. Equal forms may differ in length."""
    if type(value) is bytes:
        return "", value
    if type(value) in _BINARY_FORMS and (view := memoryview(value)).nbytes == len(view):
        return _BINARY_FORMS[type(value)], view.tobytes()
    form = arrays.form_of(value)
    if form is None:
        raise InputError(f"expected bytes or a plain array, not {type(value).__name__}")
    return form, raw_bytes(np.asarray(value))


def restore(form: str, data: Buffer) -> Any:
    """Undo `flatten`. An array shares `data` if that is writable, and is a copy otherwise."""
    if form in _BINARY_TYPES:
        return _BINARY_TYPES[form](bytes(data))
    return arrays.from_form(form, data)


def encode(value: object) -> Buffer:
    """A blob that `decode` turns back into an equal value of the same type."""
    if isinstance(value, np.ndarray) and (form := arrays.form_of(value)):
        return _joined(arrays.header(form), raw_bytes(np.asarray(value)))
    if type(value) is bytes:
        return _joined(BYTES_TAG, value)
    return _joined(_PLAIN_TAG, pack_plain(value))


def _joined(head: bytes, data: Buffer) -> Buffer:
    if len(data) < _HUGE_BYTES:
        return head + data
    blob = zeroed(len(head) + len(data))
    blob[: len(head)], blob[len(head) :] = head, data
    return blob.toreadonly()


def decode(blob: Buffer) -> Any:
    tag, body = blob[:1], memoryview(blob)[1:]
    if tag == _PLAIN_TAG:
        return unpack_plain(body)
    if tag == TICKET_TAG:
        return decode(redeem(blob))
    return bytes(body) if tag == BYTES_TAG else arrays.from_blob(blob)


def encode_packed(packed: Sequence[bytes]) -> bytes:
    """`encode` of a list, from `pack_each` of its items."""
    return b"".join([_PLAIN_TAG, msgpack.Packer().pack_array_header(len(packed)), *packed])
