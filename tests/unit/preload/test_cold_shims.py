"""Without `job_preload`, the shims of a `direct` node are forks of one Python."""

import signal

from ansible_collections.muster.train.plugins.module_utils._job.model import Kind, State
from ansible_collections.muster.train.plugins.module_utils._node import processes

WAITS = """
import os, signal, sys
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
print("is up", *(os.environ[name] for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE")), os.getsid(0) == os.getppid())
signal.pause()
"""


def start(job, **settings):
    """Returns the process that has forked the shims, and the shims."""
    job.start("-c", WAITS, procs=3, **settings).await_log("is up", times=3)
    found = job.find("shim.py")
    (parent,) = (each for each in found if processes.read(each.pid).parent == job.record.keeper.pid)
    return parent, [each for each in found if each != parent]


def test_each_rank_has_its_own_variables_and_its_shims_session(job):
    _parent, shims = start(job)
    assert (len(shims), [job.log(rank=n) for n in range(3)]) == (3, [f"is up {n} {n} 3 True\n" for n in range(3)])
    assert job.stop().record.state is State.STOPPED


def test_a_killed_shim_is_its_ranks_failure(job):
    _parent, shims = start(job)
    processes.send(shims[:1], signal.SIGKILL)
    cause = job.wait().record.outcome.cause
    assert cause.summary == f"rank {cause.rank} was killed by SIGKILL"


def test_a_signal_to_their_parent_reaches_the_ranks_and_is_no_success(job):
    parent, _shims = start(job)
    processes.send([parent], signal.SIGTERM)
    assert (job.wait().record.state, job.record.outcome.cause.kind) == (State.FAILED, Kind.SIGNAL)


def test_the_job_restarts_whole_when_their_parent_is_killed(job):
    parent, shims = start(job, max_restarts=1)
    processes.send([parent], signal.SIGKILL)
    job.await_log("is up", 2, times=3)
    assert not any(map(processes.is_alive, shims))
    assert job.stop().record.state is State.STOPPED
