"""A launch in one task of the user's own playbook."""

import json
import re

import pytest

from tools.lab import puppets
from tools.lab.lab import ROOT

DIRECT = {"command": "puppet.py", "launcher": "direct"}


def launch(hosts="master:workers", module="torchrun", keywords=None, **options):
    """A play that launches, and writes down what each host has registered."""
    task = {f"muster.train.{module}": options, "register": "out", **(keywords or {})}
    keep = {"content": "{{ out | to_json }}", "dest": "{{ playbook_dir }}/{{ inventory_hostname }}.json"}
    always = [{"copy": keep, "delegate_to": "localhost", "check_mode": False, "changed_when": False}]
    return {"hosts": hosts, "gather_facts": False, "tasks": [{"block": [task], "always": always}]}


def run(job, plays, *options, **variables):
    playbook = job.controller.folder / "site.yml"
    playbook.write_text(json.dumps(plays))
    return job.play(playbook, *options, **{**job.settings, **variables})


def registered(job):
    return [json.loads((job.controller.folder / f"{node.name}.json").read_text()) for node in job.nodes]


@pytest.mark.parametrize("forks", [1, 5])
def test_one_task_starts_the_gang_once_with_any_number_of_forks(make_job, forks):
    job = make_job(3)
    plays = [launch(name=job.name, **DIRECT)]

    assert run(job, plays, "-f", str(forks), job_name=None).succeeds().changed
    assert [len(job.ranks(node, "puppet.py")) for node in job.nodes] == [1, 1, 1]
    for out in registered(job):
        nodes = [(node["host"], node["state"], node["ranks"]) for node in out["job"]["nodes"]]
        assert nodes == [(node.name, "running", [rank]) for rank, node in enumerate(job.nodes)]

    assert not run(job, plays, "-f", str(forks), job_name=None).succeeds().changed
    assert [(out["started"], out["job"]["state"]) for out in registered(job)] == [(False, "running")] * 3
    assert not [process for process in job.processes() if "muster.train agent" in process.command]


@pytest.mark.slow
@pytest.mark.parametrize("way", ["playbook", "task"])
def test_four_nodes_train_the_fsdp_example(make_job, way):
    job = make_job(4, job_source=str(ROOT / "examples/fsdp"), job_wait=True)
    command = "train.py --steps 20"

    play = job.launch(command) if way == "playbook" else run(job, [launch(command=command)])

    play.succeeds()
    log = job.log(job.nodes[0])
    losses = [float(loss) for loss in re.findall(r"step \d+ loss (\S+)", log)]
    assert "training on 4 ranks" in log
    assert losses[-1] < losses[0] - 1


def test_check_mode_shows_every_node_with_one_fork_and_changes_nothing(make_job):
    job = make_job(2)
    check = run(job, [launch(command="report.py --lr 3e-4")], "--check", "-f", "1")

    assert check.succeeds("--node_rank=0", "--node_rank=1", "report.py --lr 3e-4").changed
    assert job.processes() == []
    assert not any(node.exists(f".local/state/muster/jobs/{job.name}") for node in job.nodes)


@pytest.mark.parametrize(
    ("forks", "host", "wrong", "word"),
    [
        (1, "node1", {"job_venv": "/opt/absent"}, "/opt/absent"),
        (1, "node2", {"job_procs_per_node": "many"}, "many"),
        (5, "node2", {"job_no_retry_codes": [3]}, "job_no_retry_codes"),
    ],
)
def test_a_gang_that_cannot_start_fails_the_play_by_the_hosts_name_and_leaves_nothing(
    make_job, forks, host, wrong, word
):
    job = make_job(3, host_vars={host: wrong})

    run(job, [launch(**DIRECT)], "-f", str(forks)).fails(f"{host}: ", word)

    last = registered(job)[-1]
    assert (last["failed"], last["job"]["state"], last["job"]["cause"]["host"]) == (True, "failed", host)
    assert job.processes() == []


def test_a_play_for_the_master_and_a_play_for_the_workers_make_one_job_that_can_be_waited_for(make_job):
    job = make_job(3)
    options = {**DIRECT, "command": ["puppet.py", "*/* exit 0"], "wait": True}

    run(job, [launch("master", **options), launch("workers", **options)]).succeeds("node2, node3")

    master, *workers = registered(job)
    assert master["job"]["state"] == "pending"
    for out in workers:
        assert [node["state"] for node in out["job"]["nodes"]] == [out["job"]["state"]] * 3 == ["succeeded"] * 3
    assert puppets.started(job) == [(1, 0), (1, 1), (1, 2)]


def test_a_loop_launches_each_item_and_a_crash_fails_the_task_that_waits(make_job):
    job = make_job(3)
    options = {**DIRECT, "command": ["puppet.py", "*/1 exit {{ item }}", "*/* exit 0"], "wait": True}

    run(job, [launch(keywords={"loop": [0, 7]}, name=job.name + "-{{ item }}", **options)], "-f", "2").fails("node2: ")

    first, second = (out["job"] for out in registered(job)[-1]["results"])
    assert (first["state"], second["state"], second["cause"]["exit_code"]) == ("succeeded", "failed", 7)


def test_the_option_hosts_picks_the_gang_and_mpirun_takes_one_task_too(make_job):
    job = make_job(3)

    play = launch(module="mpirun", command="sleep 600")
    play["tasks"][0]["block"][0]["muster.train.mpirun"]["hosts"] = "workers"
    run(job, [play]).succeeds()

    outside, *inside = registered(job)
    assert outside["skipped"]
    assert [[node["host"] for node in out["job"]["nodes"]] for out in inside] == [["node2", "node3"]] * 2
    assert [len(job.ranks(node, "sleep 600")) for node in job.nodes] == [0, 1, 1]


def test_a_host_that_when_skips_fails_the_launch_at_once_with_one_fork(make_job):
    job = make_job(3)
    play = launch(keywords={"when": "inventory_hostname != 'node3'"}, **DIRECT)
    run(job, [play], "-f", "1").fails("node3: the host has taken no part")
    assert job.processes() == []


def test_a_handler_that_one_host_notifies_launches_each_host_with_its_own_options(make_job):
    job = make_job(2)
    options = {
        "command": ["report.py", "{{ inventory_hostname }}"],
        "launcher": "direct",
        "replace": True,
        "wait": True,
    }
    notify = {"debug": {}, "changed_when": "inventory_hostname == item", "notify": "train"}
    tasks = [{**notify, "vars": {"item": "node2"}}, {"meta": "flush_handlers"}, {**notify, "changed_when": True}]
    handler = {"name": "train", "muster.train.torchrun": options, "environment": {"OWN": "{{ inventory_hostname }}"}}
    play = {"hosts": "all", "gather_facts": False, "tasks": tasks, "handlers": [handler]}
    assert run(job, [play]).succeeds().result["attempt"] == 2
    assert [(each["argv"], each["env"]["OWN"]) for each in job.reports()] == [([n.name], n.name) for n in job.nodes]


def test_each_verb_is_one_task_with_one_fork(make_job):
    job = make_job(3, spares=1, job_lease=3, job_launcher="direct")
    job.launch("puppet.py").succeeds()
    job.nodes[0].write(f"{job.output_dir}/model", "weights")
    job.nodes[2].stop()
    job.await_end(*job.nodes[:2])
    folder = job.controller.folder
    tasks = [
        {"muster.train.job_heal": {}, "register": "healed"},
        {"muster.train.job_diagnose": {}, "register": "diagnosed"},
        {"muster.train.job_fetch": {"path": "model", "dest": f"{folder}/out"}, "register": "fetched"},
        {"muster.train.job_report": {"file": f"{folder}/page.html"}, "run_once": True},
        {
            "assert": {
                "that": [
                    "healed.job.nodes[2].host == 'node4'",
                    "diagnosed.job.stacks is defined",
                    "fetched.files | length == 1",
                ]
            }
        },
        {"muster.train.preflight": {"venv": "/usr"}, "when": "inventory_hostname in ['node1', 'node2']"},
        {"muster.train.job_fetch": {"path": "absent", "dest": f"{folder}/out"}},
    ]
    play = run(job, [{"hosts": "all", "gather_facts": False, "tasks": tasks}], "-f", "1")
    play.fails("node4 takes the place of node3", "2 nodes", "there is no file in")
    assert (folder / "out/model").read_text() == "weights"
    assert "node4" in (folder / "page.html").read_text()
    assert not re.search(r"[A-Za-z0-9+/]{100}", play.output)


def test_a_role_under_when_does_not_take_an_earlier_launchs_answers_for_its_own(make_job):
    job = make_job(3, job_launcher="direct", job_command=["puppet.py", "*/* exit 0"], job_wait=True)
    role = {"include_role": {"name": "muster.train.torchrun"}}
    some = {**role, "when": "inventory_hostname != 'node3'"}
    tasks = [
        {**role, "vars": {"job_name": job.name}},
        {**some, "vars": {"job_name": f"{job.name}-b", "job_hosts": "node1,node2"}},
        {"assert": {"that": "job_result.nodes | length == 2 and job_result.name.endswith('-b')"}},
        {**some, "vars": {"job_name": job.name, "job_replace": True}},
    ]

    play = run(job, [{"hosts": "all", "gather_facts": False, "tasks": tasks}], job_name=None)

    assert play.fails("All assertions passed", "taken no part").result["cause"]["host"] == "node3"
    assert job.processes() == []


def test_a_launch_that_never_got_its_workers_gives_way_to_the_next_and_to_a_stop(make_job):
    job = make_job(2, job_link_port=20419)
    run(job, [launch("master", **DIRECT)]).succeeds()
    assert [process.command.strip() for process in job.processes()] == [f"muster.train agent {job.name}"]

    assert job.launch("puppet.py", job_launcher="direct").succeeds().result["attempt"] == 1
    run(job, [launch("master", replace=True, **DIRECT)]).succeeds()
    assert [len(job.ranks(node, "puppet.py")) for node in job.nodes] == [1, 1]

    job.play("stop").succeeds()
    assert job.processes() == []


def test_a_job_that_holds_its_fixed_ports_is_launched_again_and_replaced(make_job):
    job = make_job(2, job_launcher="direct", job_port=20420, job_link_port=20421)
    job.launch("puppet.py").succeeds()

    assert not job.launch("puppet.py").succeeds().changed
    assert job.launch("puppet.py", job_replace=True).succeeds().result["attempt"] == 2


def test_a_check_and_then_the_launch_leave_room_for_the_users_own_tasks(make_job):
    job = make_job(2, host_vars={"node2": {"venv": "/opt/absent"}})
    check = {"muster.train.torchrun": {**DIRECT, "venv": "{{ venv | default(omit) }}"}, "check_mode": True}
    tasks = [{**check, "register": "checked", "ignore_errors": True}, {"assert": {"that": "checked is failed"}}]
    tasks += [{"muster.train.torchrun": DIRECT, "register": "out"}, {"muster.train.job_stop": {}, "register": "ended"}]
    tasks += [{"muster.train.job_result": {"registered": ["ended"], "expect": "ended"}, "run_once": True}]
    play = run(job, [{"hosts": "all", "gather_facts": False, "tasks": tasks}]).succeeds("node2: the venv /opt/absent")
    assert (play.result["state"], play.result["attempt"]) == ("stopped", 1)
