"""The nodes replace a lost member by themselves."""

import json
import re

import pytest

from tools.lab import puppets
from tools.lab.job import STATE
from tools.lab.waiting import until

FINISH_WHEN_HEALED = ["puppet.py", "2/* exit 0"]
REDOES_HALF = [
    "1/0 train 1-20",
    "1/0 pause 2",
    "1/* meet",
    "1/* say has trained",
    "2/0 train 11-30",
    "2/* meet",
    "2/* exit 0",
]
HEALS_ITSELF = {"job_self_heal": True, "job_lease": 3, "job_launcher": "direct", "job_stop_grace": 2}
WITH_GPUS = ['export PATH="$MUSTER_SOURCE/stand_in:$PATH" GPU_USER="/tmp/$MUSTER_JOB.gpu"']


def hosts(result):
    return [node["host"] for node in result["nodes"]]


def alerts_into(job):
    return {"job_on_event": ["sh", "-c", f"cat >>{job.output_dir}/events"]}


def events(job, node):
    return [json.loads(line) for line in node.read(f"{job.output_dir}/events").splitlines()]


@pytest.mark.parametrize(
    ("fault", "where"),
    [
        pytest.param("stop", 2, id="stop-worker"),
        pytest.param("cut_power", 0, id="cut_power-master"),
        pytest.param("stop", 0, id="stop-master", marks=pytest.mark.slow),
        pytest.param("cut_power", 1, id="cut_power-worker", marks=pytest.mark.slow),
    ],
)
def test_a_spare_takes_a_dead_nodes_rank_with_no_controller(make_job, launcher, fault, where):
    job = make_job(3, spares=1, **{**HEALS_ITSELF, "job_launcher": launcher})
    dead, (spare,) = job.nodes[where], job.spares
    command = ["sh", "-c", 'test -n "$TOKEN" && exec python3 "$@"', "sh", "puppet.py", *REDOES_HALF]
    launched = job.launch(command, job_secret_env={"TOKEN": "not for the disk"}, **alerts_into(job)).succeeds()
    assert launched.result["spares"] == [{"host": spare.name, "fit": True, "why": None}]
    job.await_log("has trained")
    getattr(dead, fault)()
    job.await_end()

    result = job.play("status", "--timeout=5").succeeds(f"Passed over: {dead.name}").result
    assert (result["state"], result["attempt"]) == ("succeeded", 2)
    assert hosts(result) == [(spare if node == dead else node).name for node in job.nodes]
    past = result["history"][0]
    assert (past["state"], past["cause"]["host"]) == ("lost", dead.name)
    assert puppets.pauses(job)[0] > 0
    told = events(job, spare)
    assert [(each["event"], each["attempt"]) for each in told] == [("heal", 2), ("end", 2)]
    assert told[0]["change"] == f"{spare.name} takes the place of {dead.name}, which was unreachable"
    for each in (result, told[1]):
        assert [(past["first_step"], past["last_step"]) for past in each["history"]] == [(1, 20), (11, 30)]
    assert (told[1]["time_spent"], told[1]["progress"]["step"]) == (result["time_spent"], 30)
    assert min(result["time_spent"][use] for use in ("training", "redone", "restarts")) > 0
    assert spare.run(f"grep -rl 'not for the disk' {STATE}/jobs/{job.name} || true") == ""


def test_a_waiting_play_follows_the_job_to_its_new_master(make_job):
    job = make_job(3, spares=1, **HEALS_ITSELF)
    play = job.start_launch(FINISH_WHEN_HEALED, "--timeout=5", job_wait=True)
    job.await_log("is up")
    job.nodes[0].stop()

    assert hosts(play.wait().succeeds("is up in attempt 2").result) == ["node4", "node2", "node3"]
    job.play("logs", "--timeout=5").succeeds("rank 0 is up in attempt 2")
    job.nodes[0].restore()
    assert job.status()["state"] == "succeeded"
    job.play("clean").succeeds()


def test_a_faulty_node_stays_out_until_it_is_let_back_and_a_programs_fault_takes_no_spare(make_job):
    job = make_job(2, spares=1, job_max_restarts=1, **HEALS_ITSELF)
    ecc = "RuntimeError: CUDA error: uncorrectable ECC error encountered"
    script = f"""case $MUSTER_ATTEMPT/$RANK in
        1/1) sleep 1; python3 -c 'raise ValueError("the program")'; exit ;;
        2/1) sleep 1; echo '{ecc}' >&2; exit 1 ;;
    esac; exec python3 puppet.py"""
    job.launch(["sh", "-c", script])
    job.await_log("is up", job.spares[0], attempt=3)
    until(lambda: not job.processes(job.nodes[1]))

    assert "is up" in job.log(job.nodes[0], 2)
    result = job.play("status").succeeds("Passed over: node2 has a GPU fault (gpu_ecc); node3 took its place").result
    assert [past["cause"] and past["cause"]["origin"] for past in result["history"]] == ["program", "node", None]
    assert not job.play("heal").succeeds("Nothing to heal").changed
    healed = job.play("heal", heal_allow="node2").succeeds("Offering node2", "Spare: node2 is fit")
    assert (healed.changed, healed.result["passed_over"], healed.result["attempt"]) == (True, {}, 3)
    job.play("stop").succeeds()
    assert job.processes() == []


def test_a_job_shrinks_to_an_allowed_size_and_grows_when_heal_offers_the_node_again(make_job):
    job = make_job(4, job_node_counts=[2, 4], **HEALS_ITSELF)
    job.launch("puppet.py").succeeds()
    job.await_log("is up")
    job.nodes[1].stop()
    job.await_log("is up", job.nodes[0], job.nodes[2], attempt=2)
    job.play("status", "--timeout=5").succeeds("on 2 of 4 nodes", "Spare: node4 is fit")

    job.nodes[1].restore()
    job.play("heal").succeeds("Offering node2")
    job.await_log("is up", attempt=3)
    assert not job.launch("puppet.py").succeeds("already running").changed
    puppets.tell(job, "3/* exit 0")
    result = job.play("wait").succeeds().result
    assert [(past["state"], past["cause"] and past["cause"]["reason"]) for past in result["history"]] == [
        ("lost", None),
        ("stopped", "growth"),
        ("succeeded", None),
    ]
    assert sorted(hosts(result)) == [node.name for node in job.nodes]
    assert min(puppets.pauses(job)) > 0
    assert job.processes() == []


def test_without_a_majority_the_job_is_lost_and_a_forced_heal_brings_its_standbys_back(make_job):
    job = make_job(2, spares=2, **HEALS_ITSELF)
    job.launch(["puppet.py", "3/* exit 0"], job_start_timeout=20, **alerts_into(job)).succeeds(
        "cannot survive the loss of its master"
    )
    job.await_log("is up")
    job.nodes[0].stop()
    job.await_end()

    job.play("status", "--timeout=5").succeeds("lost", "no majority")
    assert [(each["event"], each["state"]) for each in events(job, job.nodes[1])] == [("end", "lost")]
    job.play("heal", "--timeout=5").fails("job_force")
    assert hosts(job.play("heal", "--timeout=5", job_force=True).succeeds().result) == ["node3", "node2"]
    job.nodes[1].stop()
    job.await_end()
    assert hosts(job.play("status", "--timeout=5").succeeds("succeeded").result) == ["node3", "node4"]


def test_a_master_that_is_cut_off_runs_nothing_beside_its_successor_and_its_return_changes_nothing(make_job):
    job = make_job(3, spares=1, **HEALS_ITSELF)
    job.launch("puppet.py").succeeds()
    job.await_log("is up")
    job.nodes[0].cut_off(*job.nodes[1:], *job.spares)
    job.await_log("is up", job.spares[0], attempt=2)
    job.nodes[0].restore()
    job.await_end(job.nodes[0])

    result = job.status()
    assert (result["state"], hosts(result)) == ("running", ["node4", "node2", "node3"])
    assert puppets.pauses(job)[0] > 0
    job.launch("puppet.py", job_replace=True).succeeds()
    assert hosts(job.play("stop").succeeds().result) == ["node1", "node2", "node3"]
    assert job.processes() == []


def test_a_stop_in_the_middle_of_a_heal_is_final(make_job):
    job = make_job(3, spares=1, **{**HEALS_ITSELF, "job_lease": 600})
    job.launch("puppet.py").succeeds()
    job.await_log("is up")
    job.nodes[2].cut_off(*job.nodes[:2], *job.spares)
    job.nodes[0].signal("KILL", job.record(job.nodes[0])["keeper"]["pid"])
    job.record(job.spares[0], 2)  # it holds its rank back until the lease of the node that is cut off has run out

    assert job.play("stop").succeeds().result["state"] == "stopped"
    assert job.processes() == []
    assert puppets.started(job) == [(1, 0), (1, 1), (1, 2)]


def test_the_launch_says_what_the_job_cannot_survive_and_refuses_sizes_that_cannot_be(make_job):
    job = make_job(3, spares=1, **HEALS_ITSELF)
    job.launch("puppet.py", job_min_nodes=4).fails("job_min_nodes has 4, and the job has 3 nodes")
    job.launch("puppet.py", job_min_nodes=2, job_self_heal=False).fails("job_self_heal")
    job.launch("puppet.py", "--check").succeeds("node3 would run")
    assert job.processes() == []

    job.spares[0].stop()
    job.launch(["true"], "--timeout=5", job_wait=True).succeeds("node4 cannot be a spare", "The job has no spare")
    assert job.processes() == []


def test_a_spare_serves_two_jobs_and_goes_to_the_first_that_needs_it(make_job):
    """nvidia-smi is a stand-in."""
    settings = {**HEALS_ITSELF, "job_setup": WITH_GPUS, "job_gpus_per_node": 1, "job_queue": True}
    first, second = (make_job(2, spares=1, **settings) for _job in range(2))
    for job in (first, second):
        job.launch("puppet.py", job_gpus="0" if job is first else "1").succeeds()
        job.await_log("is up")
    rival = make_job(3, job_setup=WITH_GPUS, job_launcher="direct")
    rival.launch("puppet.py", job_hosts="node3", job_gpus="1").succeeds()
    first.nodes[1].stop()

    first.await_log("is up", first.spares[0], attempt=2)
    assert [node["gpus"] for node in first.play("status", "--timeout=5").succeeds().result["nodes"]] == [["0"], ["0"]]
    second.play("wait", "--timeout=5").fails("was lost", "node2: the node is unreachable, and no spare is left")


def test_a_job_in_a_container_that_one_task_has_started_heals_itself(make_job, apptainer):
    job = make_job(2, spares=1, **HEALS_ITSELF, **apptainer.settings)
    task = {"muster.train.torchrun": {"command": FINISH_WHEN_HEALED}}
    playbook = job.controller.folder / "site.yml"
    playbook.write_text(json.dumps([{"hosts": "master:workers:spares", "gather_facts": False, "tasks": [task]}]))
    job.play(playbook, **job.settings).succeeds("Spare: node3 is fit")
    job.await_log("is up")
    job.nodes[1].stop()

    assert hosts(job.play("wait", "--timeout=5").succeeds().result) == ["node1", "node3"]


def test_the_command_follows_a_job_across_its_members(make_job, command_for):
    job = make_job(3, spares=1, **HEALS_ITSELF)
    muster = command_for(job)
    muster("run", "-d", *FINISH_WHEN_HEALED).succeeds()
    with muster.on_a_terminal("wait") as terminal:
        terminal.await_text("is up in attempt 1")
        job.nodes[0].stop()
        assert terminal.wait() == 0
        assert "rank 0 is up in attempt 2" in terminal.output

    muster("report", "-o", "report.html").succeeds()
    assert "node4" in (muster.folder / "report.html").read_text()
    muster("logs").succeeds("rank 0 is up in attempt 2")
    job.nodes[0].restore()
    assert "attempt 1" not in muster("logs").succeeds().output
    muster("logs", "--attempt=1").succeeds("rank 0 is up in attempt 1")


@pytest.mark.slow
def test_the_example_loses_its_master_and_then_shrinks_and_ends_with_the_loss_of_an_undisturbed_run(make_job):
    def final_loss(job):
        logs = job.play("logs", "--timeout=5").succeeds().output
        return float(re.findall(r"final loss (\S+)", logs)[-1])

    steps = ["--steps=60", "--checkpoint-every=10"]
    calm = make_job(3)
    calm.launch(None, job_args=steps, job_wait=True).succeeds()
    expected = final_loss(calm)

    job = make_job(3, spares=1, job_self_heal=True, job_min_nodes=2, job_lease=10, job_args=[*steps, "--pace=0.5"])
    job.launch(None).succeeds()
    job.await_log("checkpoint at step 10", job.nodes[0])
    job.nodes[0].cut_power()
    job.await_log("checkpoint at step 30", job.spares[0], attempt=2)
    job.nodes[2].stop()

    assert hosts(job.play("wait", "--timeout=5").succeeds().result) == ["node4", "node2"]
    assert re.search(r"training on 2 ranks.*resumed from step [345]0", job.log(job.spares[0], 3), re.DOTALL)
    assert final_loss(job) == pytest.approx(expected, abs=1e-3)
