"""What `fetch` brings from nodes whose output folders differ, and what it says about the rest."""

import os
import shutil

import pytest

# In place of a node's Python. It runs the file python-HOST.after-listing once it has listed, and has no root powers.
PYTHON = """#!/bin/sh
[ ! -e "$0.after-listing" ] || ! grep -qs modified_ns "$0.said" || { sh "$0.after-listing"; rm "$0.after-listing"; }
[ "$(id -u)" != 0 ] || unprivileged="setpriv --bounding-set=-dac_override,-dac_read_search"
$unprivileged python3 "$@" | tee "$0.said"
"""


@pytest.fixture
def nodes(project):
    """The output folders of a job that has ended on the nodes a and b."""
    hosts = {host: {"job_output_dir": f"{project.folder}/{host}"} for host in "ab"}
    project.inventory(**hosts)
    project.muster("run", "--name=j", "--launcher=direct", "--network=127.0.0.0/8", "--", "true")
    for host in hosts:
        (project.folder / f"python-{host}").write_text(PYTHON)
        (project.folder / f"python-{host}").chmod(0o700)
    project.inventory(**{host: {"ansible_python_interpreter": f"{project.folder}/python-{host}"} for host in hosts})
    return project.folder / "a", project.folder / "b"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)


def fetched(project):
    root = project.folder / "j-output"
    paths = (path for path in root.rglob("*") if path.is_file() and path.name != ".gitignore")
    return {str(path.relative_to(root)): path.read_text() for path in paths}


@pytest.mark.parametrize("way", ["command", "playbook"])
def test_all_that_can_be_copied_is_and_the_fetch_fails_with_the_rest(project, nodes, way):
    first, second = nodes
    good = {os.fsdecode(b"caf\xe9"): "latin", "café": "utf-8", "model": "weights"}
    write(first, {**good, "a.log": "1", "closed/x": "", "gone": "", "locked": "one", "taken": ""})
    write(second, {"locked": "two", "shard": "of b"})
    (first / "elsewhere").symlink_to(second)
    (first / "closed").chmod(0)
    (first / "locked").chmod(0)
    (project.folder / "j-output/taken").mkdir(parents=True)
    (project.folder / "python-a.after-listing").write_text(f"cd {first}; echo 2 >>a.log; rm gone")

    if way == "command":
        said = project.muster("fetch", "j", status=2)
    else:
        said = project.playbook("fetch", "-ejob_name=j", status=2)

    assert fetched(project) == {**good, "locked.b": "two", "shard": "of b"}
    for line in (
        "a.log: it changed while it was fetched",
        "closed: Permission denied",
        "elsewhere: it is a link to a folder elsewhere",
        "gone: No such file or directory",
        "locked: Permission denied",
        "taken: cannot write it on the controller: Is a directory",
    ):
        assert line in said


def test_no_file_takes_the_place_of_another(project, nodes):
    first, second = nodes
    write(first, {"m": "m of a", "m.b": "m.b of a", "x": "x of a", os.fsdecode(b"\xff"): "a"})
    write(second, {"m": "m of b", "x/y": "y of b", os.fsdecode(b"\xff"): "b"})
    everything = {"m": "m of a", "m.b": "m.b of a", "m.b.b": "m of b", "x.a": "x of a", "x/y": "y of b"}
    everything |= {os.fsdecode(b"\xff"): "a", os.fsdecode(b"\xff.b"): "b"}

    assert "m.b.b, \\xff.b" in project.playbook("fetch", "-ejob_name=j")
    assert fetched(project) == everything
    assert not (project.folder / "j-output/.muster-partial").exists()

    shutil.rmtree(first)
    (project.folder / "python-a").write_text("#!/bin/sh\nexit 255")
    project.muster("fetch", "j", status=2)
    assert set(fetched(project).values()) == set(everything.values())


def test_a_log_that_cannot_be_written_does_not_keep_the_others_away(project):
    project.inventory(a={})
    project.muster("run", "--name=j", "--launcher=direct", "--max-restarts=1", "--", "false", status=1)
    logs = project.folder / "logs/j/a"
    (logs / "attempt-1/node.log").mkdir(parents=True)

    assert "attempt-1/node.log on the controller" in project.muster("logs", "j", "--dest=logs", status=2)
    assert (logs / "attempt-2/node.log").is_file()


@pytest.mark.parametrize("become", [False, True])
def test_a_log_comes_without_what_start_up_files_print_also_under_su(project, become):
    su = project.folder / "su"
    su.write_text('#!/bin/sh\nfor last; do :; done\nexec sh -c "$last"\n')
    su.chmod(0o700)
    project.ssh.write_text(project.ssh.read_text().replace("exec sh", "printf 'Welcome\\nhere'; exec sh"))
    project.inventory(a={"ansible_become": become, "ansible_become_method": "su", "ansible_become_exe": str(su)})
    project.environment |= {"ANSIBLE_SFTP_EXECUTABLE": "false", "ANSIBLE_SCP_EXECUTABLE": "false"}

    project.muster("run", "--name=j", "--launcher=direct", "--", "echo", "hello")
    project.muster("logs", "j", "--dest=logs")

    (original,) = project.folder.glob(".local/state/muster/jobs/j/a/attempt-1/node.log")
    assert (project.folder / "logs/j/a/attempt-1/node.log").read_bytes() == original.read_bytes()
