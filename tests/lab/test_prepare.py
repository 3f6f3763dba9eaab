"""`prepare` on nodes without root. What needs a kernel or systemd of its own is in tests/guest."""

import base64
import io
import zipfile

import pytest

BINDER = ".local/share/muster/binder.sh"
PYCACHE = "/var/tmp/muster-pycache-2001"


def test_with_no_variables_and_no_root_it_does_what_it_can_and_says_what_it_skipped(make_job):
    job = make_job(1, spares=1)
    nodes = job.nodes + job.spares
    for node in nodes:
        node.run('rm -rf "$@"', BINDER, PYCACHE)

    job.play("prepare", job_name=None).succeeds(
        f"binder          changed  /home/trainer/{BINDER}",
        f"pycache         changed  {PYCACHE}",
        "linger          skipped  No systemd-logind",
        "efa_nv_peermem  skipped  No EFA device",
        "tcp_tuning      skipped  Set tcp_tuning_enabled=true",
        "python_env      skipped  Set python_env_requirements",
    )
    for node in nodes:
        assert node.run('stat -c "%U %a" "$1"', PYCACHE) == "trainer 700\n"
        said = node.run('LOCAL_RANK=0 "$1" echo ran 2>&1', BINDER)
        assert said == f"binder: {node.name}, local rank 0: nothing bound: no GPU\nran\n"

    job.play("prepare", prepare_state="absent").succeeds()
    assert not any(node.exists(path) for node in nodes for path in (BINDER, PYCACHE))


@pytest.mark.parametrize(("role", "variable"), [("binder", "binder_source"), ("python_env", "python_env_requirements")])
def test_a_file_that_the_controller_lacks_is_named_with_its_variable(make_job, tmp_path, role, variable):
    play = make_job(1).play("prepare", f"--tags={role}", **{variable: str(tmp_path / "missing")})
    play.fails(f"The controller has no file {tmp_path}/missing. Correct {variable}.")


def test_having_no_host_to_prepare_is_an_error(make_job):
    make_job(1).play("prepare", job_hosts="node1:!node1").fails("there is no host in job_hosts")


def offer_wheel(node, folder, version):
    archive, info = io.BytesIO(), f"tiny-{version}.dist-info"
    with zipfile.ZipFile(archive, "w") as wheel:
        wheel.writestr("tiny.py", f"print({version})")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: tiny\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    script = 'mkdir "$1" && base64 -d >"$1/$2"'
    node.run(script, folder, f"tiny-{version}-py3-none-any.whl", stdin=base64.b64encode(archive.getvalue()).decode())


@pytest.fixture
def build_venv(tmp_path):
    """Offers each node one version of a package, and asks for any version."""

    def build(job, versions):
        for node, version in zip(job.nodes, versions, strict=True):
            offer_wheel(node, f"/tmp/{job.name}", version)
        (tmp_path / "requirements.txt").write_text("tiny\n")
        return job.play(
            "prepare",
            "--tags=python_env",
            python_env_requirements=str(tmp_path / "requirements.txt"),
            python_env_path=f"~/{job.name} venv",
            python_env_pip_args=f"--no-index --find-links /tmp/{job.name}",
        )

    return build


@pytest.mark.slow
def test_nodes_that_share_a_home_build_one_venv(make_job, build_venv):
    job = make_job(2, user="roamer")
    play = build_venv(job, [1, 1]).succeeds("python_env      changed", "python_env      ok")
    for node in job.nodes:
        assert node.run('"$1/bin/python" -m tiny', f"{job.name} venv") == "1\n", play.output


@pytest.mark.slow
def test_a_node_whose_venv_came_out_differently_is_named(make_job, build_venv):
    build_venv(make_job(2), [1, 2]).fails("node2 has ['tiny-2'] where node1 has ['tiny-1']", "Pin these")
