"""What check mode says of job_replace."""


def test_check_mode_names_the_job_that_would_be_replaced(make_job):
    job = make_job(2, job_launcher="direct")
    job.launch("puppet.py").succeeds()

    job.launch("report.py", "--check", job_replace=True).succeeds(f"Would first stop {job.name} on node1, node2")
    assert job.status()["state"] == "running"
