"""Making a source, and taking it to a snapshot as a launch does."""

import subprocess
import uuid
from pathlib import Path

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.source import SourceNeededError
from ansible_collections.muster.train.plugins.module_utils._node import snapshot
from ansible_collections.muster.train.plugins.plugin_utils._source import source as _source


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def survey(path, *excluded):
    """A run reads a source once, so each call here stands for another run."""
    return _source.Source.of(path, [*excluded, uuid.uuid4().hex])


def held(folder):
    with pytest.raises(SourceNeededError) as needed, snapshot.staged(folder, "another", None, keep=False):
        pass
    return needed.value.held


def ship(source, folder):
    with source.archive(held(folder)).open("rb") as archive, snapshot.staged(folder, source.digest, archive, keep=True):
        return Path(snapshot.install(folder, source.digest))


def git(folder, *words):
    who = ["-c", "user.name=Test", "-c", "user.email=test@localhost", "-c", "protocol.file.allow=always"]
    return subprocess.check_output(["git", *who, *words], cwd=folder, text=True, stderr=subprocess.DEVNULL).strip()


def repository(folder, files):
    write(folder, files)
    git(folder, "init", "-q")
    git(folder, "add", "--force", ".")
    git(folder, "commit", "-qm", "all")
    return folder
