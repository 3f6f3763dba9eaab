"""From the ranks' sightings to a job's health, its suspects and the use of its time."""

from dataclasses import replace

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.health import Health, Suspect
from ansible_collections.muster.train.plugins.module_utils._job.model import Cause, Kind
from ansible_collections.muster.train.plugins.module_utils._keeper.coordinator.watch import Watch
from ansible_collections.muster.train.plugins.module_utils._keeper.protocol import Sighting, Wait

REDUCE = Wait("all_reduce", "world", 101)
WAITS = {"wait": REDUCE, "counts": {"world": 101}}
IN_DDP = {"in_backward": True, "idle_for": 26, "has_recorder": False}
SPINS = {"spins_for": 25, "has_recorder": False}
ON_GPU = {"spins_for": 25, "wait": Wait("a collective"), "finished": {"world": 97}}
AHEAD = {"counts": {"world": 101}}
TIMEOUT = Cause(Kind.EXIT, "rank 0 timed out", host="n0", rank=0, reason="collective_timeout")


def ranks(*changes, **common):
    usual = Sighting(0, "train (a.py:1)", {"world": 100}, {"world": len(changes)}, has_recorder=True, work=(0.7,) * 3)
    return [replace(usual, rank=rank, **{**common, **own}) for rank, own in enumerate(changes)]


def show(watch, sightings, now):
    for each in sightings:
        watch.hear(f"n{each.rank}", (each,), now)
    watch.judge(now)
    health = watch.watched.health if watch.watched else Health()
    return health.verdict.value, [each.rank for each in health.suspects]


def in_group(name, operation="all_reduce"):
    return {"wait": Wait(operation, name, 1), "sizes": {"world": 4, name: 2}}


@pytest.mark.parametrize(
    ("seen", "verdict", "suspects", "words"),
    [
        ([WAITS, {}, WAITS], "hung", [1], "has not reached the collective"),
        ([WAITS, WAITS, {"trouble": "loader"}], "hung", [2], "data loader"),
        ([WAITS, {"trouble": "silent"}, {"trouble": "io"}], "hung", [2], "stuck in I/O"),
        ([WAITS, {"trouble": "ended"}], "hung", [1], "has ended"),
        ([WAITS, WAITS, {"wait": Wait("broadcast", "world", 101)}], "hung", [2], "is in broadcast"),
        ([WAITS, {"wait": Wait("broadcast", "world", 101)}], "hung", [0, 1], "different collectives"),
        ([WAITS, WAITS, WAITS, in_group("pair")], "hung", [3], "of another group"),
        ([WAITS, WAITS, WAITS], "hung", [], "the network"),
        ([WAITS, WAITS, {"wait": Wait("all_gather", "world", 102)}], "hung", [], "the network"),
        ([WAITS, WAITS, in_group("pair"), in_group("pair")], "hung", [], "the network"),
        ([WAITS, in_group("pair"), {}, WAITS], "hung", [2], "has not reached"),
        ([{"trouble": "io", "idle_for": 30}] * 2, "hung", [0, 1], "no rank moves"),
        ([{"occupation": "checkpointing", "idle_for": 30}, WAITS], "unknown", [0], "checkpoint"),
        ([{"occupation": "checkpointing", "still_for": 130}, WAITS], "hung", [0], "checkpoint"),
        ([{"occupation": "evaluating"}, WAITS], "unknown", [0], "is evaluating"),
        ([{"occupation": "compiling"}] * 2, "unknown", [], "no rank waits"),
        ([{"counts": {}}, {"counts": {"world": 1}, "wait": Wait("barrier")}], "unknown", [0], "has not reached"),
        ([{**WAITS, "sizes": {"world": 3}}] * 2, "unknown", [], "paused"),
        ([{"counts": {"world": 101}, "has_recorder": False}, {"has_recorder": False}], "hung", [1], "not reached"),
        ([IN_DDP, IN_DDP, {"wait": Wait("broadcast"), "has_recorder": False}], "hung", [2], "is in broadcast"),
        ([{"wait": Wait("send")}, {"wait": Wait("recv")}, {"wait": Wait("recv")}], "hung", [], "the network"),
        ([ON_GPU] * 3, "hung", [], "the network"),
        ([ON_GPU, ON_GPU, {**ON_GPU, "wait": Wait("barrier"), "where": "b", **AHEAD}], "hung", [], "the network"),
        ([ON_GPU, {**ON_GPU, "finished": {"world": 96}}, ON_GPU], "hung", [1], "its GPU or its link has stalled"),
        ([ON_GPU, {**ON_GPU, "finished": {"world": 98}, **AHEAD}, ON_GPU], "hung", [], "the network"),
        ([ON_GPU, {**ON_GPU, **AHEAD}, ON_GPU], "hung", [1], "has begun more collectives"),
        ([{**ON_GPU, **AHEAD}, {**ON_GPU, "wait": None}, {**ON_GPU, **AHEAD}], "hung", [1], "has not reached"),
        ([SPINS] * 3, "hung", [], "the network"),
        ([{**SPINS, **AHEAD}, SPINS, {**SPINS, **AHEAD}], "hung", [1], "has not reached"),
        ([SPINS, {**SPINS, **AHEAD}, SPINS], "hung", [1], "has begun more collectives"),
        ([SPINS, {"has_recorder": False, "trouble": "silent"}, {**SPINS, **AHEAD}], "hung", [1], "Python's lock"),
        ([SPINS, {"has_recorder": False}], "unknown", [], "no rank waits"),
        ([{**SPINS, "occupation": "compiling"}] * 2, "unknown", [], "no rank waits"),
        ([{"spins_for": 25}] * 2, "unknown", [], "no rank waits"),
        ([{"spins_for": 125}] * 2, "hung", [0, 1], "no rank moves"),
    ],
)
def test_the_kinds_of_hang_are_told_apart_from_each_other_and_from_long_work(seen, verdict, suspects, words):
    watch = Watch()
    assert show(watch, ranks(*seen, quiet_for=20), 1)[0] != "hung"
    assert show(watch, ranks(*seen, quiet_for=26), 7) == (verdict, suspects)
    assert words in str(watch.watched.health)


@pytest.mark.parametrize(
    ("seen", "suspects"),
    [
        ([{"counts": {}, "sizes": {}, "wait": Wait("init_process_group")}] * 2, []),
        ([{"counts": {"world": 0}, "wait": Wait("all_reduce")}] * 2, []),
        ([{"counts": {"world": 1}, "has_recorder": False}] * 2, []),
        ([{"counts": {"world": 0}, "wait": Wait("a collective")}, {"counts": {"world": 0}}], [1]),
    ],
)
def test_a_first_collective_may_take_two_minutes_though_the_ranks_spin(seen, suspects):
    watch = Watch()
    for seconds, verdict in ((100, "unknown"), (125, "hung")):
        sightings = ranks(*seen, world=2, quiet_for=seconds, still_for=seconds, spins_for=seconds)
        assert show(watch, sightings, seconds) == (verdict, suspects)


def test_a_node_that_is_not_heard_from_does_not_keep_the_job_healthy():
    watch = Watch()
    assert show(watch, ranks({}, {}), 1) == ("healthy", [])
    assert show(watch, ranks(WAITS, {}, quiet_for=30)[:1], 31) == ("hung", [1])


@pytest.mark.parametrize(
    ("shares", "suspects"),
    [
        ([(0.7,) * 3, (0.93,) * 3, (0.7,) * 3], [1]),
        ([(0.7,) * 3, (0.93,) * 3], [1]),
        ([(0.7,) * 3, (0.7,) * 3, (0.93,) * 3, (0.93,) * 3], [2, 3]),
        ([(0.7,) * 3, (0.7, 1, 1), (0.7,) * 3], []),
        ([(0.1, None, 0.1), (1, None, 1)], []),
        ([(0.7,) * 3, (0.8,) * 3], []),
    ],
)
def test_a_straggler_works_more_than_its_peers_in_every_period(shares, suspects):
    assert show(Watch(), ranks(*({"work": own} for own in shares)), 1) == ("slow" if suspects else "healthy", suspects)


def test_a_straggler_is_placed_where_it_differs_and_stays_named_until_it_has_caught_up():
    watch, usual = Watch(), {"places": {"forward": 0.7}}
    show(watch, ranks(usual, {"work": (0.93,) * 3, "places": {"forward": 0.7, "load": 0.23}}), 1)
    assert watch.watched.health.suspects[0].where == "load"
    assert show(watch, ranks(usual, {"work": (0.93, 0.93, 0.8)}), 3) == ("slow", [1])
    assert show(watch, ranks(usual, {"work": (0.93, 0.8, 0.7)}), 5) == ("healthy", [])


def test_a_timeout_is_blamed_on_the_rank_that_was_missing_and_else_on_no_host():
    ended = {"trouble": "ended", "counts": {"world": 101}}
    watch = Watch()
    show(watch, ranks(ended, WAITS, {}), 1)
    cause = watch.explain_timeout(TIMEOUT)
    assert (cause.host, cause.rank, cause.reason, cause.blames_host) == ("n2", 2, "collective_timeout", True)

    show(watch, ranks(ended, WAITS, {"wait": REDUCE}), 3)
    assert not watch.explain_timeout(TIMEOUT).blames_host


def test_a_stall_names_a_rank_only_if_the_collectives_have_stopped_too():
    watch, stall = Watch(), Cause(Kind.STALL, "no progress for 60 s")
    show(watch, ranks(WAITS, {}), 1)
    assert watch.explain_stall(stall) is None
    show(watch, ranks(WAITS, {}, quiet_for=60), 61)
    assert watch.explain_stall(stall).rank == 1


def test_every_second_is_put_to_one_use():
    watch, now, count = Watch(), 0, 0
    phases = [(20, False, {}), (100, True, {}), (40, False, {"occupation": "checkpointing"}), (50, True, {})]
    for seconds, advances, first in [*phases, (60, False, {})]:
        for second in range(seconds):
            now, count = now + 1, count + 10 * advances
            second_rank = {"wait": REDUCE} if count and not advances else {}
            show(watch, ranks(first, second_rank, counts={"world": count}, quiet_for=0 if advances else second), now)
    watch.close(now, has_stalled=False)

    assert watch.watched.spent == pytest.approx({"startup": 20, "training": 150, "waiting": 40, "hangs": 60}, abs=2)
    (spell,) = watch.watched.spells
    assert (spell.verdict, spell.hosts) == ("hung", ("n0",))
    assert (spell.began, spell.ended) == pytest.approx((210, 270), abs=2)


def test_a_breakpoint_explains_a_timeout_and_its_time_is_no_hang_afterwards():
    watch, waiting = Watch(), ranks(WAITS, {}, quiet_for=300)
    assert show(watch, ranks({}, {}), 1) == ("healthy", [])
    watch.hold([Suspect("n1", 1, "train (a.py:7)", "waits at a breakpoint")], 300)
    cause = watch.explain_timeout(TIMEOUT)
    assert (watch.watched.health.verdict.value, cause.kind, cause.host) == ("paused", Kind.FATAL, "n1")

    assert show(watch, waiting, 302) == ("healthy", [])
    assert show(watch, waiting, 330) == ("hung", [1])
