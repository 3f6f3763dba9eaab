"""The gang's rules, under seeded random orders of events and in the cases that matter most."""

import random
from dataclasses import dataclass, field, replace

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.model import (
    Cause,
    Kind,
    Launch,
    Member,
    NodeStatus,
    State,
)
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._keeper.coordinator.gang import AWAIT_IMPORTS, Gang
from ansible_collections.muster.train.plugins.module_utils._keeper.protocol import (
    SLACK,
    Failure,
    Phase,
    Report,
    Step,
    Weight,
)

TICK = 0.5
LEASE = 6


def make_gang(count, **settings):
    members = tuple(Member(f"n{rank}", "127.0.0.1", "lo", 1) for rank in range(count))
    return Gang(Settings("job", lease=LEASE, **settings), Launch("l", "l", "ada", 1, members, 1, 2), 0)


@dataclass
class Node:
    """A keeper that obeys late, and whose clock is its own."""

    host: str
    skew: float
    joins_at: float
    attempt: int = 1
    phase: Phase = Phase.WAITING
    state: State = State.PENDING
    failure: Failure | None = None
    stop: bool = False
    cut_until: float = 0
    lease_end: float = float("inf")
    finished: set = field(default_factory=set)

    @property
    def has_ranks(self):
        return self.phase in (Phase.STARTING, Phase.RUNNING)

    def end_ranks(self, state):
        self.phase, self.state = Phase.DONE, state

    def obey(self, order):
        if order.attempt > self.attempt:
            assert not self.has_ranks
            self.attempt, self.phase, self.state, self.failure = order.attempt, Phase.WAITING, State.PENDING, None
        if order.step >= Step.HALT or self.stop:
            if self.phase < Phase.DONE:
                self.end_ranks(State.STOPPED)
            elif order.step >= Step.SWEEP:
                self.phase = Phase.CLEAR
        elif self.phase < (Phase.READY if order.step is Step.GATHER else Phase.RUNNING):
            self.phase = Phase(self.phase + 1)

    def report(self, done_file):
        node = NodeStatus(self.host, 0, self.state)
        return Report(self.attempt, self.phase, node, self.failure, examined=True, done_file=done_file, stop=self.stop)


class World:
    def __init__(self, seed, skew=0.0):
        self.chance = chance = random.Random(seed)
        self.wants_done_file = chance.random() < 0.3
        self.max_restarts = chance.choice([0, 1, 4])
        count = chance.randint(1, 5)
        self.gang = make_gang(
            count,
            max_restarts=self.max_restarts,
            done_file="done" * self.wants_done_file,
            max_continuations=3,
            start_timeout=20,
            stall_timeout=chance.choice([0, 15]),
        )
        joins = [0, *(chance.choice([0, 1, 4, 4, 4, 9, 999]) for _ in range(count - 1))]
        self.nodes = [Node(f"n{rank}", skew * rank * (-1) ** rank, at) for rank, at in enumerate(joins)]
        self.now, self.done_file, self.stop_heard_in, self.joined, self.failed = 0.0, False, None, set(), set()

    def run(self):
        """Yield after every tick, until the gang has ended."""
        while self.gang.order.step is not Step.END:
            self.now += TICK
            assert self.now < 3000, "the gang never ended"
            for node in self.chance.sample(self.nodes, len(self.nodes)):
                if self.now >= node.joins_at:
                    self.befall(node)
                    self.exchange(node)
            self.gang.decide(self.now)
            yield self.gang.order

    def befall(self, node):
        roll, cut = self.chance.random(), self.chance.choice([1, 4, LEASE, 30])
        if node.has_ranks and self.now > node.lease_end:
            node.end_ranks(State.STOPPED)
            node.failure = Failure(Cause(Kind.LOST, "lease", node.host), Weight.LATE, self.now + node.skew)
        elif node.phase is Phase.RUNNING and roll < 0.03:
            node.end_ranks(State.FAILED)
            weight = self.chance.choice([Weight.PRIMARY, Weight.COLLATERAL])
            node.failure = Failure(Cause(Kind.EXIT, "crash", node.host), weight, self.now + node.skew)
            self.failed.add(node.attempt)
        elif node.phase is Phase.RUNNING and roll < 0.2:
            node.end_ranks(State.SUCCEEDED)
            node.finished.add(node.attempt)
            self.done_file |= roll < 0.08
        elif roll > 0.998:
            node.stop = True
        elif roll > 0.99 and node is not self.nodes[0]:
            node.cut_until = self.now + cut

    def exchange(self, node):
        if self.now < node.cut_until:
            return
        self.joined.add(node.host)
        self.gang.beat(node.host, node.attempt, 0, self.now)
        self.gang.hear(node.report(self.done_file), self.now + node.skew, self.now)
        if node.stop and self.stop_heard_in is None:
            self.stop_heard_in = self.gang.order.attempt
        node.lease_end = self.gang.lease_end
        if self.chance.random() < 0.7:
            node.obey(self.gang.order)


SEEDS = range(1500)


def test_ranks_of_two_attempts_never_live_together():
    for seed in SEEDS:
        world = World(seed)
        for order in world.run():
            assert {node.attempt for node in world.nodes if node.has_ranks} <= {order.attempt}, seed
        left = {node.host for node in world.nodes if node.has_ranks}
        assert left <= set(order.outcome.unconfirmed), seed
        assert all(node.lease_end <= world.now + LEASE + SLACK for node in world.nodes if node.has_ranks), seed


def test_no_rank_starts_before_every_member_is_claimed():
    for seed in SEEDS:
        world = World(seed)
        for _order in world.run():
            assert len(world.joined) == len(world.nodes) or not any(node.has_ranks for node in world.nodes), seed


def test_a_stop_is_final():
    stopped = 0
    for seed in SEEDS:
        world = World(seed)
        for order in world.run():
            assert world.stop_heard_in is None or (order.attempt == world.stop_heard_in and order.step >= Step.HALT)
        if world.stop_heard_in:
            stopped += 1
            assert order.outcome.state in (State.STOPPED, State.SUCCEEDED), seed
    assert stopped > 50


def test_success_takes_every_member_and_the_done_file():
    states = set()
    for seed in SEEDS:
        world = World(seed)
        *_, order = world.run()
        states.add(order.outcome.state)
        if order.outcome.state is State.SUCCEEDED:
            assert all(order.attempt in node.finished for node in world.nodes), seed
            assert world.done_file or not world.wants_done_file, seed
        assert len(world.failed) <= world.max_restarts + 1, seed
    assert states == {State.SUCCEEDED, State.FAILED, State.STOPPED, State.LOST}


def test_no_decision_rests_on_another_machines_clock():
    for seed in SEEDS[:500]:
        assert list(World(seed).run()) == list(World(seed, skew=2.0**20).run()), seed


class Script:
    """Drives a gang of three by hand."""

    def __init__(self, **settings):
        self.gang, self.now = make_gang(3, **settings), 0.0

    def tell(self, hosts, phase, state=State.STOPPED, *, progress=0, **fields):
        for host in hosts.split():
            attempt = self.gang.order.attempt
            self.gang.beat(host, attempt, progress, self.now)
            self.gang.hear(Report(attempt, phase, NodeStatus(host, 0, state), **fields), self.now, self.now)
        return self.gang.decide(self.now)

    def start(self):
        """Returns how long the gang made its members wait."""
        began = self.now
        while self.tell("n0 n1 n2", Phase.READY).step is Step.GATHER:
            self.now += TICK
        assert self.tell("n0 n1 n2", Phase.RUNNING).settled
        return self.now - began

    def fail(self, host, weight=Weight.PRIMARY, age=0, **cause):
        failure = Failure(replace(Cause(Kind.EXIT, "crash", host), **cause), weight, self.now - age)
        return self.tell(host, Phase.DONE, State.FAILED, failure=failure)

    def clear(self, state=State.STOPPED):
        return self.tell("n0 n1 n2", Phase.CLEAR, state)


def test_a_quiet_death_is_blamed_though_its_peers_fail_first():
    script = Script()
    script.start()
    assert script.fail("n0", Weight.COLLATERAL).step is Step.RUN
    script.now += 1
    script.fail("n2")
    assert script.clear().outcome.cause.host == "n2"


def test_a_broken_gpu_is_blamed_though_a_peer_has_raised_an_error_of_its_own_first():
    script = Script()
    script.start()
    script.fail("n0", reason="exception", age=1)
    script.fail("n2", Weight.LATE, reason="gpu_ecc")
    assert script.clear().outcome.cause.host == "n2"


@pytest.mark.parametrize(("others", "origin"), [(["n1", "n2"], "program"), (["n1"], "node")])
def test_a_driver_that_fails_on_every_node_is_no_nodes_fault(others, origin):
    script = Script()
    script.start()
    script.fail("n0", reason="gpu_driver")
    assert script.tell("n1 n2", Phase.RUNNING).step is Step.RUN
    for host in others:
        script.fail(host, reason="gpu_driver")
    script.now += AWAIT_IMPORTS
    script.clear()
    cause = script.clear().outcome.cause
    assert (cause.origin, cause.blames_host) == (origin, origin == "node")


def test_of_two_crashes_the_older_is_blamed_though_its_report_comes_later():
    script = Script()
    script.start()
    script.fail("n1")
    script.fail("n2", age=1)
    assert script.clear().outcome.cause.host == "n2"


def test_a_job_that_keeps_dying_at_once_backs_off_and_is_given_up():
    script, waits = Script(max_restarts=40), []
    while script.gang.order.step is not Step.END:
        waits.append(script.start())
        script.fail("n1")
        script.clear()
    assert waits == [0, 0, 0, 5, 15, 45]
    assert "given up" in script.gang.order.outcome.cause.remedy


@pytest.mark.parametrize(
    ("weight", "cause"), [(Weight.FATAL, {"kind": Kind.FATAL}), (Weight.PRIMARY, {"exit_code": 3})]
)
def test_some_failures_are_never_retried(weight, cause):
    script = Script(max_restarts=5, no_retry_codes=(3,))
    script.start()
    script.fail("n1", weight, **cause)
    assert script.clear().outcome.state is State.FAILED


def test_going_on_has_its_own_cap():
    script = Script(done_file="done", max_continuations=2)
    while script.gang.order.step is not Step.END:
        script.start()
        order = script.clear(State.SUCCEEDED)
    assert (order.attempt, order.outcome.state, order.outcome.cause.kind) == (3, State.FAILED, Kind.UNFINISHED)


def test_an_outage_within_the_lease_is_neither_a_loss_nor_a_stall():
    script = Script(stall_timeout=5)
    script.start()
    while script.now < LEASE:
        script.now += TICK
        script.tell("n0 n1", Phase.RUNNING)
    assert script.tell("n2", Phase.RUNNING).step is Step.RUN


def test_start_up_has_its_own_time_until_the_first_progress():
    script = Script(stall_timeout=2, stall_startup_timeout=50)
    script.start()
    script.now += 40
    assert script.tell("n0 n1 n2", Phase.RUNNING).step is Step.RUN
    script.tell("n1", Phase.RUNNING, progress=1)
    script.now += 2.5
    script.tell("n1", Phase.RUNNING, progress=1)
    assert script.gang.order.step is Step.EXAMINE


def test_a_process_that_outlasts_sigkill_prevents_a_restart():
    script = Script(max_restarts=5)
    script.start()
    script.fail("n1")
    script.tell("n0 n1", Phase.CLEAR)
    outcome = script.tell("n2", Phase.STUCK).outcome
    assert (outcome.state, outcome.unconfirmed) == (State.LOST, ("n2",))


@pytest.mark.parametrize(("still_heard", "blamed"), [("n0", "n0"), ("n0 n1", "n2")])
def test_a_master_that_hears_from_no_worker_blames_itself(still_heard, blamed):
    script = Script()
    script.start()
    script.now += LEASE + SLACK + TICK
    script.tell(still_heard, Phase.RUNNING)
    outcome = script.tell(still_heard, Phase.CLEAR).outcome
    assert (outcome.state, outcome.cause.host) == (State.LOST, blamed)
