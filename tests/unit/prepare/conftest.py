"""The steps act on a folder that stands in for a node's root, and on stand-ins for its system programs."""

import os

import pytest


@pytest.fixture
def top(tmp_path, monkeypatch):
    home = tmp_path / "top/home"
    home.mkdir(parents=True)
    monkeypatch.setenv("HOME", str(home))
    return home.parent


@pytest.fixture
def put(top):
    def write(path, text=""):
        (top / path).parent.mkdir(parents=True, exist_ok=True)
        (top / path).write_text(text)
        return top / path

    return write


@pytest.fixture
def files(top):
    """Every file on the node, with its content."""
    return lambda: {str(path.relative_to(top)): path.read_bytes() for path in top.rglob("*") if path.is_file()}


@pytest.fixture
def stand_in(tmp_path, top, monkeypatch):
    """Puts a shell script on the PATH. It runs in the node's root."""
    folder = tmp_path / "bin"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    def make(name, script):
        (folder / name).write_text(f"#!/bin/sh\ncd '{top}'\n{script}\n")
        (folder / name).chmod(0o755)

    return make


@pytest.fixture
def converge(top, files):
    """Runs a step four times: check, real, real again, check again. Only the first real run may change anything."""

    def run(step):
        before = files(), sorted(top.rglob("*"))
        assert step(check=True).changed
        assert (files(), sorted(top.rglob("*"))) == before
        outcome = step(check=False)
        assert outcome.changed
        after = files()
        assert not step(check=False).changed
        assert not step(check=True).changed
        assert files() == after
        return outcome

    return run
