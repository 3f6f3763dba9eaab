"""Dead nodes, and spares in their place."""

import pytest

from tools.lab import puppets

FINISH_WHEN_HEALED = ["puppet.py", "2/* exit 0"]


def hosts(result):
    return [node["host"] for node in result["nodes"]]


@pytest.mark.parametrize(
    ("fault", "where"),
    [
        pytest.param("stop", 2, id="stop-worker"),
        pytest.param("cut_power", 0, id="cut_power-master"),
        pytest.param("stop", 0, id="stop-master", marks=pytest.mark.slow),
        pytest.param("cut_power", 2, id="cut_power-worker", marks=pytest.mark.slow),
    ],
)
def test_a_dead_node_ends_the_job_on_the_survivors_and_heal_finishes_it_on_a_spare(make_job, launcher, fault, where):
    job = make_job(3, spares=1, job_lease=3, job_launcher=launcher)
    dead, (spare,) = job.nodes[where], job.spares
    job.launch(FINISH_WHEN_HEALED).succeeds()
    job.await_log("is up")
    getattr(dead, fault)()
    job.await_end()

    # The controller still has its SSH connection to the dead node.
    result = job.play("heal", "--timeout=5", job_wait=True).succeeds().result
    assert (result["state"], result["attempt"]) == ("succeeded", 2)
    assert set(hosts(result)) == {node.name for node in [*job.nodes, spare] if node != dead}
    past = result["history"][0]
    assert (past["state"], past["cause"]["kind"], past["cause"]["host"]) == ("lost", "lost", dead.name)
    assert "is up in attempt 2" in job.log(spare, 2)
    assert puppets.pauses(job)[0] > 0


def test_replacing_the_master_of_two_takes_force_and_a_job_with_secrets_needs_them_again(make_job):
    job = make_job(2, spares=1, job_launcher="direct", job_lease=2)
    secrets = {"job_secret_env": {"TOKEN": "not for the logs"}}
    job.launch(["sh", "-c", 'test -n "$TOKEN" && exec python3 "$@"', "sh", *FINISH_WHEN_HEALED], **secrets).succeeds()
    job.nodes[0].stop()
    job.await_end()

    job.play("heal", "--timeout=5", **secrets).fails("job_force")
    job.play("heal", "--timeout=5", job_force=True).fails("TOKEN", "job_secret_env")
    assert job.processes() == []
    healed = job.play("heal", "--timeout=5", job_force=True, job_wait=True, **secrets).succeeds()
    assert set(hosts(healed.result)) == {"node2", "node3"}


def test_heal_leaves_a_healthy_a_stopped_and_a_finished_job_alone(make_job):
    job = make_job(2, spares=1, job_launcher="direct")

    def healed_state():
        heal = job.play("heal").succeeds()
        assert not heal.changed
        return heal.result["state"]

    job.launch(FINISH_WHEN_HEALED).succeeds()
    assert healed_state() == "running"
    job.play("stop").succeeds()
    assert healed_state() == "stopped"
    job.launch(FINISH_WHEN_HEALED, job_wait=True).succeeds()
    assert healed_state() == "succeeded"
    assert puppets.started(job) == [(1, 0), (1, 1), (2, 0), (2, 1)]


def test_a_host_that_keeps_failing_is_passed_over_and_heals_are_capped(make_job):
    job = make_job(2, spares=1, job_launcher="direct", job_max_restarts=2)
    job.launch(["sh", "-c", '[ "$RANK" = 0 ] && exec sleep infinity; kill -9 $$'], job_wait=True).fails()

    assert hosts(job.play("heal", job_wait=True, heal_max=1).fails().result) == ["node1", "node3"]
    job.play("status").succeeds("Passed over: node2")
    assert not job.play("heal", heal_max=1).fails("heal_max").changed


def test_of_two_controllers_that_heal_together_one_wins(make_job, launcher):
    job = make_job(2, spares=2, job_lease=2, job_launcher=launcher)
    job.launch("puppet.py").succeeds()
    job.await_log("is up")
    job.nodes[1].stop()
    job.await_end()

    heals = [job.start("heal", "--timeout=5") for _controller in range(2)]
    assert any([heal.wait().rc == 0 and heal.changed for heal in heals])  # noqa: C419 - both must have ended
    job.await_log("is up", job.nodes[0], attempt=2)
    assert sum(bool(job.processes(spare)) for spare in job.spares) == 1
    assert puppets.started(job) == [(1, 0), (1, 1), (2, 0), (2, 1)]
