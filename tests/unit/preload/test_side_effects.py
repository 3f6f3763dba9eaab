"""A program that is right cold is right with `job_preload`, whatever its imports do."""

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.model import State

HEAD = "import ctypes, datetime, glob, multiprocessing, os, random, signal, subprocess, tempfile, time, uuid\n"
SHOWS = "import library; print(library.VALUE)"
FAILS_ONCE = f"{SHOWS}; import os; open('checkpoint', 'w').write('7'); exit(os.environ['MUSTER_ATTEMPT'] == '1')"
GETENV = "libc = ctypes.CDLL(None); libc.getenv.restype = ctypes.c_char_p\n"


def installed(job):
    return {"PYTHONPATH": f"{job.work}/site-packages"}


def shown(job, attempt=1, ranks=(0, 1)):
    return [job.log(attempt, rank).strip() for rank in ranks]


@pytest.mark.parametrize(
    "library",
    [
        "VALUE = int({name.lower(): value for name, value in os.environ.items()}['local_rank'])",
        "VALUE = next(int(value) for name, value in os.environ.items() if name == 'LOCAL_RANK')",
        "VALUE = int(dict(os.environb)[b'LOCAL_RANK'])",
        f"{GETENV}VALUE = int(libc.getenv(b'LOCAL_RANK'))",
    ],
    ids=["as pydantic-settings", "loop", "bytes", "native"],
)
def test_each_rank_finds_its_own_number(job, library):
    job.write("site-packages/library.py", HEAD + library)
    assert shown(job.run("-c", SHOWS, preload=["library"], env=installed(job))) == ["0", "1"]


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("os.getpid()", "asked for its pid"),
        ("time.time_ns()", "read the clock"),
        ("datetime.datetime.now()", "read the clock"),
        ("tempfile.mkdtemp(dir='.')", "chose a temporary name"),
        ("uuid.uuid4()", "drew random numbers"),
        ("random.random()", "drew random numbers"),
        ("random.Random().random()", "drew random numbers"),
        ("__import__('numpy.random').random.rand()", "drew random numbers"),
        ("__import__('numpy.random').random.default_rng().random()", "drew random numbers"),
        ("subprocess.getoutput('echo $RANK')", "started a process"),
    ],
)
def test_ranks_share_no_value_that_each_would_have_found_for_itself(job, value, said):
    job.write("library.py", f"{HEAD}VALUE = {value}")
    assert len({*shown(job.run("-c", SHOWS, preload=["library"]))}) == 2
    assert f"start cold: import library {said}" in job.log()


@pytest.mark.parametrize(
    ("value", "said"), [("multiprocessing.Lock()", "mapped writable memory"), ("signal.alarm(999)", "set a timer")]
)
def test_a_lock_or_a_timer_of_an_installed_package_makes_the_ranks_start_cold(job, value, said):
    job.write("site-packages/library.py", f"{HEAD}VALUE = {value}")
    job.run("-c", SHOWS, preload=["library"], env=installed(job))
    assert f"start cold: import library {said}" in job.log()


def test_each_rank_gets_the_exit_code_of_a_process_that_an_import_started(job):
    starts = "CHILD = subprocess.Popen(['false']); os.waitid(os.P_PID, CHILD.pid, os.WEXITED | os.WNOWAIT)"
    job.write("site-packages/library.py", HEAD + starts)
    job.run("-c", "import library; print(library.CHILD.wait())", preload=["library"], env=installed(job))
    assert shown(job) == ["1", "1"]


def test_an_own_module_that_seeds_and_draws_stays_warm(job):
    job.write("library.py", f"{HEAD}random.seed(7); VALUE = random.random()")
    assert shown(job.run("-c", SHOWS, preload=["library"])) == ["0.32383276483316237"] * 2
    assert job.is_warm()


@pytest.mark.parametrize(
    ("library", "value"),
    [
        ("VALUE = os.path.exists('checkpoint')", "True"),
        ("VALUE = glob.glob('check*')", "['checkpoint']"),
        ("try: VALUE = [*open('checkpoint')]\nexcept OSError: VALUE = None", "['7']"),
        ("VALUE = int({**os.environ}['MUSTER_ATTEMPT'])", "2"),
        (f"{GETENV}VALUE = int(libc.getenv(b'MUSTER_ATTEMPT'))", "2"),
    ],
    ids=["exists", "glob", "open", "copy", "native"],
)
def test_a_restart_finds_what_has_changed_since_the_imports(job, library, value):
    job.write("library.py", HEAD + library)
    job.run("-c", FAILS_ONCE, preload=["library"], procs=1, max_restarts=1)
    assert (job.log(2, 0).splitlines()[-1], job.is_warm(2)) == (value, True)


def test_a_restart_finds_an_upgraded_package(job):
    job.write("site-packages/library.py", "VALUE = 1")
    upgrades = "import library; open(library.__file__, 'w').write('VALUE = 22'); "
    job.run("-c", upgrades + FAILS_ONCE, preload=["library"], procs=1, max_restarts=1, env=installed(job))
    assert (job.log(2, 0), job.is_warm(2)) == ("22\n", True)


@pytest.mark.parametrize(
    ("command", "program", "value", "is_warm"),
    [
        (["train.py"], f"os.environ['CACHE'] = 'mine'; {SHOWS}", "mine", False),
        (["-m", "train"], f"os.environ.setdefault('CACHE', 'mine'); {SHOWS}", "mine", False),
        (["python", "-umtrain"], f"os.environ.update(dict(CACHE='mine')); {SHOWS}", "mine", False),
        (["train.py"], f"from project import setup; {SHOWS}", "mine", False),
        (["train.py"], f"sys.path.insert(0, 'project'); {SHOWS}", "the project's", False),
        (["train.py"], f"os.environ['OTHER'] = 'mine'; {SHOWS}", "None", True),
        (["train.py"], f"{SHOWS}; os.environ['CACHE'] = 'mine'", "None", True),
    ],
    ids=["script", "module", "unknown names", "own module", "search path", "another variable", "afterwards"],
)
def test_what_the_program_sets_before_an_import_reaches_it(job, command, program, value, is_warm):
    job.write("site-packages/library.py", "import os; VALUE = os.environ.get('CACHE')")
    job.write("project/library.py", 'VALUE = "the project\'s"')
    job.write("project/setup.py", "from . import cache")
    job.write("project/cache.py", "from os import environ; environ.update(CACHE='mine')")
    job.write("train.py", f"import os, sys; {program}")
    job.run(*command, preload=["library"], procs=1, env=installed(job))
    assert (job.record.state, job.log(rank=0).strip(), job.is_warm()) == (State.SUCCEEDED, value, is_warm)
