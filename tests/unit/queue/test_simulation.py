"""The simulation of many jobs on few GPUs, and that its checker can fail."""

from ansible_collections.muster.train.plugins.module_utils._agent.queue.dispatcher import Dispatcher
from ansible_collections.muster.train.plugins.module_utils._job import notices
from tools.sharing import checker, simulation


def kinds(seeds):
    return {kind for seed in range(seeds) for kind, _text in checker.findings(simulation.simulate(seed))}


def test_no_gpu_is_shared_no_job_is_stuck_and_the_order_is_kept():
    assert kinds(20) == set()


def test_without_the_line_a_later_job_goes_first(monkeypatch):
    monkeypatch.setattr(notices, "ahead_of", lambda *_arguments: [])
    assert "order broken" in kinds(5)


def test_nodes_that_do_not_agree_on_the_order_deadlock(monkeypatch):
    post = simulation.Keeper.__init__
    monkeypatch.setattr(
        simulation.Keeper,
        "__init__",
        lambda self, job, host, ticket: post(self, job, host, ticket * (host == "a" or -1)),
    )
    monkeypatch.setattr(simulation, "_HORIZON", 100)
    assert "deadlock" in kinds(3)


def test_a_start_that_is_forgotten_is_made_twice(monkeypatch):
    conclude = Dispatcher._conclude

    def forget(self, problem, now):
        self._todo.update({"": 1} if len(self.placements) < 2 else {})
        conclude(self, problem, now)

    monkeypatch.setattr(Dispatcher, "_conclude", forget)
    assert "run twice" in kinds(1)


def test_two_uses_of_one_gpu_at_once_are_found():
    jobs = [
        checker.Job(name, ("a",), 1, 1, state="succeeded", uses=[checker.Use("a", ("0",), 0, at, 3)])
        for name, at in (("x", 1), ("y", 2))
    ]
    assert [kind for kind, _text in checker.findings(jobs)] == ["GPU shared"]
