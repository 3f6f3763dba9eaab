"""What a controller makes of a job that heals itself."""

from dataclasses import replace

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.merge import merge
from ansible_collections.muster.train.plugins.module_utils._job.model import NodeStatus, Refusal, State
from ansible_collections.muster.train.plugins.module_utils._job.record import Machine, NodeView, Record, StandbyRecord
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.plugin_utils._launch.healing import Terms, decide
from tests.unit.agent.test_healing import LOST, launch_of

FIRST, MACHINE = launch_of("abc"), Machine("m", "boot")
SECOND = replace(launch_of("axy"), id="l_1", first_attempt=2, heals=1)


def lost_on(host, *, stands_by=False, accepted=None):
    node, settings = NodeStatus(host, FIRST.hosts.index(host)), Settings("job", "torchrun")
    record = Record(1, 1, FIRST, settings, MACHINE, node, 0, State.LOST, outcome=LOST)
    return NodeView(host, "", 1, record, standby=StandbyRecord(FIRST, MACHINE, None, 0, accepted, alive=stands_by))


def heal(*views):
    views = [*views, *(NodeView(host, "no answer") for host in "abcxy" if host not in {view.host for view in views})]
    return decide(merge(views), [*views, NodeView("z")], Terms("z", 3), lambda settings, *_hosts: settings)


def test_the_job_is_pending_and_not_lost_while_a_standby_is_there():
    assert merge([lost_on("a"), lost_on("c", stands_by=True)]).state is State.PENDING
    assert merge([lost_on("a"), lost_on("c")]).state is State.LOST


def test_the_master_alone_is_not_enough_since_the_others_may_have_gone_on():
    with pytest.raises(Refusal, match="may have healed itself on b, c"):
        heal(lost_on("a"))


def test_a_vote_for_a_successor_that_is_out_of_reach_bars_a_second_one():
    assert list(heal(lost_on("b"), lost_on("c")).settings) == ["z", "b", "c"]
    with pytest.raises(Refusal, match="may have healed itself on a, x, y"):
        heal(lost_on("b", accepted=SECOND), lost_on("c"))


def test_an_attempt_that_the_old_master_began_alone_does_not_hide_its_successor():
    old = lost_on("a")
    old = replace(old, record=replace(old.record, attempt=2, started_at=1, created_at=9))
    record = replace(
        old.record, launch=SECOND, node=NodeStatus("x", 1), state=State.RUNNING, outcome=None, created_at=1
    )

    job = merge([old, NodeView("x", "", 2, record, alive=True)])
    assert (job.state, job.record.launch.hosts) == (State.RUNNING, ("a", "x", "y"))
