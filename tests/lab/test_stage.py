"""Staging over SSH. test_slurm.py has it under Slurm and in Apptainer."""

PLAYBOOK = """
- hosts: all
  gather_facts: false
  roles: [muster.train.stage]
"""


def test_ranks_read_their_node_s_copy_or_else_are_told_the_shared_one(make_job):
    job = make_job(2, job_launcher="direct", host_vars={"node2": {"stage_dir": "/small", "stage_keep_free": 0}})
    source = f"{job.output_dir}/a data set"
    job.nodes[0].write(f"{source}/index", "x" * 4_000_000)
    command = ["sh", "-c", 'echo "$1 has $(wc -c <"$MUSTER_DATA/index")"', "sh", "@{MUSTER_DATA}"]
    job.launch(command, stage_source=f"{source}s").fails("to be staged, was not found")

    playbook = job.controller.folder / "stage.yml"
    playbook.write_text(PLAYBOOK)
    job.controller.environment["ANSIBLE_COLLECTIONS_PATH"] = "playbooks/collections"
    assert job.play(playbook, stage_source=source).succeeds(f"node2 reads the shared copy {source}: no room").changed

    play = job.launch(command, stage_source=source, job_wait=True).succeeds("node2 reads the shared copy")
    own, shared = (node["staged"] for node in play.result["nodes"])
    assert (own["local"], own["files"], shared["path"]) == (True, 0, source)
    assert own["path"].startswith("/var/tmp/muster-stage-")
    assert f"{own['path']} has 4000000" in job.log(job.nodes[0])
    assert f"{source} has 4000000" in job.log(job.nodes[1])
    job.nodes[1].run("rm -r /small/muster-stage-*")
