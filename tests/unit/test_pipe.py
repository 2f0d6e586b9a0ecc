import asyncio
import socket
import threading

import numpy as np
import pytest

from codedcast.execution import pipe
from codedcast.wire import pb
from codedcast.wire.fragments import FRAGMENT_BYTES
from codedcast.wire.packet import Packet

SIZES = [0, 100, 40_000, 1 << 20, 1 << 20, 1 << 20, FRAGMENT_BYTES - 32, FRAGMENT_BYTES, 50_000]


def packet(size, seed):
    return Packet(pb.Cancel(), np.random.default_rng(seed).bytes(size))


def test_packets_of_any_size_reach_a_slow_worker_whole_and_in_order():
    def child(end):
        with theirs:
            for _ in SIZES:
                note, order = end.receive()
                end.send(note, order)
                for number, size in enumerate(SIZES):
                    end.send(number, packet(size, number))
            assert not end.has_message(0)

    async def worker(end):
        for size in SIZES:
            await end.send([b"note"], order := packet(size, 99))
            await asyncio.sleep(0.02)
            heard = [await end.receive() for _ in range(1 + len(SIZES))]
            sent = [([b"note"], order), *((at, packet(it, at)) for at, it in enumerate(SIZES))]
            for (note, got), (expected, original) in zip(heard, sent, strict=True):
                assert (note, bytes(got.payload) == original.payload) == (expected, True)
        with pytest.raises(EOFError):
            await end.receive()

    own, theirs = socket.socketpair()
    own.setblocking(False)
    slots = memoryview(bytearray(pipe.SHARED_BYTES))
    thread = threading.Thread(target=child, args=[pipe.ChildEnd(theirs, slots)])
    with own:
        thread.start()
        asyncio.run(worker(pipe.WorkerEnd(own, slots)))
    thread.join()
