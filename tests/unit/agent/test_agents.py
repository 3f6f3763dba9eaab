"""What users see of real agents: in line, in a sweep, and in a heal."""

import json
import os
import select
import signal
import socket
import threading
import uuid
from dataclasses import replace

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.model import State
from ansible_collections.muster.train.plugins.module_utils._node import processes
from tools.lab.waiting import until

UNTIL_GO = "until [ -e ~/go ]; do sleep 0.1; done"
ECC = "echo 'RuntimeError: CUDA error: uncorrectable ECC error encountered' >&2; exit 1"
ALERTS = ("sh", "-c", "cat >>~/alerts")
ONE_NODE = {"job_nodes": 1}
FAILS_AFTER_THE_CHECK = ("test ! -e ~/go",)
SMI = """#!/bin/sh
[ ! -e ~/broken ] || { echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18; }
case "$*" in *query-gpu=index,uuid,pci*) echo 'ROWS' ;; esac
"""


def with_gpus(machine, count):
    """Returns `job_setup`. The locks are the whole machine's, so each test has GPUs of its own."""
    rows = (
        f"{n}, GPU-{uuid.uuid4()}, 00000000:0{n}:00.0, 0, 81559, 0, 30, P0, Disabled, 550.54, H100"
        for n in range(count)
    )
    smi = machine.home / "nvidia-smi"
    smi.write_text(SMI.replace("ROWS", "\n".join(rows)))
    smi.chmod(0o755)
    return ('PATH="$HOME:$PATH"',)


def runs(count):
    return {f"n-{number}": {"n": str(number)} for number in range(count)}


def test_a_job_outlives_its_first_host_and_starts_only_after_the_teardown_of_the_job_before(machine):
    teardown = ["touch ~/tearing", "until [ -e ~/torn ]; do sleep 0.1; done", "echo torn >>~/order"]
    machine.launch("a", "y", "true", options={"job_teardown": teardown})
    until(lambda: (machine.home / "tearing").exists() and machine.job("a").state is State.SUCCEEDED)
    machine.launch("b", "xyz", "echo started >>~/order", request={"after": ("a",)}, options=ONE_NODE)
    until(lambda: machine.job("b").waits_for == "the job a" or machine.lines("order"))
    assert machine.lines("order") == []
    os.kill(machine.view("b", "x").record.keeper.pid, signal.SIGKILL)
    (machine.home / "torn").touch()

    assert machine.ended("b").state is State.SUCCEEDED
    assert machine.lines("order") == ["torn", "started"]


@pytest.mark.parametrize(("hosts", "unconfirmed"), [("xyz", ()), ("xy", ("x",))])
def test_a_stop_that_misses_the_first_host_holds_or_says_that_it_does_not(machine, hosts, unconfirmed):
    machine.launch("a", "x", UNTIL_GO)
    machine.launch("b", hosts, "touch ~/ran", request={"after": ("a",)}, options=ONE_NODE)
    first = until(lambda: machine.job("b").waits_for and machine.view("b", "x").record.keeper)
    processes.send([first], signal.SIGSTOP)
    stopped = machine.stop("b", but_for="x")
    processes.send([first], signal.SIGCONT)
    assert (stopped.state, stopped.unconfirmed) == (State.STOPPED, unconfirmed)

    (machine.home / "go").touch()
    machine.ended("b")
    assert unconfirmed or not (machine.home / "ran").exists()


def test_a_node_with_an_ecc_fault_costs_a_sweep_no_run(machine):
    machine.launch("s", "xy", f"echo $HOST >>~/hosts; [ $HOST = y ] || {{ {ECC}; }}", runs=runs(3), options=ONE_NODE)

    job = machine.ended("s")
    assert [(run.state.value, run.record.attempt) for run in job.runs.values()] == [
        ("succeeded", 2),
        ("succeeded", 1),
        ("succeeded", 1),
    ]
    assert sorted(machine.lines("hosts")) == ["x", "y", "y", "y"]


def test_a_sweep_goes_on_after_a_run_that_waits_and_one_that_runs_are_stopped(machine):
    options = {**ONE_NODE, "job_gpus_per_node": 1, "job_sweep_parallel": 1}
    machine.launch("s", "xy", "exec sleep 600", runs=runs(4), setup=with_gpus(machine, 2), options=options)
    until(lambda: machine.job("s.n-0").state is State.RUNNING)
    assert [machine.stop(name).state for name in ("s.n-1", "s.n-0")] == [State.STOPPED] * 2

    expected = ["stopped", "stopped", "running", "pending"]
    until(lambda: [run.state.value for run in machine.job("s").runs.values()] == expected)
    until(lambda: "job_sweep_parallel is 1" in machine.job("s.n-3").waits_for)
    assert [run.state for run in machine.stop("s").runs.values()] == [State.STOPPED] * 4


def test_a_sweep_that_heals_itself_runs_again_what_has_lost_its_keeper(machine):
    script = "[ $MUSTER_ATTEMPT = 2 ] || exec sleep 600"
    machine.launch("s", "xy", script, runs=runs(1), options={"job_self_heal": True}, lease=2)
    until(lambda: machine.job("s.n-0").state is State.RUNNING)
    os.kill(machine.view("s.n-0", "y").record.keeper.pid, signal.SIGKILL)

    assert machine.ended("s").state is State.SUCCEEDED


def test_a_stop_ends_the_setup_of_a_job_that_has_waited(machine):
    machine.launch("a", "x", UNTIL_GO)
    setup = ("[ ! -e ~/go ] || sh -c 'echo $$ >~/setup; exec sleep 600'",)
    machine.launch("b", "x", "touch ~/ran", request={"after": ("a",)}, setup=setup)
    (machine.home / "go").touch()
    (pid,) = until(lambda: machine.lines("setup"))

    assert machine.stop("b").state is State.STOPPED
    assert processes.identify(int(pid)) is None
    assert not (machine.home / "ran").exists()


def test_a_job_and_a_run_that_fail_before_their_ranks_start_each_send_one_alert(machine):
    machine.launch("a", "x", UNTIL_GO)
    waits = {"request": {"after": ("a",)}, "setup": FAILS_AFTER_THE_CHECK, "on_event": ALERTS}
    machine.launch("b", "xy", "true", **waits)
    machine.launch("s", "x", "true", runs=runs(1), **waits)
    (machine.home / "go").touch()

    assert [machine.ended(name).state for name in "bs"] == [State.FAILED] * 2
    until(lambda: len(machine.lines("alerts")) >= 2)
    told = sorted((it["name"], it["state"], it["cause"]["host"]) for it in map(json.loads, machine.lines("alerts")))
    assert told == [("b", "failed", "x"), ("s.n-0", "failed", "x")]


def test_a_sweep_whose_job_before_fails_sends_an_alert(machine):
    machine.launch("a", "x", f"{UNTIL_GO}; exit 3")
    machine.launch("s", "x", "true", runs=runs(2), request={"after": ("a",)}, on_event=ALERTS)
    (machine.home / "go").touch()

    (told,) = map(json.loads, until(lambda: machine.lines("alerts")))
    assert (told["name"], told["state"], machine.ended("s").state) == ("s", "failed", State.FAILED)
    assert "it follows a, which has failed" in told["cause"]["summary"]


def test_a_job_that_heals_between_the_check_and_the_claim_is_replaced(machine):
    heals = {"options": {"job_self_heal": True}, "lease": 2}
    machine.launch("a", "xy", "exec sleep 600", **heals)
    until(lambda: machine.job("a").state is State.RUNNING)

    def heal_first(invitation):
        os.kill(machine.view("a", "y").record.keeper.pid, signal.SIGKILL)
        until(lambda: machine.view("a", "x").record.launch.heals)
        return invitation

    decision = machine.launch("a", "xy", "true", request={"replace": True}, invite=heal_first, **heals)
    assert decision.problem is None
    job = machine.ended("a")
    assert (job.state, job.record.attempt) == (State.SUCCEEDED, 3)


def test_a_worker_whose_handshake_the_master_has_dropped_makes_another(machine):
    """After a stall of 10 s the master closes the connection. Here a relay does that at once, after the greeting."""

    def relay(listener, port):
        for is_first in (True, False):
            with listener.accept()[0] as worker, socket.create_connection(("127.0.0.1", port)) as master:
                answered, other = b"", {worker: master, master: worker}
                while not (is_first and answered.count(b"\n") > 1):
                    sender = select.select(list(other), [], [])[0][0]
                    if not (data := sender.recv(1 << 16)):
                        break
                    other[sender].sendall(data)
                    answered += data if sender is master else b""

    with socket.create_server(("127.0.0.1", 0)) as listener:

        def through_relay(invitation):
            threading.Thread(target=relay, args=(listener, invitation.port), daemon=True).start()
            return replace(invitation, port=listener.getsockname()[1])

        assert machine.launch("a", "xy", "true", invite=through_relay).problem is None
    assert machine.ended("a").state is State.SUCCEEDED


def test_a_job_names_the_host_whose_driver_has_broken_and_ends(machine):
    with_gpu = {"setup": with_gpus(machine, 1), "start_timeout": 8, "lease": 1}
    machine.launch("a", "x", "exec sleep 600", **with_gpu)
    machine.launch("b", "x", "true", request={"queue": True}, **with_gpu)
    until(lambda: machine.job("b").waits_for == "GPUs")
    (machine.home / "broken").touch()
    machine.stop("a")

    until(lambda: machine.job("b").waits_for.startswith("x, which is unfit"))
    job = machine.ended("b")
    assert (job.state, job.cause.host) == (State.LOST, "x")
    assert "nvidia-smi" in job.cause.summary
