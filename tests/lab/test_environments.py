"""Python environments and shells as people have them."""

import pytest

from tools.lab.job import STATE


def test_a_copied_venv_that_only_inherits_torch_runs_torchrun_with_its_own_python(make_job):
    job = make_job(1, job_wait=True)
    venv = f"/tmp/{job.name}"
    script = """
        /opt/venv/bin/python -m venv --without-pip "$1.old" && mv "$1.old" "$1"
        echo /opt/venv/lib/python3.??/site-packages >"$(echo "$1"/lib/python3.??/site-packages)/base.pth"
        printf '#!%s\\n' "$1.old/bin/python" >"$1/bin/torchrun" && chmod +x "$1/bin/torchrun"
    """
    job.nodes[0].run(f"set -e; {script}", venv)
    job.launch("report.py", job_venv=venv).succeeds()
    (report,) = job.reports()
    assert (report["prefix"], report["env"]["TORCHELASTIC_RUN_ID"]) == (venv, job.name)


def test_a_project_that_builds_its_venv_in_the_source_runs_in_it(make_job, tmp_path):
    """As uv, Poetry and pixi do: the build is skipped where there is one, and its scripts name their place."""
    (tmp_path / "pyproject.toml").touch()
    (tmp_path / "sync.sh").write_text(
        '[ ! -d .venv ] && [ "$POETRY_VIRTUALENVS_IN_PROJECT" ] && touch poetry.lock || exit 0\n'
        "/usr/bin/python3 -m venv --without-pip .venv\n"
        """printf '#!%s\\nimport sys; print("in", sys.prefix)' "$PWD/.venv/bin/python" >.venv/bin/train\n"""
        "chmod +x .venv/bin/train\n"
    )
    job = make_job(1, job_launcher="direct", job_source=str(tmp_path), job_setup="sh sync.sh", job_venv="")
    job.launch("train", job_wait=True).succeeds(f"in /home/trainer/{STATE}/jobs/{job.name}/node1/source/.venv")


def test_an_odd_profile_and_crlf_files_do_no_harm_and_the_setup_shells_state_holds(make_job):
    job = make_job(1, job_launcher="DIRECT", job_wait=True)
    (node,), own = job.nodes, f"/tmp/{job.name}"
    node.write(
        f"{own}/env.sh", 'export PLACE=/data\r\n\r\nif true; then\r\n  export HERE="${BASH_SOURCE[0]}"\r\nfi\r\n'
    )
    node.write(f"{own}/list", "A=b\r\n")
    node.write(".bash_profile", "export FROM_PROFILE=yes\nexec /bin/sh\n")
    try:
        setup = [f"source {own}/env.sh", "umask 027", "ulimit -Sn 555", f"cd {own}"]
        job.launch("@{MUSTER_SOURCE}/report.py", job_setup=setup).succeeds()
        job.launch("report.py", job_setup=f"export $(cat {own}/list)").fails("carriage return at the end of A")
    finally:
        node.run("rm .bash_profile")
    (report,) = job.reports()
    assert [report["env"][name] for name in ("FROM_PROFILE", "PLACE", "HERE")] == ["yes", "/data", f"{own}/env.sh"]
    assert (report["umask"], report["nofile"][0], report["cwd"]) == (0o027, 555, own)


def test_scripts_run_from_a_noexec_filesystem(make_job):
    job = make_job(2, job_launcher="direct", job_wait=True)
    assert "noexec" in job.nodes[0].run("grep ' /dev/shm ' /proc/mounts")
    job.launch("./wrapper.sh", job_state_dir=f"/dev/shm/{job.name}").succeeds("] report ")


@pytest.mark.parametrize(("command", "state"), [("true", "succeeded"), ("sleep 999", "stopped")])
def test_job_teardown_runs_once_on_every_node(make_job, command, state):
    job = make_job(2, job_launcher="direct", job_teardown='echo "$MUSTER_STATE" >>"$MUSTER_OUTPUT/$(hostname)"')
    job.launch(command, job_wait=state == "succeeded").succeeds()
    if state == "stopped":
        job.play("stop").succeeds()
    assert job.nodes[0].run('cat "$1"/node[12]', job.output_dir).split() == [state, state]
