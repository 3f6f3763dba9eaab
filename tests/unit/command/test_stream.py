"""Files and logs over a connection that streams, and over one that cannot."""

import os
import random

import pytest

BECOME = '#!/bin/sh\nfor last; do :; done\nexec sh -c "$last"\n'
# As sudo does it: the prompt goes to standard error, and the password is a line of standard input.
SUDO = """#!/bin/sh
for last; do [ "$before" != -p ] || printf %s "$last" >&2; before=$last; done
read -r password; [ "$password" = sesame ] && exec sh -c "$last"
"""
WEIGHTS = random.Random(1).randbytes(20 << 20)


@pytest.fixture
def output(project):
    """The output folder of a job that has ended."""
    project.inventory(a={"job_output_dir": f"{project.folder}/out"})
    project.muster("run", "--name=j", "--launcher=direct", "--", "true")
    (project.folder / "out/model").write_bytes(WEIGHTS)
    return project.folder / "out"


def with_python(project, text):
    python = project.folder / "python"
    python.write_text(f"#!/bin/sh\n{text}\n")
    python.chmod(0o700)
    project.inventory(a={"ansible_python_interpreter": str(python)})


def logins(project):
    calls = project.folder / "ssh.calls"
    text = calls.read_text()
    calls.unlink()
    return text.count("ServerAliveInterval")


@pytest.mark.parametrize(("method", "script", "streams"), [("sudo", SUDO, True), ("su", BECOME, False)])
def test_files_come_whole_past_become_and_start_up_files(project, output, method, script, streams):
    files = {"model": WEIGHTS, "text": b"muster-frame 0 3 raw\r\nmuster-end\n" * 99_999, "empty": b""}
    for name, content in files.items():
        (output / name).write_bytes(content)
    become = project.folder / "become"
    become.write_text(script)
    become.chmod(0o700)
    project.ssh.write_text(project.ssh.read_text().replace("exec sh", "printf 'Welcome\\nhere'; exec sh"))
    host = {"ansible_become": True, "ansible_become_method": method, "ansible_become_exe": str(become)}
    project.inventory(a=host | ({"ansible_become_password": "sesame"} if streams else {}))
    assert " -C " not in f" {(project.folder / 'ssh.calls').read_text()}"
    logins(project)

    project.muster("fetch", "j")

    assert {name: (project.folder / "j-output" / name).read_bytes() for name in files} == files
    assert (logins(project) == 2) == streams  # the listing, and all bytes


def test_a_stream_that_is_cut_is_resumed_and_one_with_other_output_in_it_is_refused(project, output):
    with_python(project, 'python3 "$@" | { head -c 3500000; [ "$(head -c 1 | wc -c)" = 0 ]; } || exit 255')
    assert "goes on where it stopped" in project.muster("fetch", "j", status=2)

    with_python(project, 'python3 "$@" | { head -c 2500000; echo "You have mail"; cat; }')
    assert "other output got between" in project.muster("fetch", "j", status=2)
    assert not (project.folder / "j-output/model").exists()

    project.inventory(a={})
    assert "21.0 MB (15.7 MB sent)" in project.muster("fetch", "j")
    assert (project.folder / "j-output/model").read_bytes() == WEIGHTS


def test_a_file_that_does_not_fit_here_is_not_sent_to_its_end(project, output):
    os.truncate(output / "model", 1 << 40)
    (output / "small").write_text("it fits")
    command = f"trap '' XFSZ; ulimit -f 8192; exec {project.tools}/python -m muster_train fetch j"

    assert "model: cannot write it on the controller: File too large" in project.run("sh", "-c", command, status=2)
    assert (project.folder / "j-output/small").read_text() == "it fits"


def test_following_a_job_takes_no_login_for_each_line(project):
    project.inventory(a={})
    lines = "for number in $(seq 30); do echo line $number; sleep 0.1; done"

    said = project.muster("run", "--name=j", "--launcher=direct", "--", "sh", "-c", lines)

    assert [line for line in said.splitlines() if " line " in line] == [f"[rank 0] line {n}" for n in range(1, 31)]
    assert logins(project) < 10
