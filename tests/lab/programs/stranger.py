"""Usage: stranger.py ADDRESS PORT CODE. Keeps calling a job's link with silence, rubbish and the wrong secret."""

import contextlib
import importlib
import socket
import sys
import time

address, port, code = sys.argv[1:]
sys.path.append(code)


def call():
    """The connection, and the master's first line."""
    connection = socket.create_connection((address, int(port)), 30)
    return connection, connection.recv(4096)


def is_turned_away(words):
    connection, greeting = call()
    with connection, contextlib.suppress(ConnectionResetError):
        connection.sendall(words(greeting))
        return not connection.recv(4096)
    return True


def as_a_worker(greeting):
    """A keeper's own words, by its own code, but signed with another secret."""
    channel = importlib.import_module("muster_node._node.channel").Channel("another secret", is_master=False)
    channel.feed(greeting)
    return channel.opening + channel.frame({"host": "node2"})


silent = []
while True:
    # The master listens during the launch too, before the job's code is on the disk.
    importlib.invalidate_caches()
    with contextlib.suppress(ConnectionError, ModuleNotFoundError):
        silent = [*silent[-280:], *(call()[0] for _ in range(20))]
        attempts = [lambda _: b"GET / HTTP/1.0\r\n\r\n", lambda _: b"\xff" * 5000, as_a_worker]
        print("turned away" if all(map(is_turned_away, attempts)) else "answered", flush=True)
    time.sleep(0.1)
