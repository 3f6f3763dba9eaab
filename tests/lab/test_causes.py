"""Who is blamed, and for what."""

from tools.lab import puppets
from tools.lab.waiting import until


def test_a_silent_kill_on_the_last_node_is_blamed_there_though_its_peers_fail_loudly(make_job):
    job = make_job(3)
    job.launch(["sh", "-c", "trap '' TERM; exec python3 all_reduce.py --forever"]).succeeds()
    job.await_log("sum 3")
    job.nodes[2].signal("KILL", *job.ranks(job.nodes[2], "all_reduce.py"))
    job.await_end()

    cause = job.play("wait").fails("node3", "KILL").result["cause"]
    assert (cause["host"], cause["rank"], cause["kind"]) == ("node3", 2, "signal")
    assert all("Traceback" in job.log(node) for node in job.nodes[:2])


def test_the_usual_failures_are_recognised_and_each_has_a_remedy(make_job):
    failures = {
        "cuda_oom": "raise CUDA out of memory. Tried to allocate 2.00 GiB",
        "collective_timeout": "raise Timed out waiting 1800000ms for recv operation to complete",
        "disk_full": "write /dev/full",
    }
    job = make_job(2, job_launcher="direct", job_max_restarts=2, job_wait=True)
    orders = [f"{attempt}/1 {order}" for attempt, order in enumerate(failures.values(), start=1)]
    history = job.launch(["puppet.py", *orders]).fails().result["history"]

    assert [(past["cause"]["host"], past["cause"]["reason"]) for past in history] == [("node2", r) for r in failures]
    assert len({past["cause"]["remedy"] for past in history} - {""}) == 3


def test_a_disk_that_fills_up_under_a_running_job_costs_it_no_verdict(make_job, fill_small_disk):
    job = make_job(2, job_launcher="direct", host_vars={"node1": {"job_state_dir": "/small/state"}})
    job.launch("puppet.py").succeeds()
    fill_small_disk(job.nodes[0])
    puppets.tell(job, "*/* count 2000", "*/* exit 0")

    assert job.play("wait").succeeds().result["state"] == "succeeded"


def test_a_restart_the_verdict_and_the_logs_each_name_the_rank_that_failed(make_job):
    job = make_job(2, job_launcher="direct", job_max_restarts=1, job_stop_grace=1)
    script = 'echo up; [ "$RANK" = 1 ] || exec sleep 600; until [ -e "$0/go" ]; do sleep 0.1; done; exit 3'
    play = job.start_launch(["sh", "-c", script, job.output_dir], job_wait=True)
    until(lambda: "[rank 0] up" in play.output)
    job.nodes[0].write(f"{job.output_dir}/go", "")

    play.fails("--- attempt 2, after node2: rank 1 exited with 3", "job_max_restarts (1) is used up")
    job.play("logs").succeeds("Attempt 2 failed. node2: rank 1 exited with 3")
