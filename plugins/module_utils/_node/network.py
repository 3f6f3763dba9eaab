"""A node's addresses and free ports."""

from __future__ import annotations

import contextlib
import ctypes
import errno
import os
import socket
import time
from typing import Collection

from .._job.addressing import Address, Candidate
from .._job.model import Member, Refusal
from .processes import this_machine, uptime

# Below the kernel's range for outgoing connections, so none of those takes the port between check and start.
_PORTS = range(20000, 30000)
_TURN_SECONDS, _MOST_TURNS = 0.005, 2000
_STRIDE = 5779
"""From one turn's port to the next. Scripts use MASTER_PORT + 1 and the like, so neighbours must not share a job."""
_PROBE_SECONDS = 10
_UP_AND_RUNNING = 0x1 | 0x40


class _Ifaddrs(ctypes.Structure):
    _fields_ = (
        ("next", ctypes.c_void_p),
        ("name", ctypes.c_char_p),
        ("flags", ctypes.c_uint),
        ("address", ctypes.c_void_p),
        ("netmask", ctypes.c_void_p),
    )


def addresses() -> tuple[Address, ...]:
    """From getifaddrs(3), since a node need not have the `ip` command."""
    libc = ctypes.CDLL(None, use_errno=True)
    head = ctypes.c_void_p()
    if libc.getifaddrs(ctypes.byref(head)):
        raise OSError(ctypes.get_errno(), "cannot list the network interfaces")
    arrival, routed = os.environ.get("SSH_CONNECTION", "").split()[2:3], _default_interfaces()
    found, pointer = [], head.value
    while pointer:
        entry = _Ifaddrs.from_address(pointer)
        pointer = entry.next
        if not entry.address or not entry.netmask or entry.flags & _UP_AND_RUNNING != _UP_AND_RUNNING:
            continue
        family = ctypes.c_ushort.from_address(entry.address).value
        if family not in (socket.AF_INET, socket.AF_INET6):
            continue
        offset, size = (4, 4) if family == socket.AF_INET else (8, 16)
        ip = socket.inet_ntop(family, ctypes.string_at(entry.address + offset, size))
        prefix = sum(bin(byte).count("1") for byte in ctypes.string_at(entry.netmask + offset, size))
        name = os.fsdecode(entry.name)
        if not ip.startswith("fe80:"):
            found.append(Address(name, ip, prefix, ip in arrival, name in routed))
    libc.freeifaddrs(head)
    return tuple(found)


def _default_interfaces() -> set[str]:
    with contextlib.suppress(OSError), open("/proc/net/route", encoding="utf-8", errors="replace") as file:
        return {row[0] for row in map(str.split, file) if row[1:2] == ["00000000"]}
    return set()


def identity() -> str:
    """Equal for hosts that share a loopback interface."""
    return f"{this_machine().boot}/{os.stat('/proc/self/ns/net').st_ino}"


def candidate(host: str, network: str) -> Candidate:
    return Candidate(host, addresses(), identity(), network)


def family_of(ip: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in ip else socket.AF_INET


def endpoint(ip: str, port: int) -> str:
    return f"[{ip}]:{port}" if ":" in ip else f"{ip}:{port}"


def address_towards(ip: str) -> str:
    """This node's own, by the routing table. Nothing is sent."""
    with socket.socket(family_of(ip), socket.SOCK_DGRAM) as sock:
        sock.connect((ip, 1))
        return str(sock.getsockname()[0])


def listen(ip: str, port: int) -> socket.socket:
    return socket.create_server((ip, port), family=family_of(ip), backlog=socket.SOMAXCONN)


def listen_anywhere(port: int) -> socket.socket:
    both = socket.has_dualstack_ipv6()
    family = family_of("::" if both else "")
    return socket.create_server(("", port), family=family, dualstack_ipv6=both, backlog=socket.SOMAXCONN)


def _bind_error(port: int) -> OSError | None:
    """Try every address, as torch's store does."""
    try:
        listen_anywhere(port).close()
    except OSError as error:
        return error
    return None


def is_free(port: int) -> bool:
    return _bind_error(port) is None


def is_taken(port: int) -> bool:
    error = _bind_error(port)
    return error is not None and error.errno == errno.EADDRINUSE


def require_free(port: int, variable: str) -> None:
    error = _bind_error(port)
    if error:
        why = "is already in use" if error.errno == errno.EADDRINUSE else f"cannot be used: {error.strerror}"
        raise Refusal(f"port {port} {why}", f"Choose another {variable}, or unset it to get a free one.")


def require_first_addresses_meet(own: Member, master: Member, port: int) -> None:
    """Where a job's address is not its interface's first, the ranks can talk only if the first ones do."""
    mine, theirs = own.first_address or own.address, master.first_address or master.address
    if own.address == master.address or not (own.first_address or master.first_address):
        return
    why = "both nodes have it"
    if mine != theirs:
        try:
            socket.create_connection((theirs, port), _PROBE_SECONDS, (mine, 0)).close()
        except ConnectionRefusedError:  # which only a node that was reached can say
            return
        except OSError as error:
            why = error.strerror or "no answer"
        else:
            return
    odd = own if own.first_address else master
    raise Refusal(
        f"the job's address {odd.address} is not the first on {odd.interface}, and gloo, NCCL and Open MPI use "
        f"only the first: {own.host} at {mine} cannot reach {master.host} at {theirs} ({why})",
        "Make it the interface's first address, or set job_network to another interface.",
        host=odd.host,
    )


def _locks(sock: socket.socket, port: int) -> bool:
    with contextlib.suppress(OSError):
        sock.bind(f"\0muster-port/{port}")
        return True
    return False


def free_port(taken: Collection[int | None] = ()) -> int:
    """No other process on this machine gets the same one in the next 50 s, by when its owner has bound it.

    The ports take turns by the clock. Each is given out only in its turn, to the process that holds its lock.
    """
    for _try in range(_MOST_TURNS):
        turn = int(uptime() / _TURN_SECONDS)
        port, end = _PORTS[turn * _STRIDE % len(_PORTS)], (turn + 1) * _TURN_SECONDS
        with socket.socket(socket.AF_UNIX) as lock:
            is_ours = _locks(lock, port) and uptime() < end and port not in taken and is_free(port)
            time.sleep(max(end - uptime(), 0))
        if is_ours:
            return port
    raise Refusal(f"no free port from {_PORTS[0]} to {_PORTS[-1]}", "Set job_port and job_link_port.")
