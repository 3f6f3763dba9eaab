"""Each child process of a keeper has one owner: the thread that started it, or the main thread for an orphan."""

import os
import subprocess
import sys
from pathlib import Path

from tools.lab.lab import ROOT

TRIALS = 200
# It runs in a process of its own, since it reaps and kills children. `meanwhile` is what the keeper's loop does.
KEEPER = """
import os, subprocess, sys, threading
from ansible_collections.muster.train.plugins.module_utils._job.folder import JobFolder
from ansible_collections.muster.train.plugins.module_utils._job.model import Launch, Member, State
from ansible_collections.muster.train.plugins.module_utils._job.plan import Site, plan_node
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._keeper.hooks import Hooks
from ansible_collections.muster.train.plugins.module_utils._keeper.loop import Loop
from ansible_collections.muster.train.plugins.module_utils._node import processes

def beside(work, meanwhile):
    task = Loop().aside(lambda: [work() for _trial in range(int(sys.argv[1]))])
    while not task.wait(0.0002):
        meanwhile()
    return task.result()

processes.adopt_orphans()
settings = Settings("job", "torchrun", ("true",), options={"job_teardown": ["exit 3"]})
launch = Launch("l", "l", "ada", 1, (Member("n0", "127.0.0.1", "lo", 1),), 1, 2)
plan = plan_node(settings, launch, Site("n0", os.getcwd(), os.getuid(), {"PATH": os.defpath}), 1)
folder = JobFolder(os.getcwd(), os.getcwd())
os.mkdir(folder.attempt_dir(1))
hooks = Hooks(folder, {})
"""


def in_a_keeper(folder, program):
    environ = {"PYTHONPATH": str(ROOT / "playbooks/collections"), "PATH": os.defpath}
    argv = [sys.executable, "-c", KEEPER + program, str(TRIALS)]
    return subprocess.run(argv, cwd=folder, env=environ, stdout=subprocess.PIPE, text=True, check=True).stdout


def hook_lines(folder):
    return Path(folder, "attempt-1/node.log").read_text().splitlines()


def test_a_thread_gets_the_exit_code_of_its_child(tmp_path):
    program = (
        "print(*beside(lambda: subprocess.run(['false'], capture_output=True).returncode, processes.reap_orphans))"
    )
    assert in_a_keeper(tmp_path, program).split() == ["1"] * TRIALS


def test_a_hook_that_fails_is_always_logged(tmp_path):
    in_a_keeper(tmp_path, "beside(lambda: hooks.tear_down(plan, State.FAILED), processes.reap_orphans)")
    assert hook_lines(tmp_path) == ["[job_teardown] exited with 3"] * TRIALS


def test_a_hook_that_starts_while_an_attempt_is_killed_is_spared(tmp_path):
    program = """
def kill_the_attempt():
    processes.kill_all(lambda: processes.descendants(os.getpid(), hooks.pids), 0)
beside(lambda: hooks.tear_down(plan, State.FAILED), kill_the_attempt)
"""
    in_a_keeper(tmp_path, program)
    assert hook_lines(tmp_path) == ["[job_teardown] exited with 3"] * TRIALS


def test_orphans_are_reaped_while_a_thread_has_yet_to_collect_its_child(tmp_path):
    program = """
def start():
    child = subprocess.Popen(["sh", "-c", "true & echo $!; exit 5"], stdout=subprocess.PIPE)
    os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    return child, int(child.stdout.readline())

stay = threading.Event()
task = Loop().aside(start, stay_until=stay)
task.wait()
child, orphan = task.result()
print(processes.wait_until(lambda: processes.reap_orphans() or not os.path.exists(f"/proc/{orphan}"), 60), child.wait())
"""
    assert in_a_keeper(tmp_path, program) == "True 5\n"
