from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.muster.train.plugins.module_utils._job.model import Member
from ansible_collections.muster.train.plugins.module_utils._node.echo import Echo
from ansible_collections.muster.train.plugins.module_utils._operations.preflight.all_reduce import Timing, Timings
from ansible_collections.muster.train.plugins.module_utils._operations.preflight.reach import Miss, Peer, Reached
from ansible_collections.muster.train.plugins.plugin_utils._preflight import layout, links, narrowing
from ansible_collections.muster.train.plugins.plugin_utils._preflight.model import AllReducePlan

EPHEMERAL, FIXED = 40001, 29500


def names(count):
    return [f"n{number}" for number in range(count)]


@st.composite
def one_among(draw, least=3):
    hosts = names(draw(st.integers(least, 40)))
    return hosts, draw(st.sampled_from(hosts))


def drilled(hosts, seconds):
    """`seconds` gives a group's time, or None if it fails."""
    all_reduce = AllReducePlan("nccl", 1, 60, tuple(layout.rounds(hosts)))
    timings = {
        host: Timings(
            tuple(Timing(g.round, seconds(g.hosts), "boom") for g in all_reduce.groups if host in g.hosts), ""
        )
        for host in hosts
    }
    return narrowing.narrow(
        narrowing.trials(all_reduce, {host: Member(host, "", "", 8) for host in hosts}, timings), 50
    )


def blamed(findings):
    return [finding.hosts for finding in findings]


@given(st.integers(1, 256))
def test_no_node_is_in_two_groups_at_once_and_five_rounds_suffice(count):
    groups = layout.rounds(names(count))
    assert set(Counter((group.round, host) for group in groups for host in group.hosts).values()) == {1}
    assert groups[-1].round < 5
    assert groups[-1].hosts == tuple(names(count))


def test_ranks_follow_each_other_where_nodes_have_different_counts():
    members = {host: Member(host, f"address of {host}", "", procs) for host, procs in (("a", 2), ("b", 8), ("c", 4))}
    seat = layout.schedule_of("c", members, AllReducePlan("nccl", 1, 60, tuple(layout.rounds(list(members))))).seats[-1]
    assert (seat.address, seat.first_rank, seat.world_size) == ("address of a", 10, 14)


@given(one_among(), st.sampled_from([None, 5.0]))
def test_a_node_that_fails_or_is_slow_with_others_is_named_alone(case, seconds):
    hosts, odd = case
    assert blamed(drilled(hosts, lambda group: seconds if odd in group and group[1:] else 1)) == [(odd,)]


@given(one_among(least=2), st.sampled_from([None, 5.0]))
def test_a_node_that_fails_or_is_slow_by_itself_is_named_once(case, seconds):
    hosts, odd = case
    assert blamed(drilled(hosts, lambda group: seconds if odd in group else 1)) == [(odd,)]


@pytest.mark.parametrize(
    ("count", "fails", "expected"),
    [
        (6, lambda group: False, []),
        (6, lambda group: {"n1", "n2"} <= set(group), [("n1", "n2")]),
        (2, lambda group: len(group) == 2, [("n0", "n1")]),
        (4, lambda group: len(group) > 1, [("n0", "n1", "n2", "n3")]),
        (4, lambda group: len(group) > 2, [("n0", "n1", "n2", "n3")]),
    ],
)
def test_no_single_node_is_named_without_evidence(count, fails, expected):
    assert blamed(drilled(names(count), lambda group: None if fails(group) else 1)) == expected


def test_a_node_whose_program_never_came_to_a_round_is_told_by_its_last_words():
    all_reduce, members = AllReducePlan("gloo", 1, 60, tuple(layout.rounds(["a"]))), {"a": Member("a", "", "", 1)}
    tried = narrowing.trials(all_reduce, members, {"a": Timings((), "ImportError: libcudnn.so.9")})
    assert "libcudnn.so.9" in narrowing.narrow(tried, 50)[0].summary


def called(hosts, is_blocked):
    peers = [Peer(host, "", "", (EPHEMERAL, FIXED)) for host in hosts]
    calls = [(to, port) for to in hosts for port in (EPHEMERAL, FIXED)]
    reached = {
        by: Reached(tuple(Miss(to, port, "timed out") for to, port in calls if to != by and is_blocked(by, to, port)))
        for by in hosts
    }
    return list(links.blame(peers, reached))


@given(one_among(), st.sampled_from(["in", "out", "both"]))
def test_a_firewall_in_either_direction_is_laid_to_its_node(case, way):
    hosts, odd = case
    found = called(hosts, lambda by, to, _port: (to == odd and way != "out") or (by == odd and way != "in"))
    assert blamed(found) == [(odd,)]
    assert "on any port (timed out)" in found[0].summary


def test_one_broken_pair_names_both_ends_and_the_kind_of_port():
    (found,) = called(names(4), lambda *call: call == ("n3", "n1", EPHEMERAL))
    assert (found.hosts, found.summary) == (("n1",), "cannot be reached from n3 on an ephemeral port (timed out)")


def test_the_wrong_clock_may_be_the_masters_and_a_slow_answer_is_no_skew():
    echoes = {"master": Echo(), "a": Echo(offset=5), "b": Echo(offset=5), "far": Echo(offset=7, doubt=2.5)}
    skews = links.skews({host: Reached((), echo) for host, echo in echoes.items()})
    (found,) = links.wrong_clocks(skews, 1)
    assert (found.hosts, found.summary) == (("master",), "its clock is 5.000 s ahead of the others")
