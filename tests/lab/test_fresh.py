"""Starting from nothing on real nodes, with a home for each and with one for all, and under Slurm."""

import contextlib

import pytest

from tools.lab.slurm import Cluster, SlurmJob

# It saves once more when it is stopped, as a trainer does.
TRAIN = """
echo "found [$(cat out/saved "$MUSTER_OUTPUT"/saved-* 2>&-)]"
save() { mkdir -p out; echo old | tee out/saved >"$MUSTER_OUTPUT/saved-$RANK"; }
trap 'save; exit' TERM
sleep 300 & wait
"""
COUNTS = 'mkdir -p out; echo >>out/n; echo >>"$MUSTER_OUTPUT/n"; echo found $(cat out/n "$MUSTER_OUTPUT/n" | wc -l)'


@pytest.mark.parametrize("user", ["trainer", "roamer"])
def test_neither_a_fresh_launch_nor_one_after_a_clean_finds_the_last_save(make_job, command_for, user):
    job = make_job(2, user=user, job_launcher="direct", job_output_dir=None)
    muster, command = command_for(job), ["sh", "-c", TRAIN]
    job.launch(command).succeeds()

    (moved, *_) = job.launch(command, job_fresh=True, job_replace=True).succeeds().result["set_aside"]
    job.await_log("found []", attempt=2)
    assert all(node.exists(f"{moved}/saved-{rank}") for rank, node in enumerate(job.nodes))

    muster("stop").succeeds()
    muster("clean").succeeds("kept its files")
    job.launch(command).succeeds("Starts from nothing")
    job.await_log("found []")

    muster("stop").succeeds()
    muster("clean", "--output").succeeds("deleted its files")
    for node in job.nodes:
        assert job.name not in node.run("ls muster-output .local/state/muster/jobs .local/state/muster/earlier")


@pytest.mark.slow
def test_folds_are_fetched_without_other_jobs_files_and_start_afresh_also_after_a_clean(lab, tmp_path):
    with Cluster.of(lab).running() as cluster:
        job = SlurmJob(cluster, job_launcher="direct", job_output_dir=None, folds_list="0", job_wait=True)
        with contextlib.closing(job):
            command, another = ["sh", "-c", COUNTS], "muster-output/another/n"
            job.login.write(another, "")
            job.submit(command, playbook="folds").succeeds()
            job.submit(command, playbook="folds", job_fresh=True).succeeds("Starts from nothing")
            job.play("fetch", fetch_dest=str(tmp_path)).succeeds()
            fetched = {str(path.relative_to(tmp_path)): path.read_text() for path in tmp_path.rglob("n")}
            assert fetched == {"fold-0/n": "\n", "fold-0/out/n": "\n"}

            job.play("clean").succeeds()
            job.submit(command, playbook="folds").succeeds("Starts from nothing")
            assert "found 2" in job.log(fold="0")
            job.play("clean", clean_output=True).succeeds()
            assert job.name not in job.login.run("ls muster-output")
            assert job.login.exists(another)
