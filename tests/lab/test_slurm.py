"""Jobs and folds on real Slurm."""

import json
import shutil
from contextlib import ExitStack

import pytest

from tools.lab.apptainer import ensure_apptainer
from tools.lab.job import PROGRAMS
from tools.lab.report import sections
from tools.lab.slurm import Cluster, SlurmJob
from tools.lab.waiting import until

PUPPETS = {"job_launcher": "direct", "sbatch_nodes": 2, "sbatch_nodelist": "node[4-5]"}
THREE_ATTEMPTS = """
[ "$MUSTER_ATTEMPT" -ge 3 ] || exec python train.py --steps 9999 --pace 1
saved=$(ls "$MUSTER_OUTPUT" | sed -n 's/^step-//p' | sort -n | tail -n 1)
exec python train.py --steps "$((saved + 3))"
"""


@pytest.fixture(scope="module")
def cluster(started_lab):
    with started_lab.reserved(), Cluster.of(started_lab).running() as cluster:
        yield cluster


@pytest.fixture
def make_job(cluster):
    with ExitStack() as cleanup:

        def make(**settings):
            job = SlurmJob(cluster, **settings)
            cleanup.callback(print_logs, job)
            cleanup.callback(job.close)
            return job

        yield make


def interrupt_twice(job):
    """The limit is moved near once the ranks train, so it does not matter how long torch takes to import."""
    ((_name, job_id, _state),) = job.queue()

    def await_log(text, attempt):
        until(lambda: text in job.log(attempt) or not job.queue(), 300)
        assert text in job.log(attempt)

    await_log("step 1 loss", 1)
    job.cluster.admin("scontrol", "update", f"JobId={job_id}", "EndTime=now+90")
    await_log("interrupted at step", 1)
    until(lambda: job.login.exists(f"{job.folder}/attempt-2"), 120)
    job.cluster.admin("scontrol", "update", f"JobId={job_id}", "TimeLimit=60")
    await_log("resumed from step", 2)
    job.login.run('scancel --batch --signal=USR1 "$1"', job_id)


def print_logs(job):
    """pytest shows this only for a test that failed."""
    folders = job.folder.replace(job.name, f"{job.name}*")
    print(job.login.run(f"tail -vn 25 {folders}/{{slurm.log,nodes/*/*/node.log}} 2>&- || true"))


def causes(result):
    return [past["cause"] and past["cause"]["summary"] for past in result["history"]]


def test_words_paths_and_the_allocation_reach_a_wrapper_whole(make_job):
    odd = """a b %j 'c' "d" $(e) #f"""
    job = make_job(job_launcher="node", sbatch_nodes=2, sbatch_gpus_per_node="a100:2", sbatch_cpus_per_task=2)
    state_dir, words = f"{job.output_dir}/{odd}", [odd, "x\n#SBATCH --hold\ntouch ~/injected", "\\"]
    settings = {
        "job_state_dir": state_dir,
        "job_env": {"ODD": odd, "ID": "@{SLURM_JOB_ID}"},
        "job_secret_env": {"TOKEN": "hunter2-hunter2"},
        "job_setup": ["export FROM_SETUP=$SLURMD_NODENAME"],
        "sbatch_time": "3-0",
        "sbatch_exclude": "node[2-3]",
        "sbatch_args": [f"--comment={odd} \\ --hold"],
    }
    job.submit(["report.py", *words], "--check", **settings).succeeds("#SBATCH --gpus-per-node=a100:2", "srun ")
    assert not job.login.exists(job.output_dir)

    result = job.submit(["report.py", *words], job_wait=True, **settings).succeeds().result
    assert [(node["host"], node["state"]) for node in result["nodes"]] == [
        ("node4", "succeeded"),
        ("node5", "succeeded"),
    ]
    for rank, node in enumerate(result["nodes"]):
        report = json.loads(job.login.read(node["log"]).split("] report ", 1)[1])
        wanted = {
            "RANK": str(rank),
            "NUM_GPU": "2",
            "WORLD_SIZE": "4",
            "MASTER_ADDR": job.cluster.compute[2].address,
            "MASTER_PORT": str(result["port"]),
            "FROM_SETUP": node["host"],
            "ID": result["slurm"]["job_id"],
            "ODD": odd,
            "TOKEN": "********",
        }
        assert {name: report["env"][name] for name in wanted} == wanted
        assert (report["argv"], report["prefix"]) == (words, "/opt/venv")
    assert f"Comment={odd} \\ --hold" in job.cluster.admin("scontrol", "show", "job", result["slurm"]["job_id"])
    assert "attempt 1 succeeded" in job.login.read(result["slurm"]["log"])
    assert job.login.run('grep -rl hunter2 "$1" || true', state_dir) == ""
    assert not job.login.exists("injected")
    assert not job.submit(["report.py", *words], **settings).succeeds("Nothing was started").changed

    job.play("logs", job_state_dir=state_dir, logs_host="node5").succeeds("node5, attempt 1", '"cwd"')
    job.play("logs", job_state_dir=state_dir, logs_dest=str(job.controller.folder)).succeeds()
    assert "report" in (job.controller.folder / job.name / "node5/attempt-1/rank-1.log").read_text()
    job.play("clean", job_state_dir=state_dir).succeeds()
    assert job.login.run('ls "$1/jobs"', state_dir) == ""


def test_what_cannot_run_is_refused_with_nothing_queued(make_job):
    job = make_job(job_launcher="direct")
    job.submit("report.py", sbatch_partition="nowhere").fails("node1: Slurm refuses the job: invalid partition")
    job.submit("report.py", sbatch_nodes=9).fails("Requested node configuration is not available")
    job.login.write(f"{job.output_dir}/0.json", "{}")
    folds = {"folds_list": "0-1", "folds_require": [f"{job.output_dir}/@{{MUSTER_FOLD}}.json"]}
    job.submit("report.py", playbook="folds", **folds).fails(f"fold 1 needs {job.output_dir}/1.json")
    assert job.name not in job.login.run("squeue --states=all --format=%j")


def test_the_login_profile_beats_no_option_and_a_time_over_the_partitions_is_refused(make_job):
    job = make_job(job_launcher="direct", sbatch_time="8-0", job_teardown='echo "teardown: $MUSTER_STATE"')
    job.submit("true").fails("sbatch_time is 8-0, and the partition main allows 7-00:00:00")
    try:
        job.login.write(".bash_profile", "export SBATCH_CLUSTERS=other\n")
        job.submit("true").fails("SBATCH_CLUSTERS is other")
        job.login.write(".bash_profile", "export SBATCH_PARTITION=main SBATCH_CLUSTERS=lab\n")
        options = {"sbatch_args": "-p urgent", "sbatch_exclusive": True, "job_wait": True}
        job.submit(["sh", "-c", 'echo "in $SLURM_JOB_PARTITION of $WORLD_SIZE"'], **options).succeeds()
    finally:
        job.login.run("rm .bash_profile")
    assert "in urgent of 4" in job.log()
    assert "teardown: succeeded" in job.log()


def test_an_image_job_trusts_its_allocation_whatever_nvidia_smi_there_is(make_job, cluster):
    apptainer = ensure_apptainer(cluster.lab)
    job = make_job(job_launcher="direct", sbatch_gpus_per_node="a100:2", **apptainer.settings)
    broken = f"/tmp/{job.name}"
    job.login.write(f"{broken}/nvidia-smi", "#!/bin/sh\necho no driver; exit 9\n", "755")
    setup = [*apptainer.settings["job_setup"], f"PATH={broken}:$PATH"]
    job.submit(
        ["sh", "-c", 'echo "$SLURM_CPUS_ON_NODE CPUs for $WORLD_SIZE"'], job_setup=setup, job_wait=True
    ).succeeds()
    assert "2 CPUs for 2" in job.log()


def test_a_partitions_own_number_of_cpus_for_a_gpu_stands(make_job, cluster):
    job = make_job(job_launcher="direct", sbatch_gpus_per_node="a100:2", sbatch_partition="roomy")
    cluster.admin("scontrol", "create", "PartitionName=roomy", "Nodes=ALL", "JobDefaults=DefCpuPerGPU=3")
    try:
        job.submit(["sh", "-c", 'echo "$SLURM_JOB_CPUS_PER_NODE CPUs"'], job_wait=True).succeeds("] 6 CPUs")
    finally:
        cluster.cancel_all(job.name)
        cluster.admin("scontrol", "delete", "PartitionName=roomy")


def test_the_command_submits_follows_and_fetches_a_job_and_its_folds(make_job, command_for):
    job = make_job(**PUPPETS)
    muster = command_for(job)
    orders = ["*/* say the same", "1/* meet", "1/1 exit 3", "2/* write result", "2/* exit 0"]
    muster("run", "--max-restarts=1", "puppet.py", *orders).succeeds(
        "--- attempt 2, after node5", "rank 1 is up", "succeeded"
    )
    muster("logs").succeeds("[rank 0-1] the same", "[slurm] ")
    muster("fetch", job.name, "result").succeeds("1 file")

    folds = make_job(job_launcher="direct")
    command_for(folds)("run", "--folds-list=0-1", "report.py").succeeds("[fold-1 rank 0] report", "(2 succeeded)")


def test_the_command_submits_from_a_host_in_no_group_when_given_an_sbatch_variable(make_job, command_for):
    job = make_job(**PUPPETS)
    muster = command_for(job)
    (muster.folder / "inventory.yml").write_text(job.cluster.lab.inventory({"all": [job.login]}, {}))
    muster("run", "report.py").succeeds("[rank 1] report", "succeeded")
    assert muster.json("status")["slurm"]["job_id"]


def test_a_waiting_job_shows_its_reason_and_is_submitted_once(make_job):
    job = make_job(job_launcher="direct", sbatch_args="--begin=now+1hour", job_secret_env={"TOKEN": "hunter2"})
    result = job.submit("report.py").succeeds("PENDING: BeginTime").result
    assert (result["state"], result["slurm"]["reason"]) == ("pending", "BeginTime")
    assert not job.submit("report.py").succeeds().changed
    job.submit("report.py", job_args="--other").fails("already pending with other settings", "job_args")
    job.play("heal").succeeds("is a Slurm job")
    assert not job.submit("report.py", job_replace="if_changed").succeeds().changed
    assert [job_id for _name, job_id, _state in job.queue()] == [result["slurm"]["job_id"]]
    assert job.submit("report.py", job_args="--other", job_replace="if_changed").succeeds().changed
    assert [job_id == result["slurm"]["job_id"] for _name, job_id, _state in job.queue()] == [False]

    assert job.play("stop").succeeds().result["state"] == "stopped"
    assert job.queue() == []
    assert job.login.run('grep -rl hunter2 "$1" || true', job.folder) == ""


def test_a_preempted_job_comes_back_and_a_cancelled_one_does_not(make_job):
    job = make_job(**PUPPETS)
    job_id = job.submit("resumable.py 143").succeeds().result["slurm"]["job_id"]
    job.await_ranks()
    job.login.run("srun --partition=urgent --nodelist=node5 --cpus-per-task=16 true")
    job.await_log("rank 1 is up in attempt 2, after ['saved-1-0', 'saved-1-1']", attempt=2)

    job.login.run('scancel "$1"', job_id)
    result = job.play("wait").fails("was stopped").result
    assert causes(result) == ["Slurm requeued it", None]
    assert job.queue() == []
    assert [node.processes() for node in job.cluster.compute[2:]] == [[], []]


def test_a_crash_with_no_restarts_is_final(make_job):
    job = make_job(**PUPPETS)
    result = job.submit(["puppet.py", "*/1 raise no luck"], job_wait=True).fails("node5: rank 1 exited with 1").result
    assert (result["attempt"], result["slurm"]["state"]) == (1, "FAILED")
    shown = sections(job)
    assert all(node in shown["timeline"] for node in ("node4", "node5"))
    assert "RuntimeError: no luck" in shown["logs"]
    assert all(words in shown["setup"] for words in ("Python 3.", "#SBATCH"))


def test_exit_codes_124_and_143_requeue_up_to_a_cap_of_their_own(make_job):
    job = make_job(**PUPPETS, sbatch_max_requeues=1, job_on_event=["sh", "-c", 'cat >>"$MUSTER_OUTPUT/events"'])
    orders = ["1/0 train 1-20", "1/0 exit 124", "2/1 train 11-30", "2/1 exit 143"]
    result = job.submit(["puppet.py", *orders], job_wait=True).fails("sbatch_max_requeues").result
    assert (result["attempt"], result["slurm"]["requeues"]) == (2, 1)
    events = list(map(json.loads, job.login.read(f"{job.output_dir}/events").splitlines()))
    assert [(event["event"], event["cause"]["exit_code"]) for event in events] == [("restart", 124), ("end", 143)]
    assert [(past["first_step"], past["last_step"]) for past in result["history"]] == [(1, 20), (11, 30)]
    assert (events[1]["time_spent"], events[1]["progress"]["step"]) == (result["time_spent"], 30)
    assert result["time_spent"]["redone"] > 0


def test_the_time_limit_covers_all_allocations_and_lets_the_ranks_save(make_job):
    job = make_job(**PUPPETS, job_time_limit=15)
    script = '[ "$MUSTER_ATTEMPT" != 1 ] || { sleep 3; exit 124; }; exec python resumable.py 143'
    result = job.submit(["sh", "-c", script], job_wait=True).fails("job_time_limit").result
    assert (result["state"], result["cause"]["reason"], result["slurm"]["requeues"]) == ("stopped", "time_limit", 1)
    assert job.login.run('ls "$1"', job.output_dir).split() == ["saved-2-0", "saved-2-1"]
    assert job.queue() == []


def test_stalls_restart_and_a_fatal_line_does_not(make_job):
    job = make_job(**PUPPETS, job_max_restarts=5, job_stall_timeout=3, job_fatal_patterns=["NaN detected"])
    result = job.submit(["puppet.py", "2/1 say NaN detected"], job_wait=True).fails("job_fatal_patterns").result
    assert [past["cause"]["kind"] for past in result["history"]] == ["stall", "fatal"]


def test_a_node_that_keeps_failing_is_excluded(make_job):
    job = make_job(job_launcher="direct", job_max_restarts=5, sbatch_exclude="node[2-3]")
    command = ["sh", "-c", 'test "$SLURMD_NODENAME" != node4']
    result = job.submit(command, job_wait=True).succeeds("Passed over: node4 caused 2 failures").result
    assert (result["attempt"], result["nodes"][0]["host"], result["slurm"]["excluded"]) == (3, "node5", ["node4"])


def test_a_job_comes_back_after_its_first_node_has_died(make_job):
    job = make_job(job_launcher="direct", sbatch_exclude="node[2-3]")
    job.submit("resumable.py 143").succeeds()
    job.await_log("is up")
    node = job.cluster.compute[2]
    node.stop()
    job.cluster.admin("scontrol", "update", "NodeName=node4", "State=DOWN", "Reason=dead")
    try:
        job.await_log("is up", attempt=2)
    finally:
        node.start()
        job.cluster.start_daemons(node)

    result = job.play("stop").succeeds().result
    assert [past["state"] for past in result["history"]] == ["lost", "stopped"]
    assert result["history"][0]["cause"]["host"] == "node4"
    assert job.login.read(f"{job.output_dir}/saved-2-0") == "SIGTERM"
    assert job.queue() == []


@pytest.mark.slow
def test_a_first_node_that_died_is_named_though_it_is_back_before_the_job(make_job):
    job = make_job(**PUPPETS)
    job.submit("resumable.py 143").succeeds()
    job.await_ranks()
    until(lambda: job.play("status").result["state"] == "running", 120)
    node = job.cluster.compute[2]
    node.stop()
    job.cluster.admin("scontrol", "update", "NodeName=node4", "State=DOWN", "Reason=dead")
    node.start()
    job.cluster.start_daemons(node)
    job.await_ranks(attempt=2)

    lost = job.play("stop").succeeds().result["history"][0]
    assert (lost["state"], lost["cause"]["host"]) == ("lost", "node4")


def test_a_job_goes_on_after_losing_a_worker_and_after_a_requeue_that_slurm_refuses(make_job):
    job = make_job(**PUPPETS)
    job_id = job.submit("resumable.py 143").succeeds().result["slurm"]["job_id"]
    job.await_ranks()
    worker = job.cluster.compute[3]
    worker.kill(
        [process for process in worker.processes() if f"node /shared/home/roamer/{job.folder}" in process.command]
    )
    job.await_ranks(attempt=2)

    job.cluster.admin("scontrol", "update", f"JobId={job_id}", "Requeue=0")
    job.login.run('scancel --batch --signal=USR1 "$1"', job_id)
    job.await_ranks(attempt=3)
    result = job.play("stop").succeeds().result
    assert (result["history"][0]["state"], result["history"][0]["cause"]["host"]) == ("lost", "node5")
    assert result["slurm"]["job_id"] != job_id
    assert "ExitCode=75:" in job.cluster.admin("scontrol", "show", "job", job_id)
    assert job.queue() == []


@pytest.mark.slow
def test_three_folds_run_in_apptainer_on_staged_data_two_at_a_time(make_job, cluster):
    job = make_job(**PUPPETS, **ensure_apptainer(cluster.lab).settings)
    for fold in "012":
        job.login.write(f"{job.output_dir}/data {fold}/index", f"shards of fold {fold}")
    settings = {
        "playbook": "folds",
        "folds_list": "0-2",
        "folds_parallel": 2,
        "folds_require": ["@{MUSTER_DATA}/index"],
        "stage_source": f"{job.output_dir}/data @{{MUSTER_FOLD}}",
        "job_done_file": "@{MUSTER_OUTPUT}/done",
    }
    job.submit("resumable.py 0", **settings).succeeds()
    job.await_ranks(fold="0")
    job.await_ranks(fold="1")
    rows = job.status()["folds"]
    assert [(row["fold"], row["state"]) for row in rows] == [("0", "running"), ("1", "running"), ("2", "pending")]
    assert "read shards of fold 1 from /var/tmp/muster-stage-" in job.log(fold="1")
    assert "in an image: True" in job.log(fold="1")

    # Fold 2 waits behind fold 0, and must get the turn that fold 1 gives up.
    job.login.write(f"{job.output_dir}/fold-1/crash", "")
    job.await_ranks(fold="2")
    job.login.run('scancel --batch --signal=USR1 "$1"', rows[0]["slurm"]["job_id"])
    job.login.write(f"{job.output_dir}/fold-2/finish", "")
    job.await_log("after ['saved-1-0', 'saved-1-1']", attempt=2, fold="0")
    assert "files copied: 0" in job.log(2, fold="0")
    job.login.write(f"{job.output_dir}/fold-0/finish", "")

    play = job.play("wait").fails("2 succeeded", "1 failed", "fold-1: rank", "the loss is not a number")
    table = [
        line.split()[:3] for line in play.output.split("RUN ")[1].replace(f"{job.name}.fold-", "").splitlines()[1:4]
    ]
    assert table == [["0", "succeeded", "2"], ["1", "failed", "1"], ["2", "succeeded", "1"]]
    assert job.queue() == []

    job.play("report", report_file=f"{job.controller.folder}/report.html").succeeds()
    assert "the loss is not a number" in (job.controller.folder / "report.html").read_text()

    job.login.run('mv "$1/crash" "$1/finish"', f"{job.output_dir}/fold-1")
    again = job.submit("resumable.py 0", job_wait=True, **settings).succeeds().result
    assert [row["attempt"] for row in again["folds"]] == [2, 2, 1]
    job.play("clean").succeeds()
    assert job.name not in job.login.run("ls .local/state/muster/jobs")


def test_each_run_of_a_sweep_starts_from_the_shipped_files(make_job, tmp_path):
    (tmp_path / "weights").write_text("initial")
    job = make_job(job_launcher="direct", job_source=str(tmp_path), job_setup="true", job_sweep_parallel=1)
    job.submit(
        ["sh", "-c", "grep initial weights && echo trained >weights"], job_sweep="n=1,2", job_wait=True
    ).succeeds()


def test_a_sweep_is_fixed_and_widened_while_it_runs_and_a_job_follows_it(make_job, tmp_path):
    source = shutil.copytree(PROGRAMS, tmp_path / "source")
    job = make_job(job_launcher="direct", job_source=str(source), job_nodes=1, job_gpus_per_node=1, job_queue=True)
    follower, command = make_job(job_launcher="direct", job_after=[job.name]), ["swept.py", "@{lr}"]

    def states():
        return [run["state"] for run in job.status()["runs"]]

    job.submit(command, job_sweep="lr=crash,stay,0.10", job_sweep_parallel=1).succeeds()
    until(lambda: states() == ["failed", "running", "pending"])
    follower.submit("report.py").fails(f"it follows {job.name}.lr-crash, which has failed")

    (source / "fixed").touch()
    job.submit(command, job_sweep="lr=crash,stay,0.10", job_sweep_parallel=3).succeeds()
    assert follower.submit("report.py").succeeds().result["state"] == "pending"
    until(lambda: states() == ["succeeded", "running", "succeeded"])
    assert job.login.read(f"{job.output_dir}/lr-0.10/value-1") == "0.10"
    job.play("report", report_file=f"{job.controller.folder}/report.html").succeeds()
    assert (job.controller.folder / "report.html").read_text().count("<polyline") == 2

    job.play("stop", job_name=f"{job.name}.lr-stay").succeeds()
    follower.play("wait").fails(f"it follows {job.name}, which was stopped")
    job.login.write(f"{job.output_dir}/lr-stay/go", "")
    job.submit(command, job_sweep="lr=crash,stay,0.10").succeeds()
    follower.submit("report.py", job_wait=True).succeeds()
    job.play("clean", job_name=f"{job.name}.lr-stay").succeeds()
    assert job.status()["state"] == "succeeded"

    (source / "fixed").unlink()
    assert job.submit(command, job_sweep="lr=crash", job_wait=True).fails().result["state"] == "failed"
    job.play("clean", job_name=f"{job.name}.lr-crash").succeeds()
    assert job.status()["state"] == "failed"
    job.play("clean").succeeds()
    assert job.name not in job.login.run("ls .local/state/muster/jobs")


def test_where_requeueing_is_off_folds_go_on_by_a_chain_that_ends_with_them(make_job):
    job = make_job(**PUPPETS, sbatch_requeue=False, sbatch_signal="USR2", folds_list="a b", folds_parallel=1)
    first = job.submit("resumable.py 0", playbook="folds").succeeds().result["folds"][0]["slurm"]["job_id"]
    job.await_ranks(fold="a")
    job.login.run('scancel --batch --signal=USR1 "$1"', first)
    job.await_ranks(fold="b")
    assert [state for _name, _id, state in job.queue()].count("RUNNING") == 1
    assert job.login.read(f"{job.output_dir}/fold-a/saved-1-1") == "SIGUSR2"

    job.login.write(f"{job.output_dir}/fold-a/finish", "")
    job.login.run('scancel "$1"', next(job_id for _name, job_id, state in job.queue() if state == "RUNNING"))
    rows = job.play("wait").fails("was stopped").result["folds"]
    assert [(row["state"], row["attempt"]) for row in rows] == [("succeeded", 2), ("stopped", 1)]
    assert rows[0]["slurm"]["job_id"] != first
    shown = sections(job)
    assert all(words in shown["folds"] for words in ("a succeeded 2", "b stopped 1"))
    assert all(f"fold-{name}" in shown["timeline"] for name in "ab")
    assert job.queue() == []


@pytest.mark.slow
def test_the_example_survives_its_time_limit_and_usr1_and_is_known_after_slurm_has_forgotten_it(make_job):
    job = make_job(job_source="examples/fsdp", sbatch_nodes=2, sbatch_nodelist="node[2-3]")
    job.submit(["bash", "-c", THREE_ATTEMPTS], sbatch_time="1:00:00", sbatch_signal="USR1@60").succeeds()
    assert len(job.queue()) == 1

    interrupt_twice(job)
    result = job.start("wait").wait(600).succeeds().result
    assert causes(result) == ["it was warned with USR1", "it was warned with USR1", None]
    assert "interrupted at step" in job.log(2)
    assert "resumed from step" in job.log(3)
    assert "final loss" in job.log(3)

    job.cluster.start()
    result = job.status()
    assert (result["state"], result["slurm"]["state"]) == ("succeeded", None)
    job.play("report", report_file=f"{job.controller.folder}/report.html").succeeds()
    assert "final loss" in (job.controller.folder / "report.html").read_text()
    job.play("logs", logs_attempt=1).succeeds("interrupted at step")


@pytest.mark.parametrize("disk", ["/shared", "/var/tmp"])
def test_a_requeue_gets_the_checkpoint_that_the_last_allocation_has_torn(make_job, disk):
    job = make_job(**PUPPETS, job_resume_args="@{MUSTER_CHECKPOINT}")
    output = f"{disk}/{job.name}-output"
    job.submit(f"saver.py @{{MUSTER_OUTPUT}} 143 /shared/{job.name}.go", job_output_dir=output).succeeds()
    until(lambda: '"step": 7' in job.login.read(f"{job.folder}/attempt-1/record.json"))
    job.login.write(f"/shared/{job.name}.go", "")

    result = job.play("wait").succeeds().result
    assert (result["slurm"]["requeues"], result["checkpoint"]["path"]) == (1, f"{output}/ckpt.pt")
    assert all("resumed {'step': 7}" in job.login.read(node["log"]) for node in result["nodes"])
    job.play("clean").succeeds()
    assert not job.login.exists(f"{disk}/.{job.name}-output.muster")
