"""`exec`, `shell`, `debug` and `forward` in real jobs on this machine, and a rank that crashes."""

import contextlib
import json
import os
import shlex
import signal
import socket
import subprocess
import sys
import threading
import urllib.request

import psutil
import pytest

from tools.lab.command import on_a_terminal
from tools.lab.waiting import until

LAUNCH = ("run", "--name=j", "--launcher=direct", "--network=127.0.0.0/8", f"--venv={sys.prefix}", "--stop-grace=20")
PAUSES = """
import os, sys, time
def step(loss):
    breakpoint()
    print("went on with", loss)
if os.environ["RANK"] == "1":
    step(41)
    import multiprocessing, pdb
    worker = multiprocessing.get_context("fork").Process(target=lambda: pdb.set_trace())
    worker.start()
    worker.join()
while True:
    print("alive")
    time.sleep(0.2)
"""


@pytest.fixture
def launch(project):
    """On the nodes a, by ssh, and b, which is local."""
    project.inventory(a={}, b={"ansible_connection": "local"})
    project.environment["A_TOKEN"] = "s3cret-value"

    def launch(program, *flags, status=0):
        (project.folder / "code").mkdir(exist_ok=True)
        (project.folder / "code/train.py").write_text(program)
        return project.muster(*LAUNCH, "--source=code", *flags, "--", "train.py", status=status)

    yield launch
    subprocess.run(
        argv(project, "stop", "j"), cwd=project.folder, env=project.environment, capture_output=True, check=False
    )


def argv(project, *words):
    return [str(project.tools / "python"), "-m", "muster_train", *words]


def terminal(project, *words):
    return on_a_terminal(argv(project, *words), project.folder, project.environment)


def piped(project, data, *words):
    command = argv(project, *words)
    return subprocess.run(
        command, cwd=project.folder, env=project.environment, input=data, capture_output=True, check=False
    )


def result(project, verb, *words):
    return json.loads(piped(project, b"", verb, "--json", *words).stdout)


def is_gone(pid_file):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid_file.read_text())).status() == psutil.STATUS_ZOMBIE
    return True


def test_exec_has_the_jobs_environment_but_is_no_rank_and_merges_what_is_equal(project, launch):
    launch(
        "import time; time.sleep(600)",
        "-d",
        "--secret-env=A_TOKEN",
        "--setup=export SET=up; unset PYTHONPATH; umask 027",
    )
    script = 'echo $SET $(umask) $A_TOKEN ${RANK-none} ${PYTHONPATH-none} $(ls) "$0" "$1"; command -v python'
    said = project.muster("exec", "j", "--", "sh", "-c", script, "@{MUSTER_JOB}", "{{ job_force=true }}")
    assert (
        said
        == f"--- a, b ---\nup 0027 ******** none none train.py j {{{{ job_force=true }}}}\n{sys.prefix}/bin/python\n"
    )

    assert result(project, "exec", "j", "--", "sh", "-c", "echo $A_TOKEN >&2; exit $MUSTER_NODE_RANK")["exec"] == [
        {"hosts": ["a"], "exit_code": 0, "stdout": "", "stderr": "********\n", "error": None},
        {"hosts": ["b"], "exit_code": 1, "stdout": "", "stderr": "********\n", "error": "the command exited with 1"},
    ]
    said = project.playbook("exec", "-e", "job_name=j exec_command='sleep 60' exec_timeout=1", status=2)
    assert "a, b: the command was ended after 1 s" in said
    assert "put sh -c before it" in project.muster("exec", "j", "--", "ls | wc", status=1)
    assert "c: it is not a node of j" in project.muster("exec", "j", "--host=c", "--", "true", status=2)
    assert "belongs to" in project.muster("exec", "j", "--owner=eve", "--", "true", status=2)

    data = os.urandom(5 << 20)
    for host in "ab":
        done = piped(project, data, "exec", "j", f"--host={host}", "--", "sh", "-c", "cat; echo $A_TOKEN >&2")
        assert (done.returncode, done.stdout == data, done.stderr) == (0, True, b"********\n")

    endless = shlex.join(argv(project, "exec", "j", "--host=a", "--", "yes"))
    assert "y\na: the command was killed by SIGPIPE" in project.run("sh", "-c", f"{endless} | head -1")

    pids = [project.folder / f"pid-{rank}" for rank in "01"]
    stubborn = f"trap '' HUP TERM; echo $$ >{project.folder}/pid-$MUSTER_NODE_RANK; exec sleep 600"
    with terminal(project, "exec", "j", "--", "sh", "-c", stubborn) as screen:
        until(lambda: all(pid.exists() and pid.read_text() for pid in pids))
        screen.type("\x03")
        assert screen.wait() == 130
    until(lambda: all(map(is_gone, pids)))
    assert result(project, "status", "j")["state"] == "running"


def test_a_shell_has_a_terminal_and_ends_with_the_job_which_can_still_be_entered(project, launch):
    launch("import time; time.sleep(600)", "-d", "--env=GIVEN=yes", "--secret-env=A_TOKEN")
    with terminal(project, "top") as screen:
        screen.await_text("running")
        screen.type("q")
        assert screen.wait() == 0
    with terminal(project, "shell", "j") as screen:
        screen.await_text("(j) a:source")
        screen.type("stty size; sh -c 'echo $GIVEN$((1 + 1)); exec sleep 600'\n")
        screen.await_text("40 100\r\nyes2")
        screen.type("\x03")
        screen.resize(30, 90)
        screen.type("until stty size | grep '30 9'; do sleep 0.1; done\n")
        screen.await_text("30 90")
        project.muster("stop", "j")
        assert screen.wait() == 1
        assert "a: the command was ended with the job's attempt" in screen.output
        assert screen.echoes

    said = project.muster("exec", "j", "--", "sh", "-c", "echo $GIVEN $(ls) $VIRTUAL_ENV")
    assert f"--- a, b ---\nyes train.py {sys.prefix}\n" in said
    assert "without its secrets" in said
    assert piped(project, b"echo $GIVEN", "shell", "j", "--host=b").stdout == b"yes\n"


def test_forward_carries_connections_side_by_side_and_leaves_nothing(project, launch):
    launch("import time; time.sleep(600)", "-d")
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
        assert "cannot be used" in project.muster("forward", "j", f"{port}:1", status=2)
        assert f"a: port {port} is already in use" in project.muster(
            "forward", "j", f"0:{port}", "--", "true", status=2
        )
        with terminal(project, "forward", "j", f"0:{port}") as screen:
            screen.await_text("until Ctrl-C")
            address = "127.0.0.1", int(screen.output.partition("127.0.0.1:")[2].split()[0])
            with socket.create_connection(address), server.accept()[0] as unread:
                unread.settimeout(1)
                with pytest.raises(TimeoutError):  # nothing between the two ends keeps it all
                    unread.sendall(bytes(200 << 20))
                data = os.urandom(5 << 20)
                with socket.create_connection(address) as client, server.accept()[0] as served:
                    threading.Thread(target=lambda: (client.sendall(data), client.shutdown(socket.SHUT_WR))).start()
                    assert served.makefile("rb").read() == data
                    served.sendall(b"thanks")
                    assert client.recv(6) == b"thanks"
            server.close()
            with socket.create_connection(address) as client:
                assert client.recv(1) == b""
            screen.await_text(f"a: port {port} does not answer")
            screen.type("\x03")
            assert screen.wait() == 0

    serve = ("python", "-m", "http.server", "-b", "127.0.0.1", str(port))
    for ports in (f"0:{port}", str(port)):  # the node is this machine, so the second must leave the port to the server
        with terminal(project, "forward", "j", ports, "--", *serve) as screen:
            screen.await_text("Serving HTTP")
            url = "http" + screen.output.partition("http")[2].split()[0]
            assert b"train.py" in urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url).read()
            screen.type("\x03")
            assert screen.wait() == 0
        until(lambda: socket.socket().connect_ex(("127.0.0.1", port)))


@pytest.mark.parametrize("flags", [(), ("--preload=json",)])
def test_a_rank_waits_at_a_breakpoint_until_it_is_told_to_run_on(project, launch, flags):
    launch(PAUSES, "-d", *flags)
    until(lambda: result(project, "status", "j")["health"]["verdict"] == "paused")
    assert "b: rank 1 waits at a breakpoint, at step (train.py:" in project.muster("status", "j")
    assert "belongs to" in project.muster("debug", "j", "--owner=eve", status=2)
    assert "rank 0 does not wait" in project.muster("debug", "j", "--rank=0", status=2)
    assert b"42\n(Pdb) \nRank 1 still waits" in piped(project, b"p loss + 1", "debug", "j").stdout

    with terminal(project, "debug", "j", "--rank=1") as screen:
        screen.await_text("(Pdb) ")
        screen.type("loss = 7\nnext\nprint(loss * 6)\n")
        screen.await_text("42\r\n")
        screen.type("c\n")
        assert screen.wait() == 0
    until(lambda: "at <lambda> (train.py:9)" in project.muster("status", "j"))
    assert b"Rank 1 runs on" in piped(project, b"c\n", "debug", "j").stdout
    until(lambda: result(project, "status", "j")["health"]["verdict"] != "paused")
    log = project.muster("logs", "j", "--rank=1", "-n", "1000")
    assert "Run: muster debug j --rank 1\n[rank 1] went on with 7\n" in log
    assert project.muster("exec", "j", "--", "printenv", "MUSTER_JOB") == "--- a, b ---\nj\n"


def test_a_forgotten_breakpoint_is_no_stall_and_ends_the_job_for_good(launch):
    program = """
import multiprocessing
def work():
    breakpoint()
    pass
if __name__ == "__main__":
    worker = multiprocessing.get_context("spawn").Process(target=work)
    worker.start()
    worker.join()
"""
    timeouts = ("--stall-timeout=2", "--stall-startup-timeout=60", "--breakpoint-timeout=4")
    said = launch(program, *timeouts, "--max-restarts=2", status=1)
    assert "waited 4 s for a debugger's command, at work (train.py:" in said
    assert "attempt 2" not in said


def test_the_debugger_waits_for_a_breakpoint_and_quitting_it_ends_the_job_for_good(project, launch):
    late = "import os, time\nwhile not os.path.exists(os.path.expanduser('~/go')): time.sleep(0.1)"
    launch(late + PAUSES, "-d", "--max-restarts=2")
    with terminal(project, "debug", "j") as screen:
        screen.await_text("Waiting for a rank to reach a breakpoint")
        assert "no rank of j waits at a breakpoint" in project.muster("debug", "j", status=2)
        (project.folder / "go").touch()
        screen.await_text("(Pdb) ")
        screen.type("q\ny\n")
        assert screen.wait() == 0
        assert "Rank 1 quits, which ends the job" in screen.output
    said = project.muster("wait", "j", "--timeout=100", status=1)
    assert "j: failed, attempt 1" in said
    assert "b: rank 1 was told to quit in the debugger, at step (train.py:6)" in said


def test_a_rank_that_segfaults_leaves_its_stack_in_the_cause(project, launch):
    program = "import ctypes\n\ndef load():\n    ctypes.string_at(0)\nload()"
    launch(program, "--setup=ulimit -c 0", status=1)
    cause = result(project, "status", "j")["cause"]
    assert cause["exit_code"] == -signal.SIGSEGV
    assert cause["summary"].endswith("was killed by SIGSEGV, at load (train.py:4)")
    assert cause["detail"].endswith("  load (train.py:4)\n  <module> (train.py:5)")
