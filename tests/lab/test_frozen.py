"""Frozen processes and hung files: the lease holds, and nothing waits for ever."""

from tools.lab.job import STATE
from tools.lab.waiting import until


def test_a_rank_ends_with_its_lease_though_keeper_guardian_and_shim_are_frozen(make_job):
    job = make_job(2, job_launcher="direct", job_lease=3)
    job.launch("puppet.py").succeeds()
    job.await_log("is up")
    node = job.nodes[1]
    record = job.record(node)
    (shim,) = (process.pid for process in job.processes(node) if "shim.py" in process.command)
    for pid in (shim, record["keeper"]["pid"], record["guardian"]["pid"]):
        node.signal("STOP", pid)

    until(lambda: not job.ranks(node, "puppet.py"))
    assert job.start("wait").wait(60).fails().result["cause"]["host"] == node.name


def test_a_spare_whose_files_hang_holds_up_no_launch_status_or_stop(make_job, command_for):
    """Opening a pipe that nobody writes to hangs as a dead mount does."""
    job = make_job(2, spares=1, job_launcher="direct")
    job.launch("puppet.py").succeeds()
    job.spares[0].run('mkdir -p "$1" && mkfifo "$1/standby.json" "$1/queued.json"', f"{STATE}/jobs/{job.name}/node3")
    try:
        launch, status = job.start_launch("puppet.py"), job.start("status")
        with command_for(job).on_a_terminal("top", "--timeout=1", "--interval=0.5") as top:
            top.await_text("unreachable")
            launch.succeeds("node3 could not be asked", "Nothing was started")
            assert status.succeeds().result["state"] == "running"
            assert (
                sum("sys.stdin" in each.command and "sh -c" not in each.command for each in job.processes(*job.spares))
                <= 3
            )
        assert job.play("stop").succeeds().result["state"] == "stopped"
    finally:
        job.spares[0].run(f"rm -r {STATE}/jobs/{job.name}")


def test_a_check_that_hangs_fails_the_launch_by_the_hosts_name(make_job):
    job = make_job(2, job_launcher="direct", job_start_timeout=10)
    job.nodes[1].run("mkfifo .nccl.conf")
    try:
        job.launch("puppet.py").fails("node2: the node's check did not finish")
        job.await_end()
    finally:
        job.nodes[1].run("rm .nccl.conf")
