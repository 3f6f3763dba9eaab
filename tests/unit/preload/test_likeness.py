"""A warm rank cannot be told from a cold one: each program runs both ways."""

import os
import resource
import sys

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.shell_state import ShellState
from tools.cached import conda_python

LIBRARY = """
import atexit, os, signal, sys
print("a banner"), print("a warning", file=sys.stderr)
atexit.register(print, "the library's exit hook")
signal.signal(signal.SIGUSR2, slice), signal.signal(signal.SIGCHLD, slice), signal.signal(signal.SIGHUP, signal.SIG_IGN)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGWINCH])
os.environ["OF_THE_LIBRARY"] = os.environ.get("TOKEN", "")[:3]
LOG = open("library.log", "a")
"""
STATE = """
import library
import sys
print(sorted({"ctypes", "json", "socket", "random", "muster_node"} & {*sys.modules}))
import atexit, gc, os, resource, signal, threading, traceback
main = sys.modules["__main__"]
print(__name__, sorted(vars(main)), globals().get("__file__"), __package__, __spec__ and __spec__.name)
print(type(__loader__))
print(sys.argv, getattr(sys, "orig_argv", ""), sys.path, sys.flags, sys.executable, sys.dont_write_bytecode)
print([type(finder) for finder in sys.meta_path], getattr(sys.modules.get("sitecustomize"), "__file__", ""))
print(sorted(os.environ.items()), sorted(os.popen("env").read().splitlines()), os.getcwd())
print(open("/proc/self/cmdline").read(), sorted(open("/proc/self/environ").read().split("\\0")))
print(open("/proc/self/limits").read(), os.umask(0), os.nice(0), os.sched_getaffinity(0))
print([line for line in open("/proc/self/status") if line.startswith(("Name", "Thr", "SigB", "SigI", "SigC"))])
print([signal.getsignal(number) for number in signal.valid_signals()], signal.set_wakeup_fd(-1))
print(os.getpgrp() == os.getpid(), os.getsid(0) == os.getppid(), threading.current_thread().name)
print(sys.stdin.read(), sys.stdout.seekable(), sys.stdout.encoding)
print(len(traceback.extract_stack()), gc.isenabled(), gc.get_threshold(), gc.get_freeze_count(), sys.getprofile())
atexit.register(print, "the program's exit hook")
"""
RANDOM = """
import library, os, random, numpy.random, sys
print(random.random(), numpy.random.rand())
open(f"drawn-{os.environ['MUSTER_ATTEMPT']}-{os.environ['RANK']}", "w").close()
while sum(name.startswith(f"drawn-{os.environ['MUSTER_ATTEMPT']}") for name in os.listdir()) < 2:
    pass
sys.exit(os.environ["MUSTER_ATTEMPT"] == "1")
"""
BINDER = """\
#!/bin/sh
echo "binder: local rank $LOCAL_RANK" >&2
export NCCL_IB_HCA=mlx5_$LOCAL_RANK
exec taskset -c "$CORE" "$@"
"""
CORE = max(os.sched_getaffinity(0))


def both_ways(job, *command, preload=("library",), procs=2, **settings):
    """Returns the last rank's log, once it is known that no rank and no result differs."""
    seen = []
    for modules in ((), preload):
        node = job.run(*command, preload=modules, procs=procs, **settings).record.node
        seen.append(([job.log(rank=rank).splitlines() for rank in range(procs)], node.state, node.exit_code))
        assert job.is_warm() == bool(modules)
    assert seen[1] == seen[0]
    return job.log(rank=procs - 1)


@pytest.mark.parametrize(
    "command",
    [
        ("state.py", "a b", "", "é", "-c"),
        ("python", "-uBWignore", "-X", "faulthandler", "folder/link.py"),
        ("-m", "state", "--lr", "1"),
        ("python3", "-Oc", STATE, "x"),
        ("python", "package"),
    ],
    ids=["script", "options", "module", "code", "folder"],
)
def test_a_program_finds_the_same_process(job, command):
    for folder in (".", "package"):
        job.write(f"{folder}/library.py", LIBRARY)
    job.write("package/__main__.py", STATE)
    (job.work / "folder").mkdir()
    (job.work / "folder/link.py").symlink_to(job.write("state.py", STATE))

    log = both_ways(job, *command, secrets={"TOKEN": "hunter2222"})
    assert log.startswith("a banner\na warning\n[]\n")
    assert log.endswith("the program's exit hook\nthe library's exit hook\n")
    assert "('OF_THE_LIBRARY', 'hun')" in log
    assert "('LOCAL_RANK', '1')" in log


def test_a_program_finds_as_many_open_files(job):
    job.write("library.py", 'LOG = open("library.log", "a")')
    job.write("count.py", 'import library, os; print(len(os.listdir("/proc/self/fd")))')

    # The probe's thread opens files of its own for a moment each second.
    assert both_ways(job, "count.py", options={"job_watch_ranks": False}) == "5\n"


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.8", "3.13"])
@pytest.mark.parametrize("words", [("state.py",), ("-m", "state"), ("package",)], ids=["script", "module", "folder"])
def test_it_is_the_same_in_the_oldest_and_a_new_python(job, version, words):
    for name in ("state.py", "package/__main__.py"):
        job.write(name, f"{STATE}raise ValueError(sys.version)")
        job.write(f"{name}/../library.py", LIBRARY)
    assert f"ValueError: {version}." in both_ways(job, str(conda_python(version)), *words, procs=1)


@pytest.mark.parametrize("watched", [True, False])
def test_limits_cores_and_the_jobs_own_python_settings_are_the_same(job, watched):
    job.write("site/library.py", f"import sys; sys.path.insert(0, '/first')\n{LIBRARY}")
    job.write("site/sitecustomize.py", "import sys; print('customized', file=sys.stderr)")
    job.write("state.py", STATE)
    shell = ShellState(((resource.RLIMIT_NOFILE, 99, 200),), 0o027, 19, (CORE,))
    env = {"PYTHONPATH": f"{job.work}/site", "PYTHONUNBUFFERED": "", "LC_ALL": "C"}

    log = both_ways(job, "state.py", shell=shell, env=env, ulimits={"core": "0"}, options={"job_watch_ranks": watched})
    assert f"23 19 {{{CORE}}}" in log
    assert f"Threads:\\t{1 + watched}" in log
    assert log.count("customized") == log.count("a banner") == 1


@pytest.mark.parametrize(
    ("ending", "code"),
    [
        ("sys.exit(3)", 3),
        ("sys.exit('a complaint')", 1),
        ("{}['lr']", 1),
        ("raise KeyboardInterrupt", -2),
        ("os.kill(os.getpid(), 15); time.sleep(999)", -15),
        ("os._exit(4)", 4),
        ("threading.Timer(0.1, print, ['a thread is awaited']).start()", 0),
        ("not Python", 1),
    ],
)
def test_a_program_ends_in_the_same_way(job, ending, code):
    job.write("library.py", LIBRARY)
    job.write("train.py", f"import library, os, sys, threading, time\n{ending}\n")
    both_ways(job, "train.py", procs=1)
    assert job.record.node.exit_code == code


def test_workers_of_each_start_method_run(job):
    job.write("library.py", "import multiprocessing")
    program = """
    import library
    def work(): print(__name__)
    if __name__ == "__main__":
        for method in ("fork", "spawn", "forkserver"):
            worker = library.multiprocessing.get_context(method).Process(target=work)
            worker.start(), worker.join()
    """
    job.write("train.py", program)
    assert both_ways(job, "python", "-Wignore", "train.py", procs=1).split() == ["__main__", *["__mp_main__"] * 2]


def test_a_file_of_the_program_may_have_the_name_of_a_module_that_we_use(job):
    job.write("library.py", "")
    job.write("site/socket.py", "print('my socket')")
    job.write("json.py", "print('my json')")
    log = both_ways(job, "-c", "import json, socket", env={"PYTHONPATH": f"{job.work}/site"})
    assert log == "my json\nmy socket\n"


@pytest.mark.parametrize(
    ("library", "different"),
    [
        ("", 4),
        ("[(random.random(), numpy.random.rand()) for _ in range(999)]", 4),
        ("was = numpy.random.get_state(); numpy.random.seed(1); numpy.random.set_state(was)", 4),
        ("random.seed(7); numpy.random.seed(7)", 1),
    ],
    ids=["untouched", "drawn from", "put back", "seeded"],
)
def test_each_rank_of_each_attempt_has_its_own_random_numbers_unless_an_import_set_a_seed(job, library, different):
    job.write("site-packages/library.py", f"import random, numpy.random\n{library}")
    job.run("-c", RANDOM, preload=["library"], max_restarts=1, env={"PYTHONPATH": f"{job.work}/site-packages"})

    drawn = [job.log(attempt, rank).split() for attempt in (1, 2) for rank in (0, 1)]
    assert [len({*numbers}) for numbers in zip(*drawn, strict=True)] == [different] * 2
    assert (job.is_warm(1), job.is_warm(2)) == (True, True)
    assert different > 1 or drawn[0] == ["0.32383276483316237", "0.07630828937395717"]


def test_the_threads_of_blas_work_in_a_fork(job):
    program = "import numpy, os; print((numpy.ones((600, 600)) @ numpy.ones((600, 600))).sum(), os.environ['RANK'])"
    assert both_ways(job, "-c", program, preload=["numpy"], env={"OMP_NUM_THREADS": "2"}) == "216000000.0 1\n"


def test_the_binder_binds_each_rank(job):
    job.write("library.py", LIBRARY)
    job.write("state.py", STATE)
    options = {"binder_enabled": True, "binder_path": str(job.write("binder.sh", BINDER, 0o755))}

    log = both_ways(job, "state.py", options=options, env={"CORE": str(CORE)})
    assert log.startswith("binder: local rank 1\na banner\n")
    assert "('NCCL_IB_HCA', 'mlx5_1')" in log
    assert f" {{{CORE}}}" in log


def test_a_rank_starts_cold_if_an_import_read_what_the_binder_sets(job):
    job.write("library.py", "import os; print('adapter', os.environ.get('NCCL_IB_HCA'))")
    options = {"binder_enabled": True, "binder_path": str(job.write("binder.sh", BINDER, 0o755))}
    job.run(sys.executable, "-c", "import library", preload=["library"], options=options, env={"CORE": str(CORE)})

    assert job.log(rank=1).splitlines()[1:] == [
        "[preload] this rank starts cold: after the binder, import library read NCCL_IB_HCA, which has changed",
        "adapter mlx5_1",
    ]
