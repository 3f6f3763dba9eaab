"""The real shim with real programs. The test plays the keeper."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.codec import encode
from ansible_collections.muster.train.plugins.module_utils._job.folder import JobFolder
from ansible_collections.muster.train.plugins.module_utils._job.shell_state import ShellState
from ansible_collections.muster.train.plugins.module_utils._keeper.loop import Loop
from ansible_collections.muster.train.plugins.module_utils._keeper.ranks.rank import Rank
from ansible_collections.muster.train.plugins.module_utils._node import processes
from ansible_collections.muster.train.plugins.plugin_utils._launch.node_code import node_code
from tools.lab.waiting import until

# It notes each signal, and exits when the file `saved` appears.
SAVER = """
import os, signal, time
def note(number, _frame):
    with open("signals", "a") as file:
        print(signal.Signals(number).name, file=file)
for number in (signal.SIGUSR1, signal.SIGTERM):
    signal.signal(number, note)
with open("draft", "w") as file:
    print(os.getpid(), file=file)
os.rename("draft", "up")
while not os.path.exists("saved"):
    time.sleep(0.02)
print("saved", flush=True)
"""
# Like torchrun: the rank has a session of its own, and is killed when the launcher gets TERM.
LAUNCHER = """
import signal, subprocess, sys
signal.signal(signal.SIGTERM, lambda *_: rank.kill())
rank = subprocess.Popen([sys.executable, "saver.py"], start_new_session=True)
sys.exit(rank.wait())
"""


def ignores(pid, number):
    return int(Path(f"/proc/{pid}/status").read_text().partition("SigIgn:")[2].split()[0], 16) >> (number - 1) & 1


class Bench:
    def __init__(self, path):
        self.path, self.loop = path, Loop()
        folder = JobFolder(str(path), str(path))
        for name, text in node_code().items():
            file = path / "code/muster_node" / name
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text)
        (path / "saver.py").write_text(SAVER)
        (path / "launcher.py").write_text(LAUNCHER)
        root = os.open(path, os.O_PATH)
        with socket.create_server(f"/proc/self/fd/{root}/ranks.sock", family=socket.AF_UNIX) as listener:
            listener.settimeout(60)
            self.shim = subprocess.Popen([sys.executable, "-IS", folder.shim])
            self.rank = Rank(self.loop, listener.accept()[0], lambda _rank, pipe: setattr(self, "output", pipe))
        os.close(root)
        self.until(lambda: self.rank.inherited)

    def until(self, condition):
        until(lambda: self.loop.wait(0) or condition())

    def start(self, argv, **fields):
        environ = {"PATH": os.defpath, "PYTHON": sys.executable}
        fields = {"group": argv[0] != sys.executable, "slurm": False, "shell": encode(ShellState()), **fields}
        self.rank.send(argv=argv, workdir=str(self.path), limits=[], environ=environ, **fields)
        self.until((self.path / "up").exists)
        self.saver = processes.identify(int((self.path / "up").read_text()))

    @property
    def signals(self):
        with suppress(FileNotFoundError):
            return (self.path / "signals").read_text().split()
        return []

    def finish(self):
        (self.path / "saved").touch()
        self.until(lambda: self.rank.gone)

    def close(self):
        processes.kill_all(lambda: processes.descendants(self.shim.pid), 10)
        self.shim.kill()
        self.shim.wait()
        self.rank.close()
        os.close(self.output)


@pytest.fixture
def bench(tmp_path):
    bench = Bench(tmp_path)
    yield bench
    bench.close()


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM])
@pytest.mark.parametrize("line", ["$PYTHON launcher.py | cat >copy; touch done", "exec $PYTHON launcher.py >copy"])
def test_a_rank_under_a_wrapper_and_a_launcher_gets_the_signal_and_time_to_save(bench, line, number):
    bench.start(["bash", "-c", line])
    bench.rank.send(signal=number)
    bench.until(lambda: bench.signals and (line.startswith("exec") or bench.rank.exit_code))
    assert (bench.signals, bench.rank.gone) == ([number.name], False)

    bench.finish()
    bench.until(lambda: (bench.path / "copy").read_text() == "saved\n")
    assert not (bench.path / "done").exists()


def test_where_nothing_handles_the_warning_the_command_dies_of_it(bench):
    bench.start(["bash", "-c", "echo $$ >draft; mv draft up; sleep 600; touch done"])
    bench.rank.send(signal=signal.SIGUSR1)
    bench.until(lambda: bench.rank.gone)
    assert (bench.rank.exit_code, bench.rank.told) == (-signal.SIGUSR1, True)


@pytest.mark.parametrize("reached", ["keeper shim rank", "keeper", "shim"])
def test_under_slurm_a_rank_gets_term_once_whichever_processes_slurm_signals(bench, reached):
    bench.start([sys.executable, "saver.py"], slurm=True)
    if "rank" in reached:
        processes.send([bench.saver], signal.SIGTERM)
        bench.until(lambda: bench.signals)
    if "shim" in reached:
        for _sender in ("Slurm", "torchrun"):
            bench.shim.terminate()
    if "keeper" in reached:
        bench.rank.send(signal=signal.SIGTERM, from_slurm=True)

    # The shim ignores ALRM once its wait for Slurm is over. USR1 then marks the end of what it sends.
    bench.until(lambda: ignores(bench.shim.pid, signal.SIGALRM))
    bench.until(lambda: bench.signals)
    bench.rank.send(signal=signal.SIGUSR1)
    bench.until(lambda: "SIGUSR1" in bench.signals)
    bench.finish()
    assert bench.signals.count("SIGTERM") == 1


def test_a_wrappers_child_ends_with_the_keeper_though_the_shim_is_frozen(bench):
    bench.start(["bash", "-c", "$PYTHON saver.py; touch done"])
    bench.shim.send_signal(signal.SIGSTOP)
    until(lambda: processes.read(bench.shim.pid).state == "T")
    assert processes.is_alive(bench.saver)
    bench.rank.close()
    until(lambda: not processes.is_alive(bench.saver))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_kernel_kills_a_frozen_keeper_at_the_time_that_it_has_set():
    child = os.fork()
    if not child:
        try:
            processes.kill_timer()(processes.uptime() + 0.3)
            os.kill(os.getpid(), signal.SIGSTOP)
        finally:
            os._exit(0)
    try:
        until(lambda: processes.read(child) is None)
    finally:
        os.kill(child, signal.SIGCONT)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
