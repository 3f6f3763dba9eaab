"""Starting from nothing on real nodes, with a home for each and with one for all."""

import pytest

# It saves once more when it is stopped, as a trainer does.
TRAIN = """
echo "found [$(cat out/saved "$MUSTER_OUTPUT"/saved-* 2>&-)]"
save() { mkdir -p out; echo old | tee out/saved >"$MUSTER_OUTPUT/saved-$RANK"; }
trap 'save; exit' TERM
sleep 300 & wait
"""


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
