"""The probe in a real Python: the program cannot tell that it is there."""

import ast
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.folder import JobFolder
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._keeper.health import in_rank
from ansible_collections.muster.train.plugins.module_utils._keeper.health.probes import with_probe

STATE = """
import os, signal, sys, threading
print(sys.path, os.environ.get("PYTHONPATH"), getattr(sys.modules.get("sitecustomize"), "__file__", None))
print([signal.getsignal(each) for each in signal.valid_signals()], signal.pthread_sigmask(signal.SIG_BLOCK, []))
print(threading.active_count(), sorted({"torch", "json", "socket", "select", "re"} & set(sys.modules)))
sys.exit(3)
"""
THREADS = "import os; print(len(os.listdir('/proc/self/task')), flush=True)"


@pytest.fixture
def folder(tmp_path):
    folder = JobFolder(str(tmp_path / "job"), str(tmp_path / "job"))
    Path(folder.probe).mkdir(parents=True)
    for file in Path(in_rank.__file__).parent.glob("*.py"):
        Path(folder.probe, file.name).write_text(file.read_text())
    return folder


@pytest.fixture
def run(folder, tmp_path):
    def run(script, *words, probe=True, **environ):
        environ = {"PATH": os.defpath, "RANK": "5", "PYTHON": sys.executable, **environ}
        environ = with_probe(environ, Settings("job"), folder) if probe else environ
        argv = ["sh", "-c", script, *words]
        done = subprocess.run(argv, env=environ, cwd=tmp_path, capture_output=True, text=True, timeout=60, check=False)
        return done.returncode, done.stdout, done.stderr

    return run


@pytest.mark.parametrize("before", ["", "PYTHONPATH=/a:$PYTHONPATH", "PYTHONPATH=$PYTHONPATH:/a", "RANK=none"])
@pytest.mark.parametrize("own", [None, "print('my own')", "raise ValueError('my own')"])
def test_the_program_finds_python_as_it_would_without_the_probe(run, tmp_path, before, own):
    (tmp_path / "site").mkdir()
    (tmp_path / "site/state.py").write_text(STATE)
    (tmp_path / "site/sitecustomize.py").write_text(own or "")
    given = {"PYTHONPATH": str(tmp_path / "site")} if own else {}

    bare, probed = (run(f'{before} "$PYTHON" site/state.py', probe=probe, **given) for probe in (False, True))
    assert bare[0] == 3
    assert probed == bare


def test_a_signal_that_the_program_blocks_is_left_for_it(run):
    program = """
import os, signal, time
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
os.kill(os.getpid(), signal.SIGTERM)
time.sleep(0.2)
print(signal.sigwait([signal.SIGTERM]))
"""
    assert run('"$PYTHON" -c "$0"', program) == (0, "15\n", "")


def test_loader_workers_and_other_children_have_no_probe(run, tmp_path):
    (tmp_path / "main.py").write_text(f"""
import multiprocessing, subprocess, sys
if __name__ == "__main__":
    for method in ("fork", "spawn"):
        worker = multiprocessing.get_context(method).Process(target=exec, args=[{THREADS!r}])
        worker.start(), worker.join()
    subprocess.run([sys.executable, "-c", {THREADS!r}])
    {THREADS}
""")
    assert run('"$PYTHON" -Wignore main.py') == (0, "1\n1\n1\n2\n", "")


def test_a_launcher_passes_the_probe_on_to_its_ranks(run, tmp_path):
    (tmp_path / "torchrun").write_text(
        f"{THREADS}\nimport sys; os.execv(sys.executable, [sys.executable, '-c', {THREADS!r}])"
    )
    assert run('"$PYTHON" torchrun') == (0, "1\n2\n", "")


def test_it_tells_where_the_rank_is_and_is_silent_about_a_torch_that_it_does_not_know(run, folder):
    program = """
import sys, time
sys.modules["torch._C._distributed_c10d"] = type(sys)("native")
sys.modules["torch._C._distributed_c10d"]._dump_fr_trace_json = lambda: None
sys.modules["torch.distributed.distributed_c10d"] = None
def save_model(): time.sleep(3)
save_model()
"""
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as keeper:
        folder.bind(keeper, folder.probe_socket)
        assert run('"$PYTHON" -c "$0"', program) == (0, "", "")
        told = [ast.literal_eval(keeper.recv(1 << 16).decode())]
        while not told[-1]["ended"]:
            told.append(ast.literal_eval(keeper.recv(1 << 16, socket.MSG_DONTWAIT).decode()))

    assert (5, "save_model (<string>:6)", "checkpointing") in [(m["rank"], m["where"], m["occupation"]) for m in told]


@pytest.mark.parametrize(("seconds", "is_held"), [(3600, True), (0.2, False)])
def test_one_long_native_call_is_told_from_many_short_ones_at_the_same_line(folder, seconds, is_held):
    program = f"""
import ctypes, sys, threading, time
sys.modules["torch.distributed"] = sys
while True: time.sleep({seconds})
"""
    environ = with_probe({"RANK": "0"}, Settings("job"), folder)
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as keeper:
        folder.bind(keeper, folder.probe_socket)
        keeper.settimeout(60)
        with subprocess.Popen([sys.executable, "-c", program], env=environ) as rank:
            try:
                told = (ast.literal_eval(keeper.recv(1 << 16).decode()) for _second in range(60))
                still = (message for message in told if not message["moved"])
                _asked, answer = next(still), next(still)
            finally:
                rank.kill()

    assert answer["held"] == is_held
