"""Sites as they are: jump hosts, new host keys, settings for interactive logins, and talkative start-up files."""

import hashlib
import json
import os
import socket
import subprocess

import pytest

from tools.lab.waiting import until

QUESTION = "(yes/no/[fingerprint])? "


def with_ssh_config(job, lab, text):
    """The variable that puts these lines before the lab's own."""
    config = job.controller.folder / "ssh_config"
    config.write_text(f"{text}\nHost *\nInclude {lab.ssh_config}\n")
    return {"ansible_ssh_common_args": f"-F {config}"}


def as_options(variables):
    return [f"-e{name}={value}" for name, value in variables.items()]


def test_settings_for_interactive_logins_do_not_reach_a_launch(make_job, lab):
    job = make_job(1, job_launcher="direct", job_wait=True)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        settings = [
            "RequestTTY force",
            "RemoteCommand exec bash -l",
            "SessionType none",
            "StdinNull yes",
            "ForkAfterAuthentication yes",
            "PermitLocalCommand yes",
            "LocalCommand cat",
            f"LocalForward 127.0.0.1:{taken.getsockname()[1]} 127.0.0.1:22",
            "ExitOnForwardFailure yes",
            "IgnoreUnknown UseKeychain",
            "UseKeychain yes",
        ]
        job.launch(["true"], **with_ssh_config(job, lab, "\n".join(settings))).succeeds()


@pytest.mark.parametrize("name", ["long" * 25, "100%"], ids=["long", "percent"])
def test_a_home_in_which_ssh_can_make_no_socket_still_gets_a_shared_connection(make_job, command_for, name):
    job = make_job(1)
    muster, log = command_for(job), job.controller.folder / "ssh.log"
    del muster.environment["ANSIBLE_SSH_CONTROL_PATH_DIR"]
    muster.environment["HOME"] = str(job.controller.folder / name)
    muster.environment["ANSIBLE_SSH_ARGS"] = f"-o ControlMaster=auto -o ControlPersist=20 -o LogLevel=VERBOSE -E {log}"
    os.mkdir(muster.environment["HOME"])

    muster("run", "--launcher=direct", "--", "true").succeeds()
    assert log.read_text().count("Authenticated to") == 1


def test_what_start_up_files_print_gets_into_no_upload_and_no_download(make_job, tmp_path):
    job = make_job(1, job_launcher="direct", job_wait=True, job_source=str(tmp_path / "source"))
    (node,), weights = job.nodes, os.urandom(17 << 20)
    (tmp_path / "source").mkdir()
    (tmp_path / "source/weights").write_bytes(weights)
    home = node.run("ls -A | grep -v '^\\.' || true")
    node.run("cp .bashrc .bashrc.kept; sed -i '1i printf \"Welcome\\\\nto the cluster\"; echo quota >&2' .bashrc")
    try:
        assert "transfer mechanism" not in job.launch(["md5sum", "weights"]).succeeds().output
        node.run('head -c 9000000 /dev/zero | tr "\\0" x >>"$1/node.log"', job.folder(node))
        job.play("logs", logs_dest=str(tmp_path / "logs")).succeeds()
        node.run('cp "$1/../source/weights" "$2"', job.folder(node), job.output_dir)
        sudo = {"ansible_user": "admin", "ansible_become": True, "ansible_become_user": "trainer"}
        job.play("fetch", fetch_dest=str(tmp_path / "output"), **sudo).succeeds()
    finally:
        node.run("mv .bashrc.kept .bashrc")

    fetched = (tmp_path / f"logs/{job.name}/node1/attempt-1/node.log").read_bytes()
    assert hashlib.md5(weights).hexdigest().encode() in fetched
    assert (tmp_path / "output/weights").read_bytes() == weights
    assert hashlib.md5(fetched).hexdigest() in node.run('md5sum "$1/node.log"', job.folder(node))
    assert node.run("ls -A | grep -v '^\\.' || true") == home


@pytest.mark.parametrize("way", ["command", "playbook"])
def test_24_hosts_are_reached_through_one_jump_host(make_job, command_for, lab, way):
    job = make_job(1)
    jump, *nodes = lab.nodes()
    # Each login takes a second to begin, as from afar, so that all would be under way at once.
    hosts = "".join(f"Host h{number}\nHostName {nodes[number % 4].address}\n" for number in range(24))
    slow = "bash -c 'exec 3<>/dev/tcp/%h/%p; sleep 1; cat <&3 & cat >&3; kill $!'"
    ssh = with_ssh_config(job, lab, f"{hosts}Host h*\nProxyJump {jump.name}\nHost {jump.name}\nProxyCommand {slow}")
    inventory = {"workers": {"hosts": {f"h{number}": {} for number in range(24)}, "vars": ssh}}
    job.controller.inventory.write_text(json.dumps(inventory))

    muster = command_for(job)
    found = (
        muster.json("nodes", "--timeout=90") if way == "command" else job.play("nodes", "--forks=24").succeeds().result
    )
    assert len(found["nodes"]) == 24
    assert "unreachable" not in json.dumps(found)


def test_each_new_host_key_is_asked_about_once_and_the_question_stays(make_job, command_for, lab):
    job = make_job(2, job_launcher="direct")
    muster, jump, known = command_for(job), lab.nodes()[2], job.controller.folder / "known_hosts"
    ssh = with_ssh_config(job, lab, f"BatchMode no\nUserKnownHostsFile {known}\nHost * !node3\nProxyJump node3")

    with muster.on_a_terminal("preflight", "-eansible_timeout=3", *as_options(ssh)) as terminal:
        for number in (1, 2, 3):
            until(lambda number=number: terminal.output.count(QUESTION) == number)
            if number == 1:  # the user takes longer than ssh waits for the hosts behind, and the spinner is due
                assert f"({jump.address})" in terminal.output or f"'{jump.address} " in terminal.output
                until(lambda: not terminal.children("ssh"))
            assert terminal.output.endswith(QUESTION)
            terminal.type("yes\n")
        terminal.wait()
        assert terminal.output.count(QUESTION) == 3
        assert "unreachable" not in terminal.output
    assert len({line.split()[-1] for line in known.read_text().splitlines()}) == 3


def test_a_passphrase_is_not_shown(make_job, command_for, lab):
    job = make_job(1, job_launcher="direct")
    muster, key, config = command_for(job), job.controller.folder / "key", job.controller.folder / "config"
    key.write_bytes((lab.folder / "key").read_bytes())
    key.chmod(0o600)
    subprocess.run(["ssh-keygen", "-q", "-p", "-N", "open sesame", "-f", key], check=True)
    config.write_text(f"IdentityFile {key}\nIdentitiesOnly yes\nUserKnownHostsFile {lab.folder}/known_hosts\n")

    with muster.on_a_terminal("run", f"-eansible_ssh_common_args=-F {config}", "--", "true") as terminal:
        terminal.await_text("Enter passphrase")
        terminal.type("open sesame\n")
        assert terminal.wait() == 0
        assert "sesame" not in terminal.output
