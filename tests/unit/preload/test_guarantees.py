"""What holds for every rank holds for a warm one."""

import json
import signal
from pathlib import Path

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.model import Kind, State
from ansible_collections.muster.train.plugins.module_utils._node import processes
from tools.lab.waiting import until

LEAVES_A_DAEMON = """
import os, signal, time
if os.fork() == 0:
    os.setsid(), signal.signal(signal.SIGTERM, signal.SIG_IGN)
    os.fork() or os.execve("/bin/sleep", ["sleep", "998"], {"_MUSTER_TREE": os.environ["_MUSTER_TREE"]})
    os._exit(0)
os.wait()
print("is up")
time.sleep(999)
"""
SAVES = """
import os, signal, sys, time
def save(*_arguments):
    print("saving")
    while not os.path.exists("saved"):
        time.sleep(0.02)
    sys.exit(0)
signal.signal(signal.SIGTERM, save if os.environ["RANK"] == "0" else signal.SIG_DFL)
print("is up")
while True:
    time.sleep(0.02)
"""


def start(job, program, **settings):
    job.write("train.py", program)
    job.start("train.py", preload=["json"], **settings).await_log("is up")
    assert job.is_warm()


@pytest.mark.parametrize("victims", ["keeper", "guardian", "keeper guardian"])
@pytest.mark.parametrize("moment", ["running", "importing"])
def test_no_process_outlasts_a_killed_keeper_or_guardian(job, victims, moment):
    if moment == "running":
        start(job, LEAVES_A_DAEMON, stop_grace=1)
    else:
        job.write("library.py", "import re; open('importing', 'w').close(); re.match('(a*)*b', 'a' * 99)")
        job.start("-c", "", preload=["library"])
        until((job.work / "importing").exists)
    assert job.find("muster.train warm job")

    pids = [getattr(job.record, victim) for victim in victims.split()]
    processes.send(pids[1:], signal.SIGSTOP)
    processes.send(pids, signal.SIGKILL)
    until(lambda: not job.processes())
    assert job.wait().record.state is not State.SUCCEEDED


@pytest.mark.parametrize("victim", ["muster.train shim job", "train.py"])
def test_a_restart_keeps_the_warm_process_and_nothing_else(job, victim):
    start(job, LEAVES_A_DAEMON, max_restarts=1, stop_grace=1)
    until(lambda: len(job.find("sleep 998")) == 2)
    before, kept = job.processes(), {*job.find("muster.train warm job"), *job.find("warm.parent")}
    processes.send(job.find(victim)[:1], signal.SIGKILL)
    processes.send(job.find("muster.train warm job"), signal.SIGSTOP)

    job.await_log("is up", 2)
    assert (job.is_warm(2), before.keys() & job.processes().keys(), len(kept)) == (True, kept, 2)
    assert "was killed by SIGKILL" in job.folder.load(1).outcome.cause.summary
    assert job.stop().record.state is State.STOPPED


def test_a_stop_leaves_a_rank_its_grace(job):
    start(job, SAVES, stop_grace=600)
    processes.send([job.record.keeper], signal.SIGUSR1)
    job.await_log("saving", times=1)
    until(lambda: len(job.find("train.py")) == 1)
    job.write("saved", "")
    assert (job.wait().record.state, job.record.node.exit_code) == (State.STOPPED, -signal.SIGTERM)


def test_a_stop_ends_an_import(job):
    job.write("library.py", "import time; open('importing', 'w').close(); time.sleep(999)")
    job.start("-c", "print('ran')", preload=["library"], start_timeout=999, stop_grace=999)
    until((job.work / "importing").exists)
    assert (job.stop().record.state, job.log()) == (State.STOPPED, "")


@pytest.mark.parametrize("reached", ["muster.train shim job", "warm.parent"])
def test_exit_0_after_a_signal_from_outside_is_no_success(job, reached):
    job.write("saved", "")
    start(job, SAVES.replace('== "0"', ""))
    processes.send(job.find(reached), signal.SIGTERM)
    assert (job.wait().record.state, job.record.outcome.cause.kind) == (State.FAILED, Kind.SIGNAL)


def test_the_probe_tells_where_each_rank_is(job):
    start(job, "import time\ndef step(): time.sleep(999)\nprint('is up'); step()")
    stacks = Path(job.folder.log_dir(1), "stacks.json")
    until(lambda: stacks.exists() and stacks.read_text().count("step (train.py:2)") == 2)
    assert [stack["rank"] for stack in json.loads(stacks.read_text())] == [0, 1]


def test_a_secret_reaches_the_imports_and_no_command_line_or_file(job):
    job.write("library.py", "import os; print('token', os.environ['TOKEN'], os.environ['TOKEN'][::-1])")
    program = "import time; print('is up'); time.sleep(999)"
    job.start("-c", program, preload=["library"], secrets={"TOKEN": "hunter2222"}).await_log("is up")
    assert job.log(rank=1).startswith("token ******** 2222retnuh\n")

    (parent,) = job.find("warm.parent")
    assert "hunter2222" not in f"{job.processes()} {Path(f'/proc/{parent.pid}/environ').read_text()}"
    files = [file for file in job.stop().path.rglob("*") if file.is_file()]
    assert [file for file in files if b"hunter2222" in file.read_bytes()] == []
