"""Jobs whose records are on a disk that fills up."""


def test_logs_that_fill_the_state_disk_in_every_attempt_cost_no_verdict(make_job):
    job = make_job(1, job_launcher="direct", job_state_dir="/small/state", job_max_restarts=2, job_wait=True)
    script = 'yes "a line of the log" | head -c 4000000; [ "$MUSTER_ATTEMPT" = 3 ]'
    try:
        result = job.launch(["sh", "-c", script]).succeeds().result
        assert [past["state"] for past in result["history"]] == ["failed", "failed", "succeeded"]
        first_log = result["nodes"][0]["log"].replace("attempt-3", "attempt-1")
        assert "could not be written" in job.nodes[0].run('tail -n 1 "$1"', first_log)
    finally:
        job.nodes[0].run("find /small -mindepth 1 -delete", user="root")


def test_status_and_stop_work_while_the_state_disk_is_full(make_job, fill_small_disk):
    job = make_job(2, job_launcher="direct", host_vars={"node1": {"job_state_dir": "/small/state"}})
    job.launch("puppet.py").succeeds()
    fill_small_disk(job.nodes[0])

    assert job.status()["state"] == "running"
    assert job.play("stop").succeeds().result["state"] == "stopped"
    assert job.processes() == []
    assert job.status()["state"] == "stopped"
