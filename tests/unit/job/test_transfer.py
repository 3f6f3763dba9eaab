"""A real server and client on loopback."""

import hashlib
import io
import os
import socket
import tracemalloc

import pytest

from ansible_collections.muster.train.plugins.module_utils._node.transfer import FileClient, FileServer, TransferError

CONTENT = bytes(range(256)) * 9000


@pytest.fixture
def connect(tmp_path):
    (tmp_path / "weights").write_bytes(CONTENT)
    (tmp_path / "empty").touch()
    server = FileServer(
        socket.create_server(("127.0.0.1", 0)), "key", {path.name: str(path) for path in tmp_path.iterdir()}.get
    )
    clients = []

    def dial(key="key"):
        clients.append(FileClient(("127.0.0.1", server.port), key))
        return clients[-1]

    yield dial
    for each in (*clients, server):
        each.close()


def test_one_connection_brings_several_files_with_their_hashes(connect):
    client, counts = connect(), []
    for name, content in (("weights", CONTENT), ("empty", b""), ("weights", CONTENT)):
        copy = io.BytesIO()
        assert client.pull(name, len(content), copy, counts.append) == hashlib.sha256(content).hexdigest()
        assert copy.getvalue() == content
    assert sum(counts) == 2 * len(CONTENT)


@pytest.mark.parametrize(
    ("key", "name", "size", "words"),
    [
        ("another key", "weights", len(CONTENT), "hung up"),
        ("key", "../weights", len(CONTENT), "does not have"),
        ("key", "weights", 5, "another size"),
    ],
)
def test_a_stranger_an_unknown_name_and_another_size_get_no_byte(connect, key, name, size, words):
    copy = io.BytesIO()
    with pytest.raises(TransferError, match=words):
        connect(key).pull(name, size, copy, int)
    assert copy.getvalue() == b""


def test_a_large_file_takes_no_memory_and_is_refused_if_it_is_written_meanwhile(connect, tmp_path):
    size = 64 << 20  # more than the sockets hold, so the server is still reading when the first bytes arrive
    os.truncate(tmp_path / "weights", size)
    tracemalloc.start()
    with open(os.devnull, "wb") as nowhere, pytest.raises(TransferError, match="changed"):
        connect().pull("weights", size, nowhere, lambda _count: os.utime(tmp_path / "weights", (1, 1)))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 << 20
