"""What the agents put in the place of a launch that has ended."""

from dataclasses import replace

import pytest

from ansible_collections.muster.train.plugins.module_utils._agent.placement.contacts import Contacts
from ansible_collections.muster.train.plugins.module_utils._agent.placement.healing import Aftermath
from ansible_collections.muster.train.plugins.module_utils._agent.placement.lead import Lead
from ansible_collections.muster.train.plugins.module_utils._agent.placement.ledger import Ledger
from ansible_collections.muster.train.plugins.module_utils._agent.placement.protocol import (
    Act,
    Bulletin,
    Cue,
    Decree,
    KeeperState,
    Offer,
    Stage,
)
from ansible_collections.muster.train.plugins.module_utils._job.addressing import Address, Candidate
from ansible_collections.muster.train.plugins.module_utils._job.model import (
    Cause,
    Kind,
    Launch,
    Member,
    Outcome,
    Peer,
    State,
)
from ansible_collections.muster.train.plugins.module_utils._job.record import Fence
from ansible_collections.muster.train.plugins.module_utils._job.roster import Hello
from ansible_collections.muster.train.plugins.module_utils._job.self_healing import is_quorum, size_for
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings


def launch_of(hosts, **fields):
    members = tuple(Member(host, host, "eth0", 1) for host in hosts)
    return Launch("l", "l", "ada", 1, members, 1, 2, standbys=(Peer("a", "a", 3),), full_size=len(hosts), **fields)


def failed(host, reason=None, kind=Kind.EXIT):
    return Outcome(State.FAILED, Cause(kind, "it failed", host, reason=reason))


LOST = Outcome(State.LOST, Cause(Kind.LOST, "it was silent", "b"))


def heard_from(reached, launch, state, unfit=""):
    heard = {}
    for host in reached:
        node = Candidate(host, (Address("eth0", f"10.0.0.{ord(host)}", 24), Address("lo", "127.0.0.1", 8)), host)
        offer = Offer("", unfit="in use") if host in unfit else Offer("", (), locked=(), hello=Hello(node))
        heard[host] = Bulletin(Peer(host, host, 3), 1, {"": state(host)} if host in launch.hosts else {}, offer)
    return heard


def aftermath(reached, outcome=LOST, current=None, unfit="", fences=None, restarts=0, used=0, **options):
    """The members are a, b and c. Other letters are spares."""
    current = current or started(launch_of("abc"))

    def state(host):
        fence = (fences or {}).get(host, Fence())
        return KeeperState(Stage.ENDED, Cue(1, ""), attempt=4, restarts=used, outcome=outcome, fence=fence)

    settings = Settings("job", "torchrun", max_restarts=restarts, options=options)
    return Aftermath(current, settings, heard_from(reached, current.launch, state, unfit), 0)


def successor(*arguments, **options):
    return aftermath(*arguments, **options).heal("a")[1]


def started(launch, **fields):
    return Decree(Act.STARTED, launch, **fields)


def hosts(decree):
    return None if decree.outcome else "".join(decree.launch.hosts)


@pytest.mark.parametrize(
    ("members", "reached", "is_enough"),
    [("ab", "a", True), ("ab", "b", False), ("abc", "a", False), ("abc", "bc", True), ("abcd", "cd", False)],
)
def test_a_quorum_is_a_majority_or_the_masters_half(members, reached, is_enough):
    assert is_quorum(launch_of(members), reached) is is_enough


@pytest.mark.parametrize(
    ("options", "sizes"),
    [
        ({}, [0, 0, 0, 4, 4]),
        ({"job_min_nodes": 2}, [0, 2, 3, 4, 4]),
        ({"job_node_counts": [1, 2]}, [1, 2, 2, 4, 4]),
        ({"job_node_counts": [1, 2], "job_min_nodes": 2}, [0, 2, 2, 4, 4]),
    ],
)
def test_the_size_is_the_largest_allowed_and_never_more_than_the_launch_had(options, sizes):
    settings = Settings("job", "torchrun", options=options)
    assert [size_for(available, launch_of("abcd"), settings) for available in range(1, 6)] == sizes


def test_the_first_fit_spare_takes_the_rank_and_the_attempts_go_on_counting():
    launch = successor("acxyz", unfit="x").launch
    assert (launch.hosts, launch.first_attempt, launch.self_heals) == (("a", "y", "c"), 5, 1)
    assert (launch.passed_over, launch.faulty) == ({"b": "was unreachable; y took its place"}, ())


def test_a_member_whose_keeper_alone_was_lost_keeps_its_rank():
    assert hosts(successor("abcx")) == "abc"


def test_a_job_shrinks_around_its_old_members_before_it_takes_a_spare():
    current = started(launch_of("abcd"))
    assert hosts(successor("adx", current=current, job_node_counts=[2])) == "ad"
    assert hosts(successor("adx", current=current, job_min_nodes=2)) == "axd"


def test_without_a_spare_the_job_ends_and_says_why():
    outcome = successor("ac").outcome
    assert (outcome.state, outcome.cause.host) == (State.LOST, "b")
    assert "b: the node is unreachable, and no spare is left" in outcome.cause.remedy


@pytest.mark.parametrize(
    ("reason", "restarts", "after"), [("gpu_ecc", 1, "abc"), ("gpu_ecc", 0, None), ("gpu_lost", 1, None)]
)
def test_without_a_spare_a_faulty_node_is_kept_as_far_as_a_restart_would_keep_it(reason, restarts, after):
    assert hosts(successor("abc", failed("b", reason), restarts=restarts)) == after


def test_a_full_disk_puts_out_one_node_and_a_gpu_fault_every_node_that_has_one():
    for reason, after in (("disk_full", None), ("gpu_ecc", "axy")):
        first = successor("abcxy", failed("b", reason))
        assert (hosts(first), first.launch.faulty) == ("axc", ("b",))
        assert hosts(successor("axcy", failed("c", reason), first)) == after


def test_starts_that_keep_failing_and_job_max_heals_end_the_job():
    current = started(launch_of("abc"), failed_starts=2)
    assert "3 starts in a row" in successor("abcx", failed("b", kind=Kind.START), current).outcome.cause.remedy
    current = replace(current, launch=launch_of("abc", self_heals=2))
    assert "job_max_heals" in successor("abcx", current=current, job_max_heals=2).outcome.cause.remedy


def test_the_ranks_wait_for_the_earliest_known_end_of_a_doubted_members_lease_and_for_no_other():
    fences = {"a": Fence(60), "c": Fence(50)}
    assert successor("acx", fences=fences).hold == 50
    assert successor("acx", fences={**fences, "a": Fence(60, {"b": 2})}).hold == 2
    assert successor("abcx", fences=fences).hold == 0


def test_a_heal_hands_on_the_restarts_that_the_job_has_used():
    assert successor("acx", restarts=3, used=2).launch.restarts == 2
    assert successor("abc", failed("b", "gpu_ecc"), restarts=3, used=2).launch.restarts == 3
    assert hosts(successor("abc", failed("b", "gpu_ecc"), restarts=3, used=3)) is None


@pytest.mark.parametrize(("unfit", "reason"), [("", "growth"), ("a", None)])
def test_a_job_is_stopped_to_grow_only_if_all_its_members_are_fit(unfit, reason):
    launch = replace(launch_of("ab"), full_size=3)
    ledger = Ledger(launch, None, (), 60)
    ledger.add(started(launch), 0)
    lead = Lead(ledger, Settings("job", options={"job_min_nodes": 2}), Contacts(launch.standbys[0]), None, 0)
    for now in range(10):
        lead.turn(heard_from("abx", launch, lambda _host: KeeperState(Stage.RUNNING, settled=True), unfit), now)
    assert (lead.direction.abort and lead.direction.abort.reason) == reason


def test_a_run_that_fails_alike_on_three_nodes_is_given_up_and_they_are_not_blamed():
    ledger, decree = Ledger(launch_of("abcd"), None, (), 60), started(launch_of("a"))
    for host in "abc":
        current = replace(decree, launch=replace(decree.launch, members=launch_of(host).members))
        ended = aftermath(host, failed(host, kind=Kind.START), current)
        decree = ended.requeue(room=1) or ended.close("a")
        ledger.add(decree, 0)
    assert [each.act for each in ledger.log] == [Act.REQUEUE, Act.REQUEUE, Act.CLOSE]
    assert (decree.launch.passed_over, ledger.out) == ({}, {})


@pytest.mark.parametrize(
    ("outcome", "room", "again"),
    [
        (failed("b", "gpu_ecc"), 1, True),
        (failed("b", "gpu_ecc"), 0, False),
        (failed("b", "exception"), 1, False),
        (LOST, 1, False),
    ],
)
def test_a_run_goes_back_in_line_for_a_fault_of_its_node_if_there_is_another(outcome, room, again):
    assert bool(aftermath("abc", outcome).requeue(room)) is again


def test_a_heal_keeps_the_most_of_the_time_limit_that_any_member_has_counted():
    current, ran = started(launch_of("abc", ran=100)), {"a": 160, "c": 190}
    heard = heard_from("acd", current.launch, lambda host: KeeperState(Stage.ENDED, outcome=LOST, ran=ran[host]))

    assert Aftermath(current, Settings("job"), heard, 0).heal("a")[1].launch.ran == 190


@pytest.mark.parametrize(("lease", "redial"), [(5, 2), (60, 2), (1200, 40)])
def test_a_quiet_connection_is_dialled_again_before_its_agent_counts_as_away(lease, redial):
    ledger = Ledger(launch_of("abc"), None, (), lease)
    assert ledger.beat < ledger.redial == redial < ledger.silence
