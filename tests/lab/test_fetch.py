"""Bringing a job's output to the controller, with the playbook and with the command."""

import hashlib

WRITE = """
cd "$MUSTER_OUTPUT" && mkdir -p "step 5" && cd "step 5"
echo "shard $RANK" >"shard-$RANK"; echo same >config; echo "own $RANK" >state; : >empty; ln -s .. up
"""


def files_in(folder):
    paths = (path for path in folder.rglob("*") if path.is_file() and path.name != ".gitignore")
    return {str(path.relative_to(folder)): path.read_text() for path in paths}


def test_a_folder_that_each_node_wrote_a_part_of_comes_whole_or_the_fetch_fails(make_job, tmp_path):
    job = make_job(2, job_launcher="direct", job_output_dir=None, job_wait=True)
    job.launch(["sh", "-c", WRITE]).succeeds()
    wanted = {"fetch_path": "step 5/", "fetch_dest": str(tmp_path / "here")}

    assert job.play("fetch", **wanted).succeeds("step 5/state.node2", "left out, as no plain file: step 5/up").changed
    assert files_in(tmp_path / "here/step 5") == {
        "shard-0": "shard 0\n",
        "shard-1": "shard 1\n",
        "config": "same\n",
        "empty": "",
        "state": "own 0\n",
        "state.node2": "own 1\n",
    }
    assert not job.play("fetch", **wanted).succeeds().changed
    job.play("fetch", **{**wanted, "fetch_path": "absent"}).fails("there is no file in")
    job.play("fetch", **{**wanted, "fetch_path": "../.."}).fails("outside the job's output folder")
    job.nodes[1].stop()
    job.play("fetch", **wanted).fails("the files of node2 are missing")


def test_an_interrupted_fetch_goes_on_where_it_stopped_and_needs_no_master(make_job, command_for):
    stall = '{ head -c 8500000; [ "$(head -c 1 | wc -c)" = 0 ] || sleep 600; }'
    job = make_job(2, job_launcher="direct", job_wait=True)
    job.launch(["sh", "-c", '[ $RANK = 1 ] || head -c 20000000 /dev/urandom >"$MUSTER_OUTPUT/model"']).succeeds()
    muster, (master, worker), own = command_for(job), job.nodes, f"/tmp/{job.name}"
    master.write(f"{own}/python", f'#!/bin/sh\npython3 "$@" | {stall}\n', "755")
    here = muster.folder / f"{job.name}-output"
    with muster.on_a_terminal("fetch", "-l", "node1", "-e", f"ansible_python_interpreter={own}/python") as terminal:
        terminal.await_text("Fetching: 8.4/20.0 MB, ")
        terminal.type("\x03")
        assert terminal.wait() == 130
    assert not (here / "model").exists()
    master.stop()

    muster("fetch").succeeds("1 file, 20.0 MB (11.6 MB sent)")
    assert hashlib.md5((here / "model").read_bytes()).hexdigest() in worker.run('md5sum "$1/model"', job.output_dir)
    assert (here / ".gitignore").read_text() == "*\n"
