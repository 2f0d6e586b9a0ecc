"""Lend files on the caller's disk to embedded workers, so that a folder is never held in memory.

A short ticket travels in place of each file. Only the process that lent it can redeem it.
"""

import weakref
from dataclasses import dataclass

from codedcast.errors import InputError
from codedcast.wire.blobs import Streamed
from codedcast.wire.packet import Buffer

TICKET_TAG = b"t"


@dataclass(eq=False)
class Loan:
    """One file's ticket. It can be redeemed for as long as some job holds this object."""

    ticket: bytes
    blob: Streamed


_loans = weakref.WeakValueDictionary[bytes, Loan]()


def lend(blob: Streamed) -> Loan:
    """Files with the same contents share a loan, which reads the one that was hashed last."""
    ticket = TICKET_TAG + blob.key
    loan = _loans.setdefault(ticket, Loan(ticket, blob))
    loan.blob = blob
    return loan


def redeem(ticket: Buffer) -> Buffer:
    loan = _loans.get(bytes(ticket))
    if loan is None:
        raise InputError("this file was lent to the workers of another process, or of an ended job")
    return next(loan.blob.cut(len(loan.blob)))
