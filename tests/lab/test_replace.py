"""job_replace: what check mode says of it, and moving a job to other hosts."""

from tools.lab import puppets


def test_check_mode_names_the_job_that_would_be_replaced(make_job):
    job = make_job(2, job_launcher="direct")
    job.launch("puppet.py").succeeds()

    job.launch("report.py", "--check", job_replace=True).succeeds(f"Would first stop {job.name} on node1, node2")
    assert job.status()["state"] == "running"


def test_a_job_moves_to_other_hosts_only_with_job_replace_and_only_after_its_checks(make_job):
    job = make_job(4, job_launcher="direct", job_stop_grace=1)
    program, moved = ["puppet.py", "1/* ignore_term"], {"job_hosts": "node3,node4"}
    job.launch(program, job_hosts="node1,node2").succeeds()

    job.launch(program, **moved).fails("already running on other hosts (node1, node2)")
    job.launch("absent.py", job_replace=True, **moved).fails("absent.py was not found")
    job.launch(program, "--check", job_replace=True, **moved).succeeds(f"Would first stop {job.name} on node1, node2")
    assert all(job.ranks(node, "puppet.py") for node in job.nodes[:2])

    job.launch(program, job_replace=True, **moved).succeeds()
    job.await_log("is up", *job.nodes[2:], attempt=2)
    job.await_end(*job.nodes[:2])
    assert puppets.pauses(job)[0] > 0
    result = job.status()
    assert [node["host"] for node in result["nodes"]] == ["node3", "node4"]
    assert [past["state"] for past in result["history"]] == ["stopped", "running"]


def test_a_host_outside_the_gang_that_is_down_does_not_keep_a_job_from_starting(make_job):
    job = make_job(1, spares=1, job_launcher="direct")
    job.spares[0].stop()

    play = job.launch("report.py", job_wait=True).succeeds("node2 could not be asked")
    assert [node["host"] for node in play.result["nodes"]] == ["node1"]
