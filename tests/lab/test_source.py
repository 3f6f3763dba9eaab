"""A job runs the code and data that its launch shipped, whatever other launches and runs do."""

import hashlib
import os

import pytest

from tools.lab.job import STATE
from tools.lab.waiting import until

# As `pip install -e .` and `pip install .` do, this leaves a link and a copy outside the snapshot.
INSTALL = 'ln -sfn "$PWD" {0}.link; head -n 1 version | tee {0}.copy >>{0}.setups; echo edited >>version'
REPORT = 'echo "linked" $(cat {0}.link/version) "and copied" $(cat {0}.copy); exec sleep 999'


@pytest.fixture
def installed(make_job, tmp_path):
    """A job that runs version one, whose source has been edited since."""
    (tmp_path / "version").write_text("one\n")
    job = make_job(2, job_launcher="direct", job_source=str(tmp_path), job_max_restarts=1)
    job.settings["job_setup"] = INSTALL.format(f"/tmp/{job.name}")
    job.launch(report(job)).succeeds()
    job.await_log("linked one edited and copied one")
    (tmp_path / "version").write_text("two\n")
    return job


def report(job):
    return ["sh", "-c", REPORT.format(f"/tmp/{job.name}")]


def setups(job):
    return [node.read(f"/tmp/{job.name}.setups").split() for node in job.nodes]


def restart(job):
    job.nodes[0].signal("KILL", *(each.pid for each in job.nodes[0].processes() if each.command == "sleep 999"))
    job.await_log("linked one edited and copied one", attempt=2)


def test_a_launch_that_the_running_job_turns_down_runs_no_job_setup(installed, tmp_path):
    installed.launch(report(installed)).fails("already running", "version")
    (tmp_path / "version").write_text("one\n")
    assert not installed.launch(report(installed)).succeeds().changed
    assert setups(installed) == [["one", "one"]] * 2


def test_a_replacement_that_starts_nothing_leaves_the_running_jobs_install(installed):
    installed.launch(report(installed), "--check", job_replace=True).succeeds()
    installed.launch("absent.py", job_replace=True).fails("absent.py")
    restart(installed)

    installed.launch(report(installed), job_replace=True).succeeds()
    installed.await_log("linked two edited and copied two", attempt=3)


def test_a_replacement_that_is_interrupted_in_job_setup_leaves_the_running_jobs_install(installed):
    slow = f"{installed.settings['job_setup']}; sleep 998"
    launch = installed.start_launch(report(installed), job_replace=True, job_setup=slow)
    until(lambda: all("two" in each for each in setups(installed)))
    master = installed.nodes[0]
    master.signal("TERM", *(each.pid for each in master.processes() if f"agent {installed.name}" in each.command))
    launch.fails()
    until(lambda: not any("pending" in each.command for each in installed.processes()))
    restart(installed)


def test_a_run_that_rewrites_a_large_file_in_place_does_not_change_it_for_the_next(make_job, tmp_path):
    (tmp_path / "weights").write_bytes(b"initial" + bytes(2 << 20))
    job = make_job(1, job_launcher="direct", job_source=str(tmp_path), job_sweep="n=1,2", job_wait=True)
    job.launch(["sh", "-c", '[ "$(head -c 7 weights)" = initial ] && printf trained 1<>weights']).succeeds()


def test_a_link_to_a_folder_that_a_node_lacks_is_refused_before_anything_starts(make_job, tmp_path):
    for name in ("source", "data"):
        (tmp_path / name).mkdir()
    (tmp_path / "source/data").symlink_to(tmp_path / "data")
    job = make_job(1, job_launcher="direct", job_source=str(tmp_path / "source"))
    job.launch("true").fails("node1", f"data in job_source is a link to {tmp_path}/data")
    assert not job.nodes[0].exists(f"{STATE}/jobs/{job.name}/node1/source")


def test_ranks_import_the_shipped_package_and_a_linked_one_and_not_an_old_clone(make_job, tmp_path):
    for name in ("source/src/net", "common"):
        (tmp_path / name).mkdir(parents=True)
        (tmp_path / name / "__init__.py").write_text(f"print('shipped {name}')")
    (tmp_path / "source/common").symlink_to("../common")
    (tmp_path / "source/train.py").write_text("import common, net")
    job = make_job(1, job_launcher="direct", job_source=str(tmp_path / "source"), job_wait=True)
    (node,), own = job.nodes, f"/tmp/{job.name}"
    node.write(f"{own}/src/net/__init__.py", "raise SystemExit('the old clone')")
    node.run('cd "$1"; /usr/bin/python3 -m venv --without-pip venv; cd venv/lib/*/site*; echo "$1/src" >a.pth', own)
    job.launch("train.py", job_venv=f"{own}/venv").succeeds("shipped source/src/net", "shipped common")


def test_a_large_source_is_passed_on_and_uploaded_to_a_node_behind_a_firewall(make_job, tmp_path):
    weights = os.urandom(5 << 20)
    (tmp_path / "weights").write_bytes(weights)
    job = make_job(3, job_launcher="direct", job_source=str(tmp_path), job_link_port=19871, job_wait=True)
    job.nodes[2].cut_off(*job.nodes[:2], but_for_ports=[19871])

    said = job.launch(["md5sum", "weights"]).succeeds("node3 gets the source from the controller").output

    assert "node2 gets the source" not in said
    assert all(hashlib.md5(weights).hexdigest() in job.log(node) for node in job.nodes)
    assert not [each for node in job.nodes for each in node.processes() if "muster.train source" in each.command]
