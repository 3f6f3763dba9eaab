"""The driver as a real process, without a container. No test here starts the server that drops the page cache."""

import json
import signal
import socket
import subprocess
import sys
from pathlib import Path

from tools.lab.lab import ROOT
from tools.lab.waiting import until

MAIN = "from ansible_collections.muster.train.plugins.module_utils._trials.driver import main; main()"


def start(folder, script, *options):
    ours = ["--count=2", "--benchmark=b", "--system=s", "--logs=log", "--results=results", *options]
    environ = {"PYTHONPATH": f"{ROOT}/playbooks/collections", "PATH": "/usr/bin:/bin"}
    return subprocess.Popen([sys.executable, "-c", MAIN, *ours, "--", "sh", "-c", script], cwd=folder, env=environ)


def trials(folder):
    return json.loads((folder / "results").read_text())["trials"]


def test_what_a_trial_leaves_running_is_gone_before_the_next(tmp_path):
    script = 'if [ -e pid ]; then ! kill -0 "$(cat pid)"; else setsid sleep 60 & echo $! >pid; fi'
    assert start(tmp_path, script).wait(30) == 0
    assert [trial["state"] for trial in trials(tmp_path)] == ["succeeded", "succeeded"]


def test_a_stop_reaches_the_program_under_a_wrapper_and_starts_no_further_trial(tmp_path):
    program = "trap 'sleep 0.3; echo saved; exit' TERM; touch up; while :; do sleep 0.1; done"
    driver = start(tmp_path, f'sh -c "{program}"; true')
    until((tmp_path / "up").exists)
    driver.send_signal(signal.SIGTERM)

    assert driver.wait(30) == 143
    first, second = trials(tmp_path)
    assert (first["state"], second["log"]) == ("stopped", None)
    assert "saved" in Path(tmp_path, first["log"]).read_text()


def test_a_trial_whose_cache_was_not_dropped_neither_runs_nor_logs_a_clearing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with socket.socket(socket.AF_UNIX) as host:
        host.bind("caches.sock")
        host.listen()
        host.settimeout(30)
        driver = start(tmp_path, "echo ran", "--caches=.")
        for answer in (b"sudo: a password is required", b"dropped"):
            with host.accept()[0] as asker:
                asker.sendall(answer)

    assert driver.wait(30) == 1
    logs = [Path(trial["log"]).read_text() for trial in trials(tmp_path)]
    assert [("cache_clear" in log, "ran\n" in log) for log in logs] == [(False, False), (True, True)]
    assert "a password is required" in trials(tmp_path)[0]["reason"]
