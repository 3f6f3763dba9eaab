"""`exec`, `shell`, `debug` and `forward` through real logins, containers, launchers and Slurm."""

import socket

import pytest

from tools.lab.slurm import Cluster, SlurmJob
from tools.lab.waiting import until

PAUSES = """
import os, socket, threading, time
rank = os.environ.get("RANK") or os.environ["OMPI_COMM_WORLD_RANK"]
def greet(server):
    while True:
        server.accept()[0].sendall(b"hello from rank " + rank.encode())
threading.Thread(target=greet, args=[socket.create_server(("127.0.0.1", 18765))], daemon=True).start()
if rank == "1":
    answer = 41
    breakpoint()
    print("went on with", answer)
time.sleep(600)
"""
WITH_TORCH = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.ones(1)
dist.breakpoint(1)
dist.all_reduce(total)
print("total", total.item())
"""
SEES = """
of_a_rank=$(env | grep -cE "^(OMPI_COMM|PMIX_|RANK=|SLURM_PROCID)")
echo "$SET $TOKEN $(cat /etc/lab-image 2>&- || echo host) $(ls puppet.py) $of_a_rank"
"""
SETTINGS = {"job_setup": "export SET=up", "job_secret_env": {"TOKEN": "open sesame"}, "job_procs_per_node": 1}


def go_inside(muster, first, second, place="host"):
    """All four verbs, in a job that runs PAUSES on these nodes."""
    until(lambda: muster.json("status")["health"]["verdict"] == "paused")
    muster("exec", "--", "sh", "-c", SEES).succeeds(f"--- {first}, {second} ---\nup ******** {place} puppet.py 0\n")
    with muster.on_a_terminal("shell", "--host", second) as terminal:
        terminal.await_text(f") {second}")
        terminal.type("echo $SET$MUSTER_NODE_RANK $(stty size); exit\n")
        assert terminal.wait() == 0
        assert "up1 40 100" in terminal.output
    with muster.on_a_terminal("forward", "0:18765", "--host", second) as terminal:
        terminal.await_text("until Ctrl-C")
        with socket.create_connection(("127.0.0.1", int(terminal.output.partition("0.1:")[2].split()[0]))) as client:
            assert client.makefile().read() == "hello from rank 1"
        terminal.type("\x03")
        assert terminal.wait() == 0
    with muster.on_a_terminal("debug") as terminal:
        terminal.await_text("(Pdb) ")
        terminal.type("answer += 1\nc\n")
        assert terminal.wait() == 0
    until(lambda: "went on with 42" in muster("logs").output)


def test_mpi_ranks_are_reached_through_a_jump_host_and_sudo(make_job, command_for, lab):
    jump = lab.nodes()[2]
    become = {"ansible_user": "admin", "ansible_become": True, "ansible_become_user": "trainer"}
    become["ansible_ssh_common_args"] = f"-F {lab.ssh_config} -J {jump.name}"
    job = make_job(2, host_vars={"node2": become}, **SETTINGS)
    muster = command_for(job)
    muster("run", "-d", "--engine=mpirun", "--", "python3", "-c", PAUSES).succeeds()
    go_inside(muster, "node1", "node2")
    muster("stop").succeeds()
    until(lambda: job.processes() == [])


@pytest.mark.parametrize("runtime", ["docker", pytest.param("apptainer", marks=pytest.mark.slow)])
def test_a_container_is_entered_while_its_job_runs_and_afterwards(make_job, command_for, request, runtime):
    engine = request.getfixturevalue(runtime)
    setup = [SETTINGS["job_setup"], *engine.settings.get("job_setup", ())]
    job = make_job(2, job_launcher="direct", **{**SETTINGS, **engine.settings, "job_setup": setup})
    muster = command_for(job)
    muster("run", "-d", "--preload=json", "--", "python3", "-c", PAUSES).succeeds()
    go_inside(muster, "node1", "node2", "lab")
    muster("stop").succeeds()
    muster("exec", "--", "sh", "-c", SEES).succeeds("  lab puppet.py 0", "without its secrets and job_setup")
    until(lambda: job.processes() == [])


@pytest.mark.slow
def test_an_allocation_is_entered_from_the_login_node(lab, command_for):
    with Cluster.of(lab).running() as cluster:
        job = SlurmJob(cluster, job_launcher="direct", sbatch_nodes=2, **SETTINGS)
        try:
            muster = command_for(job)
            muster("run", "-d", "--", "python3", "-c", PAUSES).succeeds()
            until(lambda: muster.json("status")["state"] == "running")
            go_inside(muster, *(node["host"] for node in muster.json("status")["nodes"]))
            until(lambda: "muster-visit" not in job.login.run("squeue --steps"))
            muster("stop").succeeds()
            muster("shell").fails("only a running job can be entered")
        finally:
            job.close()


@pytest.mark.slow
def test_torchs_own_breakpoint_pauses_a_job_under_torchrun(make_job, command_for):
    muster = command_for(make_job(2))
    with muster.on_a_terminal("run", "--", "python3", "-c", WITH_TORCH) as following:
        following.await_text("--rank 1")
        with muster.on_a_terminal("debug") as terminal:
            terminal.await_text("Type up")
            terminal.type("up\ntotal += 40\nc\n")
            assert terminal.wait() == 0
        assert following.wait() == 0
        assert "total 42.0" in following.output
