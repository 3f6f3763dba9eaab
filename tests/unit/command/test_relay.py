"""A large source leaves the controller once, and the nodes pass it on."""

import hashlib
import random

import psutil
import pytest

WEIGHTS = random.Random(2).randbytes(5 << 20)
# In place of a node's Python. The archive in another node's depot is damaged just before this node pulls it.
DAMAGES = """#!/bin/sh
request=$(mktemp); cat >"$request"; exec <"$request"
for path in $(grep -ao '"path": "/proc/[0-9]*/fd/[0-9]*"' "$request" | cut -d'"' -f4); do printf x 1<>"$path"; done
rm "$request"; exec python3 "$@"
"""


@pytest.fixture
def launch(project):
    """Returns what the launch has said, and the number of uploads."""
    (project.folder / "source").mkdir()
    (project.folder / "source/weights").write_bytes(WEIGHTS)

    def run(**hosts):
        project.inventory(**hosts)
        name = f"relay-{project.folder.name[-20:].replace('_', '-')}"
        words = [f"--name={name}", "--launcher=direct", "--network=127.0.0.0/8", "--source=source"]
        said = project.muster("run", *words, "--", "sh", "-c", "echo $RANK $(md5sum weights); echo >weights")
        assert said.count(hashlib.md5(WEIGHTS).hexdigest()) == len(hosts)
        assert not [each for each in psutil.process_iter(["cmdline"]) if f"source {name}" in str(each.info["cmdline"])]
        return said, (project.folder / "ssh.calls").read_text().count("cat >")

    return run


def test_five_nodes_take_one_upload_and_two_keep_it_for_a_rerun(project, launch):
    said, uploads = launch(**{host: {} for host in "abcde"})
    assert (uploads, "from the controller" in said) == (1, False)

    (job,) = (project.folder / ".local/state/muster/jobs").iterdir()
    (project.folder / "source/weights").unlink()
    again = project.muster("rerun", job.name, "--name=again", "--hosts=b,c")
    assert again.count(hashlib.md5(WEIGHTS).hexdigest()) == 2
    assert sorted(path.parts[-4] for path in job.glob(f"*/launches/files/{hashlib.sha256(WEIGHTS).hexdigest()}")) == [
        "a",
        "b",
    ]


def test_a_node_that_gets_other_bytes_from_its_peer_gets_an_upload(project, launch):
    (project.folder / "python").write_text(DAMAGES)
    (project.folder / "python").chmod(0o700)

    said, uploads = launch(a={}, b={"ansible_python_interpreter": str(project.folder / "python")})

    assert "b gets the source from the controller, since it did not come from a (the archive has another hash" in said
    assert uploads == 2
