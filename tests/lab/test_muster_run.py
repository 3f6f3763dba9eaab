"""`muster run` and the verbs that manage a job, from the installed wheel."""

import contextlib
import json
import subprocess

import pytest

from tools import cached, checkout
from tools.lab import puppets
from tools.lab.command import Command
from tools.lab.job import PROGRAMS, STATE
from tools.lab.waiting import until

AWKWARD = ["--lr", "3e-4", "0.10", "{{ 7 * 7 }}", "a b", "", "&&", "-d", "--help", "$HOME", "é"]
PATIENT = ("--timeout", "120")


def test_a_new_user_writes_a_project_and_runs_it_with_the_words_as_typed(make_job, installed_command, lab):
    job = make_job(2)
    muster = Command(installed_command, job.controller)
    muster.environment |= {"ANSIBLE_SSH_COMMON_ARGS": f"-F '{lab.ssh_config}'", "TOKEN": "hush-hush", "MINE": "{# a"}
    muster("init", *(f"{node.user}@{node.name}" for node in job.nodes)).succeeds("Wrote job.yml", "Wrote inventory.yml")
    (muster.folder / "report.py").write_text((PROGRAMS / "report.py").read_text())

    flags = ["--name", job.name, "--launcher=DIRECT", "--env=A={{ b }} c", "--env=MINE", "--secret-env=TOKEN"]
    run = muster("run", *flags, "-e", "job_setup=export D='e f'", "--", "report.py", *AWKWARD)

    run.succeeds("Source: 1 file", "[rank 0] report", "[rank 1] report", f"{job.name}: succeeded")
    for report in job.reports():
        assert report["argv"] == AWKWARD
        assert [report["env"][name] for name in ("A", "MINE", "D", "TOKEN")] == ["{{ b }} c", "{# a", "e f", "*" * 8]
    again = muster("run", *flags, "-e", "job_setup=export D='e f'", "--", "report.py", *AWKWARD)
    assert "] report" not in again.succeeds("Nothing was started").output
    muster("init", "node3").fails("already another inventory.yml")


def test_the_command_and_the_playbooks_manage_each_others_jobs(make_job, command_for):
    job = make_job(4, job_launcher="direct")
    muster = command_for(job)
    started = muster("run", "-d", "puppet.py").succeeds("4 ranks on node1, node2", f"muster logs -f {job.name}")
    assert len(started.output.splitlines()) <= 12
    assert not job.launch("puppet.py").succeeds().changed
    refused = muster("run", "-d", "puppet.py", "other")
    assert (refused.rc, refused.output.count("--replace")) == (2, 1)
    assert job.play("stop").succeeds().result["state"] == "stopped"

    job.launch("puppet.py").succeeds()
    puppets.tell(job, "2/0 say step 7 loss 0.25")
    job.await_log("loss", job.nodes[0], attempt=2)
    (listed,) = (each for each in muster.json("ps", *PATIENT)["jobs"] if each["name"] == job.name)
    assert (listed["state"], listed["attempt"], listed["progress"]["loss"]) == ("running", 2, 0.25)
    assert muster.json("status").keys() == job.status().keys()
    muster("clean").fails("Stop it first")
    assert muster("wait", "--timeout=1").rc == 1
    assert muster.json("stop")["state"] == "stopped"
    job.await_end()
    assert job.name not in muster("ps", *PATIENT).succeeds().output
    muster("ps", "--all", *PATIENT).succeeds(job.name)


def test_a_failure_gives_its_cause_once_and_status_1_and_several_jobs_are_compared_and_cleaned(make_job, command_for):
    job = make_job(2, job_launcher="direct")
    muster, other = command_for(job), f"{job.name}-b"
    failed = muster("run", "puppet.py", "*/0 say step 1 loss 3.5", "*/* meet", "*/1 raise <broken>")
    assert (failed.rc, failed.output.count("node2: rank 1 exited with 1: RuntimeError: <broken>")) == (1, 1)
    orders = ["*/0 say step 1 loss 1.25", "*/* exit 0"]
    assert muster.json("run", "--name", other, "--env=API_KEY=hunter22", "puppet.py", *orders)["state"] == "succeeded"

    muster("report").succeeds(f"{job.name}-report.html")
    muster("report", job.name, other).succeeds("jobs-report.html")
    page = (muster.folder / "jobs-report.html").read_text()
    assert all(text in page for text in ("<td>3.5</td>", "<td>1.25</td>", "&lt;broken&gt;", "<td>job_command</td>"))
    assert "hunter22" not in page
    assert "job_launcher" not in page

    muster("clean", job.name, other).succeeds(f"removed {job.name}", f"removed {other}")
    assert muster.json("status", other, status=2)["cause"]["kind"] == "refused"


def test_ctrl_c_detaches_and_the_job_runs_on(make_job, command_for):
    job = make_job(2, job_launcher="direct")
    with command_for(job).on_a_terminal("run", "--setup", "sleep 2", "puppet.py") as terminal:
        terminal.await_text("rank 1 is up")
        terminal.type("\x03")
        assert terminal.wait() == 130
        assert all(text in terminal.output for text in ("Checking the nodes", "runs on", f"muster stop {job.name}"))
        assert "Traceback" not in terminal.output
    assert job.status()["state"] == "running"


def test_an_unreachable_node_is_marked_and_heal_replaces_it(make_job, command_for):
    job = make_job(3, spares=1, job_launcher="direct", job_lease=5)
    muster = command_for(job)
    muster("preflight", "--venv", "/usr").succeeds("3 nodes")
    muster("run", "-d", "puppet.py").succeeds()
    job.nodes[2].stop()
    job.await_end(*job.nodes[:2])

    muster("ps", "--all", *PATIENT).succeeds("node3 (unreachable)", "node3: the node is unreachable")
    healed = muster.json("heal")
    assert (healed["state"], [node["host"] for node in healed["nodes"]]) == ("running", ["node1", "node2", "node4"])


def test_a_node_that_never_answers_does_not_hold_a_listing_up(make_job, command_for):
    """Its login hangs until the test ends, so only the command's own limit can end the listing."""
    job = make_job(1, host_vars={"node1": {"ansible_python_interpreter": "sleep 600; python3"}})
    (node,) = command_for(job).json("nodes", "--timeout=0.5")["nodes"]
    assert (node["state"], "no answer in 0.5 s" in node["problem"]) == ("unreachable", True)


def test_mpirun_is_chosen_by_its_variables(make_job, command_for):
    job = make_job(2, job_venv="", job_env={"MODE": "finish"}, job_command="mpi_rank.py")
    result = command_for(job).json("run", "--venv=", "--mpirun-args=--mca mpi_yield_when_idle 1")
    assert (result["engine"], result["state"], len(job.reports())) == ("mpirun", "succeeded", 2)


def test_trials_are_chosen_by_their_variables(make_job, command_for, docker):
    job = make_job(1, **docker.settings, job_launcher="node", trials_count=3)
    run = command_for(job)("run", "--no-trials-clear-caches", "benchmark.py", "10", "20", "40")
    run.succeeds("Score of node1: 20.000 s")


def test_become_a_vault_and_a_dynamic_inventory_work_as_for_a_playbook(make_job, command_for):
    become = {"ansible_user": "admin", "ansible_become": True, "ansible_become_user": "trainer"}
    job = make_job(1, job_launcher="direct")
    muster = command_for(job)
    own = json.loads(job.controller.inventory.read_text())["master"]["hosts"]["node1"]
    listing = {"master": ["node1"], "_meta": {"hostvars": {"node1": {**own, **become}}}}
    (muster.folder / "inventory.yml").unlink()
    (muster.folder / "hosts.py").write_text(f"#!/usr/bin/python3\nprint({json.dumps(listing)!r})\n")
    (muster.folder / "hosts.py").chmod(0o755)
    (muster.folder / "ansible.cfg").write_text("[defaults]\ninventory = hosts.py\n")
    (muster.folder / "group_vars").mkdir()
    (muster.folder / "group_vars/all.yml").write_text("job_env: {WORD: '{{ inventory_hostname }}'}")
    (muster.folder / "password").write_text("open sesame")
    vault = ["ansible-vault", "encrypt", "--vault-password-file=password", "group_vars/all.yml"]
    subprocess.run(vault, cwd=muster.folder, env=muster.environment, input=b"", capture_output=True, check=True)

    muster("run", "report.py").fails("--ask-vault-pass")
    with muster.on_a_terminal("run", "--ask-vault-pass", "--env", "MORE=1", "report.py") as terminal:
        terminal.await_text("Vault password")
        terminal.type("open sesame\n")
        assert terminal.wait() == 0, terminal.output
    assert [job.reports()[0]["env"][name] for name in ("WORD", "MORE", "USER")] == ["node1", "1", "trainer"]


@pytest.mark.slow
@pytest.mark.parametrize("release", ["oldest", "newest"])
def test_the_command_works_with_this_ansible(make_job, release, tmp_path):
    tools = cached.ansible_core(release, "click", "psutil", "rich")
    become = {"ansible_user": "admin", "ansible_become": True, "ansible_become_user": "trainer"}
    job = make_job(2, job_launcher="direct", host_vars={"node2": become})
    installed = checkout.install_command(tmp_path, tools / "python")
    muster = Command(installed, job.controller, {"job_name": job.name, **job.settings})

    started = muster("run", "-d", "--env", "A={{ b }}", "puppet.py", "*/* write {{ c }}", "*/* say {% d").succeeds()
    assert "WARNING" not in started.output
    until(lambda: job.nodes[0].exists(f"{job.output_dir}/{{{{ c }}}}"))
    job.await_log("{% d")
    muster("logs").succeeds("[rank 0-1] {% d")
    muster("fetch", job.name, "{{ c }}").succeeds("1 file")
    assert muster.json("stop")["state"] == "stopped"


def test_those_who_wait_for_a_launch_fail_when_it_is_replaced_by_one_that_succeeds(make_job, command_for):
    job = make_job(2, job_launcher="direct")
    muster = command_for(job)
    attached = muster.start("run", "puppet.py")
    until(lambda: "rank 1 is up" in attached.output)
    waiting = [attached, muster.start("wait"), job.start("wait")]
    until(lambda: all("is up" in play.output for play in waiting))

    with contextlib.ExitStack() as frozen:
        for play in waiting:
            frozen.enter_context(play.frozen())
        muster("run", "--replace", "puppet.py", "*/* exit 0").succeeds()
    assert [play.fails("took this one's place").rc for play in waiting] == [1, 1, 2]
    assert waiting[2].result["state"] == "stopped"


def test_a_token_among_the_variables_reaches_the_ranks_and_nothing_else(make_job, command_for):
    job = make_job(2, job_launcher="direct", job_setup=["export SITE_TOKEN=$(echo 7ff1c2d9e0 | rev)"])
    muster = command_for(job)
    muster.environment["HF_TOKEN"] = "hf_9b71aa"
    words = ("--env=HF_TOKEN", "--env=MAX_TOKENS=512", "report.py", "@{SITE_TOKEN}")
    said = muster("run", "--check", *words).succeeds("HF_TOKEN=********", "MAX_TOKENS=512").output
    said += muster("run", *words).succeeds().output
    assert [(each["env"]["HF_TOKEN"], each["argv"]) for each in job.reports()] == [("*" * 8, ["*" * 8])] * 2
    muster("report", "-o", "page.html").succeeds()
    said += (muster.folder / "page.html").read_text()
    said += "".join(
        node.run(f"grep -ra . {STATE}/jobs/{job.name} --exclude='reserve*' --exclude-dir=code") for node in job.nodes
    )
    assert [text for text in ("hf_9b71aa", "0e9d2c1ff7") if text in said] == []
