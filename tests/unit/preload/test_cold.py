"""When the ranks start cold, or the modules are imported again, and what the log says."""

import signal
import subprocess

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.model import Kind, State
from ansible_collections.muster.train.plugins.module_utils._node import processes
from tools.lab.waiting import until

NOTES_ITS_IMPORT = "with open('imports', 'a') as file: file.write('x')\n"
WAITS = "import library, time; print('is up'); time.sleep(999)"
FAILS_AT_FIRST = """
import library, os, sys
print("sees", getattr(library, "VALUE", None), os.environ["MUSTER_ATTEMPT"], *sys.argv[1:])
sys.exit(os.environ["MUSTER_ATTEMPT"] == "1")
"""
DRIVER = """
static int started;
int cuInit(unsigned flags) { started = 1; return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return started ? 0 : 3; }
"""


def imports(job):
    return len((job.work / "imports").read_text())


def crash(job, attempt):
    job.await_log("is up", attempt)
    processes.send(job.find("time.sleep(999)")[:1], signal.SIGKILL)
    job.await_log("is up", attempt + 1)


@pytest.mark.parametrize(
    ("library", "said"),
    [
        ("threading.Thread(target=time.sleep, args=[999], daemon=True).start()", "started threads that do not survive"),
        ("os.environ.get('LOCAL_RANK')", "read LOCAL_RANK, which differs between the ranks (in "),
        ("KEPT = dict(os.environ)", "RANK, which differs between the ranks (in "),
        ("subprocess.Popen(['sleep', '999'])", "started a process"),
        ("PAIR = socket.socketpair()", "left socket:["),
        ("DATA = open(__file__)", "library.py open, which the ranks would share"),
        ("sys.modules['torch.cuda'] = types.SimpleNamespace(is_initialized=lambda: True)", "initialised CUDA"),
        ("assert 'warm' not in open('/proc/self/cmdline').read(), 'no'", "raised AssertionError: no"),
        ("'warm' in open('/proc/self/cmdline').read() and os.abort()", "was killed by SIGABRT in import library"),
    ],
    ids=["thread", "rank", "copy", "process", "socket", "file", "torch's CUDA", "exception", "crash"],
)
def test_after_an_import_that_a_fork_would_not_survive_the_ranks_start_cold(job, library, said):
    job.write("library.py", f"import os, socket, subprocess, sys, threading, time, types\n{library}")
    job.run("-c", "import library; print('ran')", preload=["json", "library", "csv"], ulimits={"core": "0"})

    (line,) = (line for line in job.log().splitlines() if line.startswith("[preload]"))
    assert line.startswith("[preload] the ranks start cold: ")
    assert "import library" in line
    assert said in line
    assert (job.record.state, job.log().count("] ran")) == (State.SUCCEEDED, 2)


@pytest.mark.parametrize(("call", "is_warm"), [("", True), (".cuInit(0)", False)])
def test_the_cuda_driver_may_be_loaded_but_not_initialised(job, call, is_warm):
    compiler = ["cc", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-o", "libcuda.so.1", job.write("cuda.c", DRIVER)]
    subprocess.run(compiler, cwd=job.work, check=True)
    job.write("library.py", f"import ctypes; ctypes.CDLL('./libcuda.so.1'){call}")
    job.run("-c", "import library", preload=["library"])
    assert (job.is_warm(), "import library initialised CUDA" in job.log()) == (is_warm, not is_warm)


def test_what_a_fork_survives_leaves_the_ranks_warm(job):
    library = """
    import logging, os, threading, time, urllib.request
    OURS = {name: os.environ[name] for name in os.environ if name.startswith("LIBRARY_")}
    PROXIES = urllib.request.getproxies()
    logging.warning("imported")
    def start(): threading.Thread(target=time.sleep, args=[999], daemon=True).start()
    start(), os.register_at_fork(after_in_child=start)
    """
    job.write("library.py", library)
    job.run("-c", "import library; print(library.threading.active_count())", preload=["library"])
    assert (job.is_warm(), job.log(rank=1)) == (True, "WARNING:root:imported\n2\n")


def test_an_unsafe_import_is_tried_once_and_named_in_every_attempt(job):
    job.write("library.py", f"{NOTES_ITS_IMPORT}DATA = open(__file__)")
    job.run("-c", FAILS_AT_FIRST, preload=["library"], procs=1, max_restarts=1)
    assert ["start cold: import library left" in job.log(attempt) for attempt in (1, 2)] == [True, True]
    assert imports(job) == 3


def test_an_import_that_never_ends_is_given_up(job):
    job.write("library.py", "import time; time.sleep(999)")
    job.start("-c", "print('ran')", preload=["library"], start_timeout=10).wait()
    assert "start cold: job_start_timeout (10 s) ran out" in job.log()
    assert job.record.state is State.SUCCEEDED


def test_a_python_that_skips_the_hook_does_not_run_the_program_early(job):
    python = job.write("python-alone", '#!/bin/sh\nexec python -E "$@"', 0o755)
    job.run(str(python), "-c", NOTES_ITS_IMPORT, preload=["json"])
    assert "python-alone does not run a sitecustomize module from PYTHONPATH) before import json" in job.log()
    assert imports(job) == 2


def test_a_module_that_is_not_installed_fails_the_launch(job):
    cause = job.run("-c", "", preload=["json", "troch.nn"], max_restarts=3).record.outcome.cause
    assert (cause.kind, cause.host, job.record.attempt) == (Kind.START, "n0", 1)
    assert cause.summary.startswith("job_preload has troch.nn, which ")
    assert cause.remedy == "Install it there, or correct job_preload."


@pytest.mark.parametrize(
    ("victim", "said"), [("muster.train warm", "was killed by SIGKILL"), ("warm.parent", "was killed with its parent")]
)
def test_ranks_outlast_the_warm_process_and_restart_cold_once(job, victim, said):
    job.write("library.py", "")
    job.start("-c", WAITS, preload=["library"], max_restarts=2).await_log("is up")
    processes.send(job.find(victim), signal.SIGKILL)
    until(lambda: not job.find("muster.train warm"))
    assert len(job.find("time.sleep(999)")) == 2

    crash(job, 1)
    assert f"the ranks start cold: the warm process, which had imported library, {said}" in job.log(2)
    crash(job, 2)
    assert job.stop().is_warm(3)


def test_the_script_is_read_afresh_and_the_modules_are_imported_once(job):
    job.write("library.py", NOTES_ITS_IMPORT)
    job.write("train.py", WAITS)
    job.start("train.py", preload=["library"], max_restarts=1).await_log("is up")
    job.write("train.py", "import library; print('the new script')")
    processes.send(job.find("train.py")[:1], signal.SIGKILL)

    assert job.wait().log(2).count("the new script") == 2
    assert (imports(job), job.is_warm(2)) == (1, True)


def test_a_module_of_the_project_that_was_edited_is_imported_again(job):
    job.write("library.py", "VALUE = 1")
    edits = "import library; open('library.py', 'w').write('VALUE = 22')"
    job.run("-c", edits + FAILS_AT_FIRST, preload=["library"], procs=1, max_restarts=1)
    assert f"importing again, since {job.work}/library.py has changed" in job.log(2)
    assert (job.log(2, 0), job.is_warm(2)) == ("sees 22 2\n", True)


@pytest.mark.parametrize(
    ("value", "settings", "said"),
    [
        ("os.environ['MUSTER_ATTEMPT']", {}, "import library read MUSTER_ATTEMPT, which has changed"),
        ("sys.argv[1]", {"args": ("@{MUSTER_ATTEMPT}",)}, "the program's arguments have changed"),
        ("sys.flags.optimize", {"env": {"PYTHONOPTIMIZE": "@{MUSTER_ATTEMPT}"}}, "PYTHONOPTIMIZE has changed"),
    ],
)
def test_what_an_import_took_from_the_last_attempt_is_imported_again(job, value, settings, said):
    job.write("library.py", f"import os, sys; VALUE = {value}")
    job.run("-c", FAILS_AT_FIRST, preload=["library"], procs=1, max_restarts=1, **settings)
    assert f"importing again, since {said}" in job.log(2)
    assert job.log(2, 0).startswith("sees 2 2")


def test_new_arguments_reach_a_fork(job):
    job.write("site-packages/library.py", NOTES_ITS_IMPORT)
    settings = {"env": {"PYTHONPATH": f"{job.work}/site-packages"}, "args": ("--attempt=@{MUSTER_ATTEMPT}",)}
    job.run("-c", FAILS_AT_FIRST, preload=["library"], procs=1, max_restarts=1, **settings)
    assert (job.log(2, 0), imports(job)) == ("sees None 2 --attempt=2\n", 1)
