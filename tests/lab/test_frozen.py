"""The lease holds when several of the job's own processes are frozen together."""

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
