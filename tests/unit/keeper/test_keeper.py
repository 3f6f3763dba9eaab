"""Keeper, supervisor and attempt together, on a fake clock."""

import os
import signal
from dataclasses import replace

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.addressing import Address
from ansible_collections.muster.train.plugins.module_utils._job.folder import JobFolder
from ansible_collections.muster.train.plugins.module_utils._job.merge import merge
from ansible_collections.muster.train.plugins.module_utils._job.model import Cause, Kind, State
from ansible_collections.muster.train.plugins.module_utils._job.record import NodeView, PastAttempt
from ansible_collections.muster.train.plugins.module_utils._keeper import keeper, outputs
from ansible_collections.muster.train.plugins.module_utils._keeper.protocol import BEAT, SLACK, Weight
from ansible_collections.muster.train.plugins.module_utils._keeper.ranks.startup import Startup
from ansible_collections.muster.train.plugins.module_utils._launchers.direct import Direct
from ansible_collections.muster.train.plugins.module_utils._node import gpus, network
from ansible_collections.muster.train.plugins.module_utils._node.gpu_processes import GpuProcess
from ansible_collections.muster.train.plugins.module_utils._node.gpus import Gpu
from ansible_collections.muster.train.plugins.module_utils._node.records import recorded_view

IDLE, BUSY = (Gpu("0", "GPU-a"),), (Gpu("0", "GPU-a", 7000, (GpuProcess(4242),)),)


def stop(node):
    node.loop.handlers[signal.SIGUSR1]()


def test_a_job_succeeds_and_each_last_record_has_every_node(cluster):
    nodes = cluster.start(3)
    cluster.await_run(1)
    assert (nodes[0].record().settled, nodes[0].record().output_shared) == (True, True)
    assert list(cluster.output.iterdir()) == []
    for node in nodes:
        node.ranks[1].exit(0)
    cluster.await_end()

    for node in nodes:
        record = node.record()
        assert record.output_shared
        assert (record.state, record.invocation.rank[0][-5:]) == (State.SUCCEEDED, "/true")
        assert [(each.host, each.state) for each in record.nodes] == [(f"n{n}", State.SUCCEEDED) for n in range(3)]


def test_no_rank_starts_while_a_member_is_absent(cluster):
    (master,) = cluster.start(absent=["n1"], start_timeout=10)
    assert 10 <= cluster.await_end() <= 11
    assert master.ranks[1].environ is None
    assert (master.record().outcome.cause.kind, master.record().outcome.cause.host) == (Kind.START, "n1")


def test_a_restart_waits_out_the_grace_of_a_stubborn_rank(cluster):
    master, worker = cluster.start(max_restarts=1, stop_grace=20)
    cluster.await_run(1)
    master.ranks[1].stubborn = True
    worker.ranks[1].exit(3)

    assert 20 <= cluster.pass_time(30, lambda: 2 in worker.ranks) <= 21
    assert (master.ranks[1].signals, master.ranks[1].alive) == ([signal.SIGTERM], False)
    cluster.await_run(2)
    outcome = master.record(1).outcome
    assert (outcome.cause.host, outcome.cause.exit_code, outcome.final) == ("n1", 3, False)


def test_exit_0_after_our_signal_is_no_success(cluster):
    nodes = cluster.start()
    cluster.await_run(1)
    for node in nodes:
        node.ranks[1].stubborn = True
    stop(nodes[1])
    cluster.pass_time(BEAT)
    for node in nodes:
        node.ranks[1].exit(0)
    cluster.await_end()
    assert [node.record().state for node in nodes] == [State.STOPPED] * 2


def test_a_frozen_worker_is_lost_after_its_lease(cluster):
    master, worker = cluster.start(lease=6)
    cluster.await_run(1)
    worker.loop.frozen = True
    assert 6 <= cluster.pass_time(20, lambda: master.ended) <= 6 + SLACK + 1
    assert (master.record().state, master.record().outcome.unconfirmed) == (State.LOST, ("n1",))


def test_a_member_that_joins_after_a_restart_catches_up(cluster):
    (master,) = cluster.start(absent=["n1"], max_restarts=1)
    master.keeper._attempt.failures.note(Cause(Kind.SIGNAL, "torchrun was killed"), Weight.PRIMARY, 0)
    assert cluster.pass_time(5, lambda: 2 in master.ranks) is not None
    cluster.add("n1")
    cluster.await_run(2)
    assert master.record().settled


@pytest.mark.parametrize(("freed", "state"), [(True, State.RUNNING), (False, State.FAILED)])
def test_a_restart_waits_for_gpu_memory(cluster, monkeypatch, freed, state):
    (node,) = cluster.start(1, gpus=IDLE, max_restarts=1)
    monkeypatch.setattr(gpus, "again", lambda *_asked: BUSY)
    cluster.await_run(1)
    node.ranks[1].exit(1)
    assert cluster.pass_time(100, lambda: cluster.runs(2)) is None

    monkeypatch.setattr(gpus, "again", lambda *_asked: IDLE if freed else BUSY)
    cluster.pass_time(25)
    assert node.record().state is state
    assert freed or "the GPUs were not free" in node.record().outcome.cause.summary


def test_memory_that_no_process_holds_delays_a_restart_and_does_not_refuse_it(cluster, monkeypatch):
    (node,) = cluster.start(1, gpus=IDLE, max_restarts=1)
    monkeypatch.setattr(gpus, "again", lambda *_asked: (Gpu("0", "GPU-a", 7000),))
    cluster.await_run(1)
    node.ranks[1].exit(1)
    assert cluster.pass_time(10, lambda: cluster.runs(2)) is None
    assert cluster.pass_time(10, lambda: cluster.runs(2)) is not None


def test_each_attempt_has_a_roster_of_its_own(cluster, monkeypatch):
    equipped = []
    monkeypatch.setattr(Direct, "equip", lambda engine: equipped.append(engine.plan.launch.master.address))
    master, worker = cluster.start(max_restarts=2)
    cluster.await_run(1)
    worker.ranks[1].exit(1)
    cluster.await_run(2)
    assert (worker.record().launch, equipped) == (replace(cluster.launch, restarts=1), [])

    cluster.addresses["n0"] = Address("lo2", "127.0.0.2", 8)
    monkeypatch.setattr(network, "is_free", lambda port: port != cluster.launch.port)
    worker.ranks[2].exit(1)
    cluster.await_run(3)
    launch, environ = master.record().launch, worker.ranks[3].environ
    assert (launch.master.address, launch.master.interface, worker.record().launch) == ("127.0.0.2", "lo2", launch)
    assert launch.port != cluster.launch.port
    assert (environ["MASTER_ADDR"], environ["MASTER_PORT"]) == ("127.0.0.2", str(launch.port))
    assert equipped == ["127.0.0.2"] * 2


def test_job_port_stays_though_it_is_taken(cluster, monkeypatch):
    (node,) = cluster.start(1, max_restarts=1, port=20001)
    cluster.await_run(1)
    monkeypatch.setattr(network, "is_free", lambda port: port != 20001)
    node.ranks[1].exit(1)
    cluster.await_run(2)
    assert node.ranks[2].environ["MASTER_PORT"] == "20001"


def test_a_network_that_has_gone_fails_the_restart_and_names_its_host(cluster):
    master, worker = cluster.start(max_restarts=1, network="lo")
    cluster.await_run(1)
    cluster.addresses["n1"] = Address("other", "127.0.0.2", 8)
    worker.ranks[1].exit(1)
    cluster.await_end()
    cause = master.record(2).outcome.cause
    assert (cause.kind, cause.host, master.record(1).outcome.cause.kind) == (Kind.START, "n1", Kind.EXIT)
    assert "no interface that is up matches lo" in cause.summary


def test_a_progress_file_that_changes_is_progress(cluster):
    (node,) = cluster.start(1, progress_file="progress", stall_timeout=5)
    cluster.await_run(1)
    for size in range(1, 5):
        (cluster.home / "progress").write_text("x" * size)
        cluster.pass_time(3)
    assert not node.ended
    cluster.await_end()
    assert node.record().outcome.cause.kind is Kind.STALL


def test_a_progress_file_that_hangs_does_not_make_the_job_lost(cluster):
    nodes = cluster.start(progress_file="progress")
    cluster.await_run(1)
    cluster.hang(outputs, "signature", lambda path: path.endswith("progress"))
    cluster.pass_time(30)
    assert cluster.runs(1)
    for node in nodes:
        node.ranks[1].exit(0)
    cluster.await_end()
    assert nodes[0].record().state is State.SUCCEEDED


def test_the_verdict_waits_for_a_done_file_that_hangs(cluster):
    nodes = cluster.start(done_file="done")
    cluster.await_run(1)
    (cluster.home / "done").touch()
    over = cluster.hang(outputs, "signature")
    for node in nodes:
        node.ranks[1].exit(0)
    assert cluster.pass_time(30, lambda: nodes[0].ended or 2 in nodes[0].ranks) is None

    over.set()
    assert nodes[0].keeper._supervisor._closing.wait(60)
    cluster.await_end()
    assert (nodes[0].record().attempt, nodes[0].record().state) == (1, State.SUCCEEDED)


@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (outputs, "signature"),
        (outputs.Outputs, "_prepare"),
        (Startup, "_stage"),
        (Direct, "processes"),
        (Direct, "rank_command"),
        (Direct, "rank_environ"),
        (Direct, "results"),
        (keeper, "abort_cause"),
        (network, "candidate"),
        (gpus, "of_job"),
    ],
)
def test_whichever_call_hangs_no_node_is_lost_and_a_stop_ends_the_job(cluster, owner, name):
    cluster.hang(owner, name)
    options = {"stage_source": str(cluster.home)} if name == "_stage" else {}
    master, worker = cluster.start(gpus=IDLE, max_restarts=1, done_file="done", options=options)
    cluster.pass_time(2)
    if cluster.runs(1):
        worker.ranks[1].exit(1)
    assert cluster.pass_time(15, lambda: master.ended or worker.ended) is None

    stop(master)
    cluster.await_end()
    assert [(node.record().state, node.record().outcome.unconfirmed) for node in (master, worker)] == [
        (State.STOPPED, ())
    ] * 2


def test_a_step_that_returns_after_the_attempt_has_ended_changes_nothing(cluster):
    over = cluster.hang(Startup, "_stage")
    (node,) = cluster.start(1, options={"stage_source": f"{cluster.home}/absent"})
    stop(node)
    cluster.await_end()
    over.set()
    assert node.keeper._attempt._preparing.wait(60)
    assert not os.path.exists(node.folder.socket)


def test_a_worker_that_is_held_up_while_it_changes_connections_is_not_lost(cluster):
    master, worker = cluster.start(lease=60)
    cluster.await_run(1)
    link = worker.keeper._link
    first, master.loop.frozen = link._connection, True
    cluster.pass_time(2)

    # The master answers the worker's second call, and the worker gets no further than to read the answer.
    master.loop.frozen, worker.loop.frozen = False, True
    for _round in range(10):
        cluster.round()
        worker.loop.wait(0)
    assert link._connection is not first
    cluster.pass_time(2 * SLACK)

    worker.loop.frozen = False
    cluster.pass_time(2)
    assert cluster.runs(1)
    assert first.closed


def test_between_any_two_writes_the_history_shows_a_continued_attempt_as_stopped(cluster, monkeypatch):
    (node,) = cluster.start(1, done_file="done")
    cluster.await_run(1)
    save, seen = JobFolder.save, []

    def save_and_look(folder, record):
        save(folder, record)
        seen.extend(past.state for past in recorded_view(folder, "n0").history)

    monkeypatch.setattr(JobFolder, "save", save_and_look)
    node.ranks[1].exit(0)
    cluster.await_run(2)
    node.loop.await_records()
    assert set(seen) == {State.STOPPED}


def test_a_stop_that_only_a_worker_could_record_stays_a_stop_after_the_next_launch(cluster):
    master, worker = cluster.start(lease=60)
    cluster.await_run(1)
    master.loop.frozen = True
    stop(worker)
    cluster.pass_time(10, lambda: worker.ended)

    views = []
    for node in (master, worker):
        old = node.record()
        new = replace(old, attempt=2, launch=replace(old.launch, id="next", origin="next"), outcome=None)
        views.append(NodeView(node.host, record=new, alive=True, history=(PastAttempt.of(old),)))
    assert merge(views).history[0].state is State.STOPPED


@pytest.mark.parametrize(("done_file", "kind", "final"), [("", Kind.SIGNAL, True), ("done", Kind.UNFINISHED, False)])
def test_exit_0_after_lightning_has_logged_a_term_is_no_success(cluster, done_file, kind, final):
    (node,) = cluster.start(1, done_file=done_file)
    cluster.await_run(1)
    os.write(node.ranks[1].output, b"Epoch 2: 40%\r[rank: 0] Received SIGTERM: 15\n")
    node.ranks[1].exit(0)
    cluster.pass_time(2)
    outcome = node.record(1).outcome
    assert (outcome.cause.kind, outcome.final) == (kind, final)


def test_a_fatal_line_ends_the_job_without_a_restart(cluster):
    (node,) = cluster.start(1, fatal_patterns=("loss.*nan",), max_restarts=3)
    cluster.await_run(1)
    os.write(node.ranks[1].output, b"loss is nan\n")
    node.ranks[1].exit(0)
    cluster.await_end()
    assert (node.record().attempt, node.record().outcome.cause.kind) == (1, Kind.FATAL)


@pytest.mark.parametrize(("lasts", "ended"), [(0, True), (31, False)])
def test_a_program_that_keeps_exiting_at_once_beside_an_old_done_file_is_given_up(cluster, lasts, ended):
    (cluster.home / "done").touch()
    (node,) = cluster.start(1, done_file="done")
    for attempt in (1, 2, 3):
        cluster.await_run(attempt)
        cluster.pass_time(lasts)
        node.ranks[attempt].exit(0)
    cluster.pass_time(2)
    assert (node.ended, node.record(3).outcome.final) == (ended, ended)
    assert "from before this launch" in node.record(3).outcome.cause.summary
