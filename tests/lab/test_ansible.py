"""Jobs over SSH under Ansible's own keywords, and under its oldest and newest releases."""

import json
import os

import pytest

from tools import cached
from tools.lab import puppets
from tools.lab.job import STATE


def test_under_become_the_job_belongs_to_the_other_user_who_can_also_stop_it(make_job):
    become = {"ansible_user": "admin", "ansible_become": True, "ansible_become_user": "trainer"}
    job = make_job(2, job_launcher="direct", host_vars={"node1": become, "node2": become})
    script = 'echo "$(id -un) in $HOME has $(printf %s "$TOKEN" | wc -c) letters"; exec python3 puppet.py'
    job.launch(["sh", "-c", script], job_secret_env={"TOKEN": "open sesame"}).succeeds()
    job.await_log("is up")

    for node in job.nodes:
        assert "trainer in /home/trainer has 11 letters" in job.log(node)
        assert len(job.ranks(node, "puppet.py")) == 1
        assert node.run('find "$1" ! -user trainer', f"{STATE}/jobs/{job.name}") == ""
        assert not node.exists(f"/home/admin/{STATE}/jobs/{job.name}")
    assert job.play("stop").succeeds().result["state"] == "stopped"
    assert job.processes() == []


def test_a_plays_environment_reaches_the_ranks_of_each_host_and_job_env_overrides_it(make_job):
    job = make_job(2, job_launcher="direct", job_command="report.py", job_env={"BOTH": "job_env"}, job_wait=True)
    environment = {"ODD": "a 'b' \"c\" $d é", "HOST": "{{ inventory_hostname }}", "BOTH": "environment"}
    play = {"hosts": "all", "gather_facts": False, "environment": environment, "roles": ["muster.train.torchrun"]}
    playbook = job.controller.folder / "play.yml"
    playbook.write_text(json.dumps([play]))

    job.play(playbook, **job.settings).succeeds()

    seen = [[report["env"].get(name) for name in environment] for report in job.reports()]
    assert seen == [[environment["ODD"], node.name, "job_env"] for node in job.nodes]


@pytest.mark.slow
@pytest.mark.parametrize("release", ["oldest", "newest"])
def test_this_ansible_launches_heals_and_stops_a_job_over_ssh(make_job, release):
    job = make_job(2, spares=1, job_lease=3)
    tools = cached.ansible_core(release)
    job.controller.environment["PATH"] = f"{tools}:{os.environ['PATH']}"
    job.play("status", "--version").succeeds(str(tools))

    plays = [job.launch("puppet.py", job_secret_env={"WORD": "attempt"}).succeeds()]
    job.await_log("is up")
    job.nodes[1].cut_power()
    job.await_end()
    plays.append(job.play("heal", job_secret_env={"WORD": "attempt"}).succeeds("node3 takes the place of node2"))
    job.await_log("is up", job.nodes[0], *job.spares, attempt=2)
    job.nodes[1].restore()
    plays.append(job.play("logs").succeeds("rank 1 is up in *"))
    stop = job.play("stop").succeeds()

    assert (stop.result["state"], stop.result["history"][0]["cause"]["host"]) == ("stopped", "node2")
    assert puppets.started(job) == [(1, 0), (1, 1), (2, 0), (2, 1)]
    assert job.processes() == []
    assert not [play.output for play in (*plays, stop) if "WARNING" in play.output]
