"""Launching twice, choosing the network, merging verdicts and healing: all from what the nodes say."""

from dataclasses import replace

import pytest

from ansible_collections.muster.train.plugins.module_utils._agent.admission import admit
from ansible_collections.muster.train.plugins.module_utils._agent.model import Probe, Request
from ansible_collections.muster.train.plugins.module_utils._job import roster
from ansible_collections.muster.train.plugins.module_utils._job.addressing import Address, Candidate
from ansible_collections.muster.train.plugins.module_utils._job.merge import merge
from ansible_collections.muster.train.plugins.module_utils._job.model import (
    Cause,
    Kind,
    Launch,
    Member,
    NodeStatus,
    Outcome,
    Refusal,
    State,
)
from ansible_collections.muster.train.plugins.module_utils._job.record import Machine, NodeView, PastAttempt, Record
from ansible_collections.muster.train.plugins.module_utils._job.roster import Hello
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.plugin_utils._launch import healing as _healing
from ansible_collections.muster.train.plugins.plugin_utils._output.describe import describe_jobs

SETTINGS = Settings("run", command=("train.py",))
REQUEST = Request("new", "ada")
CRASH = Cause(Kind.EXIT, "crash", host="b", exit_code=1)


def job_views(state, hosts="abc", cause=None, settings=SETTINGS, **launch):
    launch = replace(Launch("old", "old", "ada", 1, tuple(Member(h, h, "eth0", 1) for h in hosts), 1, 2), **launch)
    outcome = None if state.active else Outcome(state, cause)
    record = Record(1, 1, launch, settings, Machine("m", "b"), NodeStatus("", 0), 0, state, outcome=outcome)
    return [
        NodeView(host, attempt=1, record=replace(record, node=NodeStatus(host, rank, state)), alive=state.active)
        for rank, host in enumerate(hosts)
    ]


def probes(views, settings=SETTINGS):
    return [
        Probe(view, settings, hello=Hello(Candidate(view.host, (Address("eth0", f"10.0.0.{number}", 24),), view.host)))
        for number, view in enumerate(views, 1)
    ]


def down(host):
    return NodeView(host, unreachable="down")


@pytest.mark.parametrize(
    ("state", "same", "starts"),
    [
        (State.RUNNING, True, False),
        (State.SUCCEEDED, True, False),
        (State.SUCCEEDED, False, True),
        *((state, same, True) for state in (State.FAILED, State.STOPPED, State.LOST) for same in (True, False)),
    ],
)
def test_launching_twice(state, same, starts):
    plan = admit(probes(job_views(state), SETTINGS if same else replace(SETTINGS, args=("-v",))), REQUEST)
    assert (plan.starts, plan.launch.first_attempt) == (starts, 1 + starts)


def test_other_settings_for_a_running_job_are_refused_with_the_difference():
    changed = probes(job_views(State.RUNNING), replace(SETTINGS, env={"LR": "2"}))
    with pytest.raises(Refusal) as refusal:
        admit(changed, REQUEST)
    assert refusal.value.cause.detail == 'job_env LR: null -> "2"'
    assert admit(changed, replace(REQUEST, replace=True)).starts


def test_another_owners_job_takes_force():
    theirs = probes(job_views(State.FAILED, owner="grace"))
    with pytest.raises(Refusal, match="belongs to grace"):
        admit(theirs, REQUEST)
    assert admit(theirs, replace(REQUEST, force=True)).starts


def test_a_minority_cannot_replace_a_master_that_left_no_verdict():
    with pytest.raises(Refusal, match="majority"):
        admit(probes(job_views(State.RUNNING)[2:]), replace(REQUEST, replace=True))
    assert admit(probes(job_views(State.RUNNING)[1:]), replace(REQUEST, replace=True)).doubted == ("a",)


def chosen(*nodes, network=""):
    hellos = [Hello(Candidate(str(n), node, str(n), network)) for n, node in enumerate(nodes)]
    return [member.interface for member in roster.make(hellos).members]


def node(number, fast="ib0"):
    return (
        Address("lo", "127.0.0.1", 8),
        Address("docker0", "172.17.0.1", 16),
        Address(fast, f"10.1.0.{number}", 16),
        Address("v6", f"fd00::{number}", 64),
        Address("eth0", f"192.168.0.{number}", 24, ssh=True),
    )


@pytest.mark.parametrize(
    ("network", "interfaces"), [("", ["eth0"] * 2), ("10.1.0.0/16", ["ib0", "ibp5"]), ("fd00::/64", ["v6"] * 2)]
)
def test_the_network_is_resolved_on_each_host(network, interfaces):
    assert chosen(node(1), node(2, "ibp5"), network=network) == interfaces


def test_a_subnet_in_common_beats_the_one_that_ssh_uses():
    assert chosen(node(1), (*node(2)[:3], Address("wan", "192.168.7.2", 24, ssh=True))) == ["ib0", "ib0"]


def test_a_missing_interface_is_named_with_those_that_exist():
    with pytest.raises(Refusal, match=r"1: no interface .* ib0 \(it has .*ibp5 10.1.0.2/16"):
        chosen(node(1), node(2, "ibp5"), network="ib0")


def test_nodes_behind_the_same_private_address_are_refused():
    with pytest.raises(Refusal, match="both use"):
        chosen(node(1), node(1))


def test_what_is_not_known_is_never_success():
    views = [replace(view, alive=False) for view in job_views(State.RUNNING)]
    done = [replace(v, record=replace(v.record, node=replace(v.record.node, state=State.SUCCEEDED))) for v in views]
    assert merge(done).state is State.SUCCEEDED
    assert merge([*done[:2], down("c")]).state is State.LOST
    assert merge([*done[:2], views[2]]).state is State.LOST


def test_a_job_runs_on_while_only_the_controller_cannot_reach_its_master():
    job = merge([down("a"), *job_views(State.RUNNING)[1:]])
    assert (job.state, job.nodes[0].state) == (State.RUNNING, State.UNREACHABLE)


def heal(views, spares="xy", *, force=False):
    views = [*views, *map(NodeView, spares)]
    return _healing.decide(merge(views), views, _healing.Terms(spares, 3, force), lambda settings, *_hosts: settings)


@pytest.mark.parametrize(
    "views",
    [
        job_views(State.RUNNING),
        job_views(State.SUCCEEDED),
        job_views(State.STOPPED),
        job_views(State.FAILED, cause=replace(CRASH, kind=Kind.FATAL)),
        job_views(State.FAILED, cause=Cause(Kind.STALL, "nobody stood out")),
        job_views(State.FAILED, cause=CRASH, settings=replace(SETTINGS, no_retry_codes=(1,))),
        [replace(view, stopped=True) for view in job_views(State.FAILED, cause=CRASH)],
    ],
)
def test_heal_leaves_these_alone(views):
    assert not heal(views).settings


def test_a_spare_takes_a_dead_nodes_rank():
    first, _second, third = job_views(State.LOST, cause=replace(CRASH, kind=Kind.LOST))
    assert list(heal([first, down("b"), third]).settings) == ["a", "x", "c"]
    with pytest.raises(Refusal, match="no spare"):
        heal([first, down("b"), third], "")


def test_one_of_two_replaces_the_master_only_by_force():
    views = [down("a"), job_views(State.LOST, "ab", replace(CRASH, kind=Kind.LOST, host="a"))[1]]
    with pytest.raises(Refusal, match="job_force"):
        heal(views)
    assert list(heal(views, force=True).settings) == ["x", "b"]


def test_a_host_is_passed_over_from_its_second_failure_while_a_spare_exists():
    once = job_views(State.FAILED, cause=CRASH)
    past = (PastAttempt(0, State.FAILED, CRASH, origin="old"),)
    twice = [replace(view, history=past) for view in once]
    assert list(heal(once).settings) == list(heal(twice, "").settings) == ["a", "b", "c"]
    assert heal(twice).regrouping.passed_over == {"b": "caused 2 failures; x took its place"}


def test_heals_are_capped():
    with pytest.raises(Refusal, match="heal_max"):
        heal(job_views(State.FAILED, cause=CRASH, heals=3))


def test_a_value_that_the_master_would_overrule_is_refused_but_does_not_keep_a_job_from_being_healed():
    views, request = job_views(State.FAILED, cause=CRASH), replace(REQUEST, same_everywhere=("job_no_retry_codes",))
    differing = [*probes(views)[:2], probes(views, replace(SETTINGS, no_retry_codes=(3,)))[2]]

    with pytest.raises(Refusal, match=r"c: job_no_retry_codes is \(3,\) there, but \(\) on a"):
        admit(differing, request)
    assert admit(differing, replace(request, heal=heal(views))).launch.heals == 1


def test_a_job_whose_only_verdict_is_damaged_is_healed_only_by_force():
    views = [replace(view, alive=False, damage="record.json is damaged") for view in job_views(State.RUNNING, "a")]

    with pytest.raises(Refusal, match="whether the job succeeded"):
        heal(views)
    assert list(heal(views, force=True).settings) == ["a"]


def test_a_running_attempt_is_timed_on_its_nodes_clock():
    views = [replace(v, clock=1090, record=replace(v.record, started_at=1000)) for v in job_views(State.RUNNING)]

    assert " 1m30s " in describe_jobs({"run": merge(views)})
