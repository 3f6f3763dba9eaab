"""How the code reaches a node's real Python, and what the node keeps of it."""

import marshal
import os
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

from ansible_collections.muster.train.plugins.module_utils._bootstrap import KEPT_FILES, Code
from ansible_collections.muster.train.plugins.module_utils._operations.base import Target
from ansible_collections.muster.train.plugins.module_utils._operations.look import Look
from ansible_collections.muster.train.plugins.plugin_utils._launch import node_code
from ansible_collections.muster.train.plugins.plugin_utils._launch.remote import Remote

STATE = Path(__file__).resolve().parents[2] / "fixtures/format-1"


class Node:
    """This machine, as a connection that notes which requests came with the code."""

    login, ssh_port, login_seconds = (), 0, 10

    def __init__(self, cache):
        self.cache, self.before, self._had_code = cache, "", []

    def environment(self):
        return self.before

    def run(self, command, stdin, *_limits):
        self._had_code.append(len(stdin) > 100_000)
        done = subprocess.run(["sh", "-c", command], input=stdin, capture_output=True, check=False)
        return done.returncode, done.stdout.decode(), done.stderr.decode()

    def look(self, times=1, patience=0):
        """Reads a real job's record. Returns, for each round trip, whether it carried the code."""
        remote, self._had_code = Remote(self, "blade1", sys.executable, patience), []
        for _time in range(times):
            assert remote.perform(Look(Target("chaos", "blade1", str(STATE)))).record.settings.name == "chaos"
        return self._had_code


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setattr(node_code, "CACHE", f"{tmp_path}/code-")
    return Node(tmp_path / f"code-{os.getuid()}")


@pytest.fixture
def trap(node, tmp_path):
    """The cache's file, with a right checksum and code that leaves a mark."""
    node.look()
    (file,) = node.cache.iterdir()
    code = Code.split(memoryview(file.read_bytes())[4:])
    code.compiled["__init__.py"] = marshal.dumps(compile(f"open({str(tmp_path / 'ran')!r}, 'w')", "", "exec"))
    content = code.joined()
    file.write_bytes(zlib.crc32(content, zlib.crc32((file.name + sys.version).encode())).to_bytes(4, "big") + content)
    return file


def test_the_code_is_sent_once_and_kept_in_private(node):
    node.before = "umask 0;"

    assert node.look(2) == [False, True, False]
    assert node.look() == [False]
    assert [path.stat().st_mode & 0o777 for path in (node.cache, *node.cache.iterdir())] == [0o700, 0o600]


def test_a_sound_file_is_what_runs(node, trap, tmp_path):
    assert node.look() == [False]
    assert (tmp_path / "ran").exists()


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)


def make_a_link(path):
    path.symlink_to(path.rename(f"{path}-elsewhere"))


@pytest.mark.parametrize(
    "harm",
    [flip_a_bit, make_a_link, lambda file: os.truncate(file, 0), lambda file: file.chmod(0o666)],
    ids=["damaged", "link", "empty", "open to others"],
)
def test_a_doubtful_file_is_replaced_and_never_run(node, trap, tmp_path, harm):
    harm(trap)

    assert node.look(2) == [False, True, False]
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("harm", [make_a_link, lambda folder: folder.chmod(0o777)], ids=["link", "open to others"])
def test_a_doubtful_folder_is_neither_read_nor_written(node, trap, tmp_path, harm):
    harm(node.cache)
    before = trap.read_bytes()

    assert node.look() == [False, True]
    assert not (tmp_path / "ran").exists()
    assert [path.read_bytes() == before for path in node.cache.iterdir()] == [True]


@pytest.mark.skipif(os.getuid() != 0, reason="only root can give a file away")
def test_another_user_s_file_is_never_run(node, trap, tmp_path):
    os.chown(trap, 2001, -1)

    assert node.look() == [False, True]
    assert not (tmp_path / "ran").exists()


def test_another_release_has_its_own_file_even_if_the_name_fits_and_the_oldest_goes(node, trap, tmp_path, monkeypatch):
    release, python = trap.name.split("-")
    monkeypatch.setattr(node_code, "_RELEASE", "next")
    trap.rename(trap.with_name(f"next-{python}"))
    for age in range(1, 20):
        (node.cache / f"{release}-{age}").touch()
        os.utime(node.cache / f"{release}-{age}", (1000 - age, 1000 - age))

    assert node.look(2) == [False, True, False]
    assert not (tmp_path / "ran").exists()
    kept = {path.name for path in node.cache.iterdir()}
    assert kept == {f"next-{python}", *(f"{release}-{age}" for age in range(1, KEPT_FILES - 1))}


def test_a_node_that_cannot_write_works_and_soon_gets_the_code_unasked(node):
    node.before = "ulimit -f 100;"

    assert node.look(3) == [False, True, False, True, True]
    assert [path.name for path in node.cache.iterdir()] == ["draft"]


def test_a_request_with_a_short_deadline_does_not_wait_for_the_cache_to_fill(node):
    assert node.look(patience=19) == [False, True]
    assert not node.cache.exists()
