"""What the supervisor does on the nodes of a Slurm job."""

import pytest

from tools.lab.slurm import Cluster, SlurmJob
from tools.lab.waiting import until

HOLDS_GPU_MEMORY = """
[ "$MUSTER_ATTEMPT" = 1 ] || exec test ! -e "$GPU_USER"
echo 4242 >"$GPU_USER"
exit 1
"""
LOSES_A_GPU = """
[ "$MUSTER_ATTEMPT" != 1 ] || until ls ~/"$0"/nodes/*/*/gpus.json && touch "$GPU_USER.lost"; do sleep 0.5; done
[ "$MUSTER_ATTEMPT" = 3 ]
"""
COUNTS_TERM = """
import signal, time
received = []
signal.signal(signal.SIGTERM, lambda *_: received.append(1))
print("is up")
while not received:
    time.sleep(0.01)
time.sleep(4)
print("saved after", len(received), "TERM")
"""


@pytest.fixture(scope="module")
def cluster(started_lab):
    with started_lab.reserved(), Cluster.of(started_lab).running() as cluster:
        yield cluster


@pytest.fixture
def job(cluster):
    job = SlurmJob(cluster, job_launcher="direct", sbatch_nodes=1, sbatch_nodelist="node4")
    yield job
    job.close()
    print(job.login.run('tail -vn 25 "$1"/slurm.log "$1"/nodes/*/*/node.log 2>&- || true', job.folder))


def test_a_restart_in_the_allocation_waits_for_the_last_attempts_gpu_memory(job):
    user = f"{job.output_dir}/gpu"
    setup = [f'export PATH="$MUSTER_SOURCE/stand_in:$PATH" GPU_USER={user}']
    settings = {"job_setup": setup, "job_max_restarts": 1, "job_procs_per_node": 1, "sbatch_gpus_per_node": "a100:2"}
    job.submit(["sh", "-c", HOLDS_GPU_MEMORY], **settings).succeeds()

    until(lambda: job.login.exists(f"{job.folder}/nodes/node4/attempt-2/node.log"), 90)
    assert job.status()["state"] == "pending"
    job.login.run('rm "$1"', user)
    assert job.play("wait").succeeds().result["attempt"] == 2


def test_the_ranks_stay_on_the_gpus_that_slurm_has_given(job):
    shows = ["sh", "-c", 'echo "has [$CUDA_VISIBLE_DEVICES] of [$SLURM_STEP_GPUS]"']
    settings = {"sbatch_gpus_per_node": "a100:1", "job_wait": True}
    job.submit(shows, job_env={"CUDA_VISIBLE_DEVICES": "1"}, **settings).fails(
        "asks for GPU 1, but Slurm has given it 0"
    )
    job.submit(shows, job_setup=["unset CUDA_VISIBLE_DEVICES"], **settings).succeeds("has [0] of [0]")


def test_on_scancel_a_rank_that_saves_gets_term_once(job):
    job_id = job.submit(["python", "-c", COUNTS_TERM]).succeeds().result["slurm"]["job_id"]
    job.await_log("is up")
    job.login.run('scancel "$1"', job_id)
    job.await_log("saved after")
    assert "saved after 1 TERM" in job.log()


def test_the_warning_reaches_the_ranks_under_a_wrappers_own_torchrun(job):
    wrapper = "torchrun --nproc_per_node=2 --master_port=$MASTER_PORT resumable.py 0; echo the wrapper went on"
    job_id = job.submit(["bash", "-c", wrapper], job_launcher="node").succeeds().result["slurm"]["job_id"]
    for rank in (0, 1):
        job.await_log(f"rank {rank} is up")
    job.login.run('scancel --batch --signal=USR1 "$1"', job_id)

    until(lambda: "attempt 1 stopped" in job.login.read(f"{job.folder}/slurm.log"), 90)
    assert [job.login.read(f"{job.output_dir}/saved-1-{rank}") for rank in (0, 1)] == ["SIGUSR1"] * 2
    assert "the wrapper went on" not in job.log()


@pytest.mark.slow
def test_diagnose_names_a_hung_rank_from_the_login_node(job):
    job.submit("training.py ddp --step 0.2", job_procs_per_node=2).succeeds()
    until(lambda: int(job.login.read(f"{job.output_dir}/step") or 0) > 15, 180)
    job.login.write(f"{job.output_dir}/fault", "absent 1")
    until(lambda: '"hung"' in job.login.read(f"{job.folder}/attempt-1/record.json"), 120)

    result = job.play("diagnose").succeeds("node4: rank 1 has not reached the collective, at poll_for_ever").result
    assert [stack["ranks"] for stack in result["stacks"]] == [[1], [0]]
    assert 0 < result["goodput"] < 1


@pytest.mark.slow
def test_a_job_leaves_a_node_whose_gpu_is_gone_and_uses_no_restart_for_it(job):
    setup = [f'export PATH="$MUSTER_SOURCE/stand_in:$PATH" GPU_USER={job.output_dir}/gpu-$SLURMD_NODENAME']
    settings = {"job_setup": setup, "job_max_restarts": 1, "job_procs_per_node": 1, "job_gpus": [0, 1]}
    job.submit(["sh", "-c", LOSES_A_GPU, job.folder], sbatch_nodelist=None, **settings).succeeds()

    result = job.play("wait").succeeds().result
    first = result["history"][0]["cause"]
    assert (result["attempt"], first["reason"], result["slurm"]["excluded"]) == (3, "gpu_lost", [first["host"]])
