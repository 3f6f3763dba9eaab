"""What the guardian does beyond ending a dead keeper's ranks."""

from tools.lab import puppets
from tools.lab.waiting import until


def test_what_ranks_print_while_their_keeper_is_frozen_reaches_the_logs_masked(make_job):
    job = make_job(1, job_launcher="direct", job_secret_env={"TOKEN": "hunter2222"})
    (node,) = job.nodes
    script = 'cd "$MUSTER_OUTPUT"; until [ -e go ]; do sleep 0.1; done; echo "last words $TOKEN"; >said; sleep infinity'
    job.launch(["sh", "-c", script]).succeeds()
    keeper = job.record(node)["keeper"]["pid"]
    node.signal("STOP", keeper)
    node.write(f"{job.output_dir}/go", "")
    until(lambda: node.exists(f"{job.output_dir}/said"))
    node.signal("KILL", keeper)
    job.await_end()

    for log in (job.log(node), node.read(f"{job.folder(node)}/rank-0.log")):
        assert "last words *" in log
        assert "hunter2222" not in log


def test_a_frozen_guardian_does_not_outlast_its_job(make_job):
    job = make_job(1, job_launcher="direct")
    (node,) = job.nodes
    job.launch("puppet.py").succeeds()
    node.signal("STOP", job.record(node)["guardian"]["pid"])
    puppets.tell(job, "*/* exit 0")

    job.await_end()


def test_ps_names_the_job_of_a_keeper_and_a_guardian(make_job):
    job = make_job(1, job_launcher="direct")
    (node,) = job.nodes
    job.launch("sleep 600").succeeds()

    commands = {process.pid: process.command.strip() for process in job.processes()}
    for role in ("keeper", "guardian"):
        assert commands[job.record(node)[role]["pid"]] == f"muster.train {role} {job.name}"
