"""MPI jobs under Debian's Open MPI 4 and conda-forge's Open MPI 5."""

import json

import pytest

from tools.lab.job import STATE
from tools.lab.open_mpi import ensure_open_mpi_5
from tools.lab.report import sections
from tools.lab.waiting import until

# The lab has fewer cores than ranks, and a rank that waits would otherwise spin.
POLITE = {"OMPI_MCA_mpi_yield_when_idle": "1"}
OVER_UCX = {"OMPI_MCA_pml": "ucx", "OMPI_MCA_pml_ucx_tls": "any", "OMPI_MCA_pml_ucx_devices": "any"}
AWKWARD = [":", "-np", "two words", "", "a$$b", "$HOME", "`id`", 'it\'s "so"', "*", "a;b", "--mca", "é\n"]
KEYS = ".ssh/authorized_keys"
OWN_KEYS = "# the user's own, with no newline at the end"


@pytest.fixture(params=[4, pytest.param(5, marks=pytest.mark.slow)])
def venv(request, lab):
    return ensure_open_mpi_5(lab) if request.param == 5 else ""


def launch(job, mode="finish", *options, env=(), **variables):
    given = {"job_command": "mpi_rank.py", "job_venv": "", "job_env": {**POLITE, "MODE": mode, **dict(env)}}
    return job.play("mpirun", *options, **{**given, **job.settings, **variables})


def leftovers(job):
    """Processes, private keys, scripts and admitted keys."""
    script = f'find {STATE}/jobs/"$1" -name mpi -o -name "key*" ! -name keeper.log 2>&-; grep -s muster- {KEYS}; true'
    nodes = [node for node in job.nodes + job.spares if node.is_running()]
    return job.processes() + [line for node in nodes for line in node.run(script, job.name).splitlines()]


@pytest.mark.parametrize("venv", [4, 5], indirect=True)
def test_an_all_to_all_on_four_nodes_with_unequal_slots_and_sshd_on_another_port(make_job, venv):
    slots = {"node1": 1, "node2": 2, "node3": 1, "node4": 3}
    host_vars = {name: {"ansible_port": 2222, "job_procs_per_node": count} for name, count in slots.items()}
    job = make_job(4, host_vars=host_vars, job_venv=venv, job_setup="export FROM_SETUP=$(hostname)")
    for node in job.nodes:
        node.write(KEYS, OWN_KEYS, "640")
    # Only the inventory's port is open between the nodes.
    for node in job.nodes[1:]:
        rule = f"type filter hook input priority 0; ip saddr {job.nodes[0].address} tcp dport 22 reject;"
        node.run("nft -f -", user="root", stdin=f"table inet lab_faults {{ chain input {{ {rule} }}; }}\n")

    env = {"TEXT": "a 'b' $c", **(OVER_UCX if venv else {})}
    play = launch(job, env=env, job_args=AWKWARD, job_secret_env={"TOKEN": "hush-hush"}, job_wait=True).succeeds()

    assert [node["ranks"] for node in play.result["nodes"]] == [[0], [1, 2], [3], [4, 5, 6]]
    homes = [node for node in job.nodes for _rank in range(slots[node.name])]
    for node, report in zip(homes, job.reports(), strict=True):
        seen = report["env"]
        assert (report["argv"], report["prefix"]) == (AWKWARD, venv or "/usr")
        assert (seen["TEXT"], seen["FROM_SETUP"], set(seen["TOKEN"])) == ("a 'b' $c", node.name, {"*"})
        assert seen["OMPI_MCA_btl_tcp_if_include"] == seen["UCX_NET_DEVICES"] == node.interface
    assert "[mpirun] ---" not in job.log(job.nodes[0]), "Open MPI complained"
    assert leftovers(job) == []
    assert {node.run(f"cat {KEYS}; stat -c %a {KEYS}; rm {KEYS}") for node in job.nodes} == {f"{OWN_KEYS}640\n"}


@pytest.mark.parametrize("how", ["exit", "abort"])
def test_the_rank_that_fails_is_named_and_the_gang_restarts(make_job, venv, how):
    job = make_job(3, job_venv=venv, job_max_restarts=1)
    result = launch(job, f"{how} 2", job_wait=True).succeeds().result
    cause = result["history"][0]["cause"]
    assert (result["attempt"], cause["host"], cause["rank"], cause["exit_code"]) == (2, "node3", 2, 7)
    if how == "exit":
        assert "Attempt 1: node3: rank 2" in sections(job)["cause"]
    assert leftovers(job) == []


def test_a_rank_that_open_mpi_ends_for_a_closed_socket_is_not_blamed_even_if_it_ends_first(make_job):
    job = make_job(2, job_procs_per_node=1)
    first, second = 'touch "$0"; exit 14', 'until [ -e "$0" ]; do sleep 0.05; done; sleep 0.2; exit 7'
    script = f'if [ "$OMPI_COMM_WORLD_RANK" = 0 ]; then {first}; else {second}; fi'
    play = launch(job, job_command=["sh", "-c", script, f"{job.output_dir}/ended"], job_wait=True)
    assert (play.fails().result["cause"]["rank"], play.result["cause"]["exit_code"]) == (1, 7)


def test_a_stop_gives_every_rank_its_grace_and_takes_the_key_out_of_a_shared_home(make_job, venv):
    job = make_job(4, user="roamer", job_venv=venv)
    launch(job, "idle").succeeds()
    job.await_log("is up")
    admitted = job.nodes[0].read(KEYS).splitlines()
    assert [line.split()[0] for line in admitted] == [f'restrict,from="{job.nodes[0].address}"'] * 3

    assert job.play("stop").succeeds().result["state"] == "stopped"
    assert job.nodes[0].run('cd "$1"; echo saved-*', job.output_dir) == "saved-0 saved-1 saved-2 saved-3\n"
    assert leftovers(job) == []


def test_ranks_and_keys_go_when_mpirun_is_killed(make_job, venv):
    job = make_job(3, job_venv=venv, job_stop_grace=1)
    launch(job, "idle").succeeds()
    job.await_log("is up")
    master = job.nodes[0]
    master.signal("KILL", *(process.pid for process in job.processes(master) if " --host " in process.command))
    job.play("wait").fails("node1: mpirun was killed by SIGKILL")
    assert leftovers(job) == []


def test_keys_go_when_the_keepers_are_killed(make_job):
    job = make_job(2)
    launch(job, "idle").succeeds()
    for node in job.nodes:
        node.signal("KILL", job.record(node)["keeper"]["pid"])
    job.await_end()
    assert leftovers(job) == []


def test_heal_puts_a_spare_in_a_dead_workers_place(make_job):
    job = make_job(2, spares=1, job_lease=2)
    launch(job, "idle").succeeds()
    job.await_log("is up")
    job.nodes[1].stop()
    job.await_end()
    result = job.play("heal", "--timeout=5", job_wait=True).succeeds().result
    assert [node["host"] for node in result["nodes"]] == ["node1", "node3"]
    assert result["history"][0]["cause"]["host"] == "node2"

    job.nodes[1].start()
    job.play("stop").succeeds()
    assert leftovers(job) == []


def test_a_spare_takes_the_dead_masters_place_with_no_controller(make_job):
    job = make_job(3, spares=1, job_lease=3, job_self_heal=True)
    launch(job, "idle").succeeds()
    job.await_log("is up")
    job.nodes[0].stop()

    result = job.play("wait", "--timeout=5").succeeds().result
    assert [node["host"] for node in result["nodes"]] == ["node4", "node2", "node3"]
    assert leftovers(job) == []


def test_the_example_runs_with_users_and_folders_that_differ_by_host(make_job):
    job = make_job(2, host_vars={"node2": {"ansible_user": "admin"}}, job_output_dir=None, job_source=None)
    given = {"job_command": None, "job_state_dir": "~/it's a $folder", "job_wait": True}
    launch(job, "finish", "--check", **given).succeeds(f"--host {job.nodes[0].address}:1,{job.nodes[1].address}:1")
    launch(job, **given).succeeds("rank 0 of 2 on node1: all blocks are right")


def test_hosts_that_are_one_machine_need_no_key(make_job, venv):
    job = make_job(2, job_procs_per_node=2, job_venv=venv)
    inventory = json.loads(job.controller.inventory.read_text())
    inventory["workers"]["hosts"]["node2"]["ansible_host"] = job.nodes[0].address
    job.controller.inventory.write_text(json.dumps(inventory))
    result = launch(job, job_wait=True).succeeds().result
    assert [node["ranks"] for node in result["nodes"]] == [[0, 1], [2, 3]]


def test_ranks_run_in_an_apptainer_image_and_a_stop_leaves_nothing(make_job, apptainer):
    job = make_job(2, host_vars={"node2": {"job_procs_per_node": 2}}, job_args=AWKWARD, **apptainer.settings)
    launch(job, "idle", env={"TEXT": "$(id) 'a'"}).succeeds()
    job.await_log("[rank 0] is up", job.nodes[0])
    for rank in (1, 2):
        job.await_log(f"[rank {rank}] is up", job.nodes[1])
    seen = [(report["in_image"], report["argv"], report["env"]["TEXT"]) for report in job.reports()]
    assert seen == [(True, AWKWARD, "$(id) 'a'")] * 3
    job.play("stop").succeeds()
    assert job.nodes[0].run('cd "$1"; echo saved-*', job.output_dir) == "saved-0 saved-1 saved-2\n"
    assert leftovers(job) == []


def test_a_key_that_sshd_does_not_take_is_reported_with_the_worker(make_job):
    job = make_job(2, mpi_ssh_authorized_keys="~/.ssh/unread")
    launch(job).fails("mpirun's ssh to node2", "Permission denied", "mpi_ssh_authorized_keys")
    assert job.nodes[1].run("cat .ssh/unread && rm .ssh/unread") == ""
    assert leftovers(job) == []


def test_nodes_with_different_releases_are_refused(make_job, lab):
    job = make_job(2, host_vars={"node1": {"job_venv": ""}, "node2": {"job_venv": ensure_open_mpi_5(lab)}})
    launch(job, job_venv=None).fails("node2: Open MPI is 5.", "on node1")
    assert leftovers(job) == []


def test_ranks_find_each_other_with_no_transport_chosen_though_one_node_alone_has_ipv6(add_ipv6, make_job, venv):
    job = make_job(2, job_venv=venv, job_procs_per_node=2)
    add_ipv6(job.nodes[1])
    launch(job, job_wait=True, wait_timeout=150).succeeds()
    assert len(job.reports()) == 4


def test_a_sites_and_a_sessions_settings_and_a_noexec_state_folder_do_not_break_the_launch(make_job, venv):
    job = make_job(2, job_venv=venv, job_wait=True)
    own = f"/tmp/{job.name}"
    files = {
        ".openmpi": "oob_tcp_if_exclude = lo,docker0\nbtl_tcp_if_exclude = lo,docker0\n"
        f"orte_default_hostfile = {own}/hosts\nplm_rsh_args = -q -x\n",
        ".prte": f"prte_if_exclude = lo\nprte_default_hostfile = {own}/hosts\nplm_ssh_args = -q -x\n",
    }
    session = "export OMPI_MCA_plm=slurm SLURM_JOBID=1 SLURM_NODELIST=node4 SLURM_TASKS_PER_NODE=1"
    for node in job.nodes:
        node.write(f"{own}/hosts", "node4 slots=1\n")
        for folder, text in files.items():
            node.write(f"{folder}/mca-params.conf", text)
    try:
        play = launch(job, job_setup=session, job_state_dir=f"/dev/shm/{job.name}").succeeds()
    finally:
        for node in job.nodes:
            node.run("rm -r .openmpi .prte")
    assert [node["ranks"] for node in play.result["nodes"]] == [[0], [1]]
    assert "[mpirun] ---" not in play.output, "Open MPI complained"


def test_diagnose_shows_the_stacks_of_mpi_ranks(make_job):
    job = make_job(2, job_procs_per_node=1)
    launch(job, job_command=["python3", "-c", "import signal; signal.pause()"]).succeeds()
    until(lambda: all("<module>" in node.read(f"{job.folder(node)}/stacks.json") for node in job.nodes))

    assert [stack["ranks"] for stack in job.play("diagnose").succeeds().result["stacks"]] == [[0, 1]]
