"""Which nodes are out after failures: the one rule of heal, self-healing, sweeps and Slurm."""

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.model import Cause, Kind, Launch, Member
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._job.successor import faulty_hosts, regroup
from ansible_collections.muster.train.plugins.module_utils._keeper.coordinator.budget import Budget


def failure(host, reason=None, kind=Kind.EXIT):
    return Cause(kind, "it failed", host, reason=reason)


def test_a_failure_of_unknown_origin_puts_a_node_out_when_it_repeats():
    causes = [failure("a"), failure("a", kind=Kind.LOST), failure("b"), failure("b", kind=Kind.UNFINISHED), None]
    assert faulty_hosts(causes) == {"a": "caused 2 failures"}
    assert faulty_hosts(causes, 3) == {}


@pytest.mark.parametrize("reason", ["exception", "cuda_oom", "device_assert", "usage"])
def test_an_error_of_the_program_puts_no_node_out(reason):
    assert faulty_hosts([failure("a", reason)] * 5, 1) == {}


def test_a_gpu_fault_puts_out_every_node_that_has_one_and_a_full_disk_only_the_first():
    assert list(faulty_hosts([failure(host, "gpu_ecc") for host in "ab"])) == ["a", "b"]
    assert faulty_hosts([failure(host, "disk_full") for host in "ab"]) == {"a": "has a fault (disk_full)"}


def test_a_heal_keeps_the_count_of_restarts():
    settings, members = Settings("job", "torchrun", max_restarts=3), (Member("a", "", "", 1),)
    earlier = Launch("l", "l", "ada", 1, members, 1, 2, restarts=2)
    healed = regroup(earlier, settings, {}, {}, ()).applied_to(Launch("m", "m", "ada", 4, members, 1, 2), earlier)

    budget = Budget(settings, restarts=healed.restarts)
    assert [budget.after_failure(failure("a"), 100)[0].final for _failure in range(2)] == [False, True]
