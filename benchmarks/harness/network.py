"""Hosts with narrow links, on a private bridge.

The namespaces have no names and no route out. The kernel removes each one, with its links, when
its last process ends, so even a run that is killed leaves the machine's own network as it was.
"""

import ctypes
import os
import subprocess
from typing import NamedTuple

_CLONE_NEWNET = 0x40000000
_SUBNET = "10.0.0"
HUB = f"{_SUBNET}.1"


def _run(command, prefix=()):
    subprocess.run([*prefix, *command.split()], check=True)


class Host(NamedTuple):
    address: str = "127.0.0.1"
    prefix: tuple[str, ...] = ()
    """Runs a command there."""
    port: str = ""
    """Its link's end on the bridge."""

    def shape_uplink(self, mbit):
        _run(_bucket("uplink", mbit), self.prefix)

    def free_uplink(self):
        _run("tc qdisc delete dev uplink root", self.prefix)

    def shape_downlink(self, mbit):
        _run(_bucket(self.port, mbit))

    def free_downlink(self):
        _run(f"tc qdisc delete dev {self.port} root")


def _bucket(device, mbit):
    return f"tc qdisc replace dev {device} root tbf rate {mbit}mbit burst 32kb latency 400ms"


def enter_hub():
    """Move this thread, and all that it starts, into a new namespace that holds the bridge."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        raise OSError(f"shaped links need root: {os.strerror(ctypes.get_errno())}")
    _run("ip link set lo up")
    _run("ip link add hub up type bridge")
    _run(f"ip address add {HUB}/24 dev hub")


def new_host(stack, number):
    """A namespace on the bridge. It lasts until `stack` is closed."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    holder = stack.enter_context(subprocess.Popen(["unshare", "--net", "cat"], **pipes))
    holder.stdin.write(b"\n")
    holder.stdout.readline()  # The echo shows that the namespace exists.
    prefix = "nsenter", "--net", "--target", str(holder.pid)
    host = Host(f"{_SUBNET}.{number + 2}", prefix, f"port{number}")
    _run(f"ip link add {host.port} up master hub type veth peer name uplink netns {holder.pid}")
    _run("ip link set lo up", prefix)
    _run(f"ip address add {host.address}/24 dev uplink", prefix)
    _run("ip link set uplink up", prefix)
    return host
