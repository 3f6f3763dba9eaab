"""What a rank is started with: its words, variables, limits and secrets."""

import hashlib
import uuid

import pytest

from tools.lab.job import STATE

AWKWARD = ["two words", 'it\'s "quoted"', "a$$b $HOME ${local_rank} `id`", "first\nsecond\n", "crème brûlée", "", "*"]
LIKE_TORCHRUNS = ["--log", "--nnodes=9", "--", "-m", "--help"]


def test_arguments_and_variables_reach_the_ranks_unchanged_through_torchrun(make_job):
    job = make_job(2, job_wait=True, torchrun_rendezvous_id="seven", job_port=20417)
    env = {f"VALUE_{number}": text for number, text in enumerate(AWKWARD)}
    job.launch(["report.py", *AWKWARD], job_args=LIKE_TORCHRUNS, job_env=env).succeeds()

    for rank, (node, report) in enumerate(zip(job.nodes, job.reports(), strict=True)):
        source = f"/home/trainer/{STATE}/jobs/{job.name}/{node.name}/source"
        expected = {
            **env,
            "RANK": str(rank),
            "WORLD_SIZE": "2",
            "TORCHELASTIC_RUN_ID": "seven",
            "MASTER_ADDR": job.nodes[0].address,
            "MASTER_PORT": "20417",
            "MUSTER_JOB": job.name,
            "MUSTER_ATTEMPT": "1",
            "MUSTER_NODES": "2",
            "MUSTER_NODE_RANK": str(rank),
            "MUSTER_OUTPUT": job.output_dir,
            "MUSTER_SOURCE": source,
            "GLOO_SOCKET_IFNAME": node.interface,
            "NCCL_SOCKET_IFNAME": f"={node.interface}",
        }
        assert {name: report["env"].get(name) for name in expected} == expected
        assert (report["argv"], report["cwd"], report["prefix"]) == (AWKWARD + LIKE_TORCHRUNS, source, "/opt/venv")


@pytest.mark.parametrize(("launcher", "program", "ranks"), [("direct", "-m package", 4), ("node", "./wrapper.sh", 2)])
def test_modules_and_executables_run_and_a_string_is_split_but_never_run_by_a_shell(make_job, launcher, program, ranks):
    job = make_job(2, job_launcher=launcher, job_procs_per_node=2, job_wait=True)
    job.launch(f"{program} 'a b' $HOME ';' >file").succeeds()

    assert [report["argv"] for report in job.reports()] == [["a b", "$HOME", ";", ">file"]] * ranks
    assert [report["env"]["RANK"] for report in job.reports()] == [str(rank) for rank in range(ranks)]


def test_setup_lines_conda_hooks_profiles_placeholders_and_limits_shape_each_nodes_environment(make_job):
    job = make_job(2, job_launcher="direct", host_vars={"node2": {"infiniband_adapter": "mlx5_3"}})
    prefix = f"/tmp/{job.name}/conda prefix"
    for node in job.nodes:
        node.write(f"{prefix}/etc/conda/activate.d/hook.sh", 'export FROM_HOOK="$CONDA_PREFIX/lib"\n')
        node.run('mkdir "$1"/{bin,conda-meta} && ln -s /usr/bin/python3 "$1/bin"', prefix)
    job.launch(
        ["@{MUSTER_SOURCE}/report.py", "@{PLACE}/@{MUSTER_NODE_RANK}", "@@{PLACE}"],
        job_venv=prefix,
        job_workdir="~",
        job_setup=["shopt -q login_shell", 'export PLACE="on $(hostname)"'],
        job_env={"NCCL_DEBUG": "INFO", "DATA": "@{MUSTER_OUTPUT}/data"},
        job_env_profiles=["infiniband"],
        job_ulimits={"nofile": 777},
        job_wait=True,
    ).succeeds()

    first, second = job.reports()
    assert (first["argv"], second["argv"]) == (["on node1/0", "@{PLACE}"], ["on node2/1", "@{PLACE}"])
    assert (first["env"].get("NCCL_IB_HCA"), second["env"]["NCCL_IB_HCA"]) == (None, "=mlx5_3")
    assert (second["cwd"], second["nofile"][0]) == ("/home/trainer", 777)
    env = second["env"]
    assert (env["PLACE"], env["FROM_HOOK"], env["DATA"]) == ("on node2", f"{prefix}/lib", f"{job.output_dir}/data")
    assert (env["NCCL_DEBUG"], env["NCCL_IB_TIMEOUT"]) == ("INFO", "22")
    assert env["PATH"].startswith(f"{prefix}/bin:")


def test_a_secret_reaches_the_ranks_and_no_output_command_line_or_file(make_job):
    job, secret = make_job(2), f"hush-{uuid.uuid4().hex}"
    script = 'echo "the token is $TOKEN"; printf %s "$TOKEN" | sha256sum; exec sleep infinity'
    settings = {"job_secret_env": {"TOKEN": secret}}
    plays = [job.launch(["sh", "-c", script], "-vvv", *check, **settings).succeeds() for check in (["--check"], [])]
    job.await_log(hashlib.sha256(secret.encode()).hexdigest())
    plays.append(job.play("logs", "-vvv").succeeds("the token is"))

    assert not [play for play in plays if secret in play.output]
    assert secret not in str(plays[1].result)
    for node in job.nodes:
        assert secret not in node.run("ps -eww -o args=")
        search = 'grep -rlsF -D skip -f - "$@" || true'
        places = [f"{STATE}/jobs/{job.name}", ".ansible", "/tmp", "/dev/shm", job.output_dir]
        assert node.run(search, *places, stdin=secret) == ""


def test_a_misspelt_script_is_named_with_the_nearest_one_in_the_source(make_job):
    job = make_job(2, job_launcher="direct")

    job.launch("reprot.py").fails("node1: reprot.py was not found in job_source", "Did you mean report.py?")


def test_a_variable_written_as_for_a_shell_is_refused(make_job):
    job = make_job(1, job_launcher="direct")
    job.launch("echo --out=$MUSTER_OUTPUT/a").fails("Write @{MUSTER_OUTPUT}")
