"""`job_preload` with torch, in containers and under Slurm. tests/unit/preload has what one plain node shows."""

import pytest

from tools.lab import puppets
from tools.lab.apptainer import ensure_apptainer
from tools.lab.dockerd import Docker
from tools.lab.slurm import Cluster, SlurmJob
from tools.lab.waiting import until

WARM = "[preload] the ranks are forks of a process that has imported"
PUPPETS = {"job_launcher": "direct", "job_preload": ["json"], "job_procs_per_node": 2, "job_stop_grace": 20}
OF_THE_ATTEMPT = ("TORCHELASTIC_ERROR_FILE", "_MUSTER_AGENT_PORTS")
TEARDOWN = 'echo >>"$MUSTER_OUTPUT/teardowns"'
# Each fork of one warm process has the same `hash`.
FAILS_THRICE = """
import os, sys
print("hash", hash("text"), "in", os.environ["MUSTER_ATTEMPT"], os.path.exists("/etc/lab-image"))
sys.exit(os.environ["MUSTER_ATTEMPT"] < "4")
"""


def find(job, node, text):
    return [process.pid for process in job.processes(node) if text in process.command]


def teardowns(job):
    return len(job.login.read(f"{job.output_dir}/teardowns"))


@pytest.fixture(params=["docker", "apptainer"])
def runtime(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def cluster(started_lab):
    with started_lab.reserved(), Cluster.of(started_lab).running() as cluster:
        yield cluster


@pytest.fixture
def slurm_job(cluster):
    job = SlurmJob(cluster, **PUPPETS, sbatch_nodes=1, sbatch_exclude_after=0)
    yield job
    job.close()
    print(job.login.run('tail -vn 25 "$1"/slurm.log "$1"/nodes/*/*/node.log 2>&- || true', job.folder))


def test_forks_of_torch_are_like_the_ranks_of_a_real_torchrun_at_the_start_and_after_a_restart(make_job):
    job = make_job(2, job_max_restarts=1, job_env={"OMP_NUM_THREADS": "2"})
    job.launch("torch_state.py --stay", job_preload="torch numpy.random").succeeds()
    job.await_log("] report ")
    job.nodes[1].signal("KILL", *job.ranks(job.nodes[1], "torch_state.py"))
    assert job.play("wait").succeeds().result["attempt"] == 2
    job.await_end()
    job.launch("torch_state.py --stay", job_replace=True, job_wait=True).succeeds()

    first, restarted, cold = map(job.reports, (1, 2, 3))
    assert [report["is_fork"] for report in first + restarted + cold] == [True] * 4 + [False] * 2
    for warm, expected in zip(first + restarted, cold * 2, strict=True):
        for state in (warm["state"], expected["state"]):
            state["env"] = {name: value for name, value in state["env"].items() if not name.startswith("SSH_")}
            state["env"] |= {name: bool(state["env"][name]) for name in OF_THE_ATTEMPT}
        assert warm["state"] == expected["state"]
    assert cold[0]["state"]["sum"] == 3
    assert len({number for report in first + restarted for number in report["drawn"]}) == 12


@pytest.mark.slow
def test_after_an_import_that_ran_torchs_thread_pool_the_master_starts_cold_beside_a_warm_worker(make_job):
    job = make_job(2, job_env={"OMP_NUM_THREADS": "2", "PYTHONPATH": "/tmp/@{MUSTER_JOB}"})
    job.nodes[1].write(f"/tmp/{job.name}/tables.py", "")
    job.nodes[0].write(f"/tmp/{job.name}/tables.py", "import torch; TABLE = torch.ones(1 << 22).exp()")
    job.launch("torch_state.py", job_preload="torch,tables", job_wait=True).succeeds()
    assert "start cold: import tables started threads that do not survive a fork" in job.log(job.nodes[0])
    assert WARM in job.log(job.nodes[1])
    job.await_end()


def test_a_launch_is_refused_for_a_wrapper_and_fails_for_a_module_that_a_node_lacks(make_job):
    job = make_job(2, **PUPPETS, job_env={"PYTHONPATH": "/tmp/@{MUSTER_JOB}"})
    job.launch("wrapper.sh").fails("which is not Python")
    job.nodes[0].write(f"/tmp/{job.name}/extra.py", "")
    job.launch("puppet.py", job_preload="extra").fails("node2: job_preload has extra")
    job.await_end()


def test_a_container_keeps_its_warm_process_through_a_restart_and_its_ranks_outlast_it(make_job, runtime):
    job = make_job(1, **PUPPETS, **runtime.settings, job_max_restarts=2)
    (node,) = job.nodes
    job.launch(["puppet.py", "1/0 daemonise", "*/* save_on_term 0.3"], job_stop_grace=3).succeeds()
    warm = until(lambda: find(job, node, "daemon infinity") and find(job, node, "muster.train warm"))
    puppets.tell(job, "1/1 exit 3")
    job.await_log("rank 1 is up", attempt=2)
    assert (find(job, node, "muster.train warm"), find(job, node, "daemon infinity")) == (warm, [])
    assert WARM in job.log(node, 2)

    node.signal("KILL", *warm)
    puppets.tell(job, "2/1 say still here", "2/1 exit 4")
    job.await_log("rank 1 is up", attempt=3)
    assert "still here" in job.log(node, 2)
    assert "start cold: the warm process, which had imported json, was killed by SIGKILL" in job.log(node, 3)
    assert [past["cause"]["exit_code"] for past in job.play("stop").succeeds().result["history"][:2]] == [3, 4]
    assert min(puppets.pauses(job)) > 0
    assert not job.processes()


@pytest.mark.parametrize("ending", ["stop", "keeper and guardian killed"])
def test_a_container_with_a_warm_process_ends_with_its_job(make_job, runtime, ending):
    job = make_job(1, **PUPPETS, **runtime.settings, job_secret_env={"TOKEN": "open sesame"})
    (node,) = job.nodes
    job.launch(["puppet.py", "*/* save_on_term 1", "*/* meet", "*/* say ready"]).succeeds()
    job.await_log("ready")
    assert WARM in job.log(node)
    assert not find(job, node, "sesame")

    if ending == "stop":
        job.play("stop").succeeds()
        assert [node.exists(f"{job.output_dir}/saved-{rank}") for rank in (0, 1)] == [True, True]
    else:
        node.signal("KILL", *(job.record(node)[role]["pid"] for role in ("guardian", "keeper")))
    job.await_end()
    until(lambda: not (isinstance(runtime, Docker) and runtime.containers(node)))


@pytest.mark.parametrize("in_image", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_under_slurm_one_warm_process_serves_the_allocations_attempts(slurm_job, in_image):
    """The wait before the fourth attempt is longer than the lease."""
    job, image = slurm_job, ensure_apptainer(slurm_job.cluster.lab).settings if in_image else {}
    settings = {
        "job_max_restarts": 3,
        "job_procs_per_node": 1,
        "job_lease": 1,
        "job_teardown": TEARDOWN,
    }
    result = job.submit(["-c", FAILS_THRICE], job_wait=True, **settings, **image).succeeds().result

    assert (result["attempt"], result["slurm"]["requeues"]) == (4, 0)
    seen = job.log(1).partition("] hash ")[2].split()[0]
    assert [f"hash {seen} in {attempt} {in_image}" in job.log(attempt) for attempt in (1, 2, 3, 4)] == [True] * 4
    until(lambda: not job.queue())
    assert teardowns(job) == 1


def test_under_slurm_a_job_that_has_used_up_its_restarts_ends_and_tears_down(slurm_job):
    job = slurm_job
    settings = {"job_max_restarts": 1, "sbatch_nodes": 2, "job_teardown": TEARDOWN}
    result = job.submit(["-c", FAILS_THRICE], job_wait=True, **settings).fails("is used up").result
    until(lambda: not job.queue())
    assert (result["attempt"], job.log(2).count(WARM), teardowns(job)) == (2, 2, 2)


def test_under_slurm_a_rank_can_still_ask_for_a_requeue(slurm_job):
    job = slurm_job
    job.submit(["-c", "raise SystemExit(124)"], job_max_restarts=1, job_teardown=TEARDOWN, sbatch_max_requeues=1)
    until(lambda: "It was queued again" in job.login.read(f"{job.folder}/slurm.log"))
    assert WARM in job.log()
    assert teardowns(job) >= 1


def test_on_scancel_a_warm_rank_has_time_to_save(slurm_job):
    job = slurm_job
    command = ["puppet.py", "*/* save_on_term 1", "*/* meet", "*/* say ready"]
    job_id = job.submit(command, job_max_restarts=1).succeeds().result["slurm"]["job_id"]
    job.await_log("ready")
    job.login.run('scancel "$1"', job_id)
    until(lambda: not job.queue())
    assert [job.login.exists(f"{job.output_dir}/saved-{rank}") for rank in (0, 1)] == [True, True]
    assert WARM in job.log()
    assert job.status()["state"] == "stopped"
