"""Which engine `muster run` chooses."""

import json

import pytest


@pytest.mark.parametrize(
    ("group", "said"),
    [("all", "--sbatch-time"), ("master", "there is no host in the groups slurm_login")],
)
def test_a_job_that_asks_for_slurm_is_never_run_on_the_host_itself(project, group, said):
    """The time is wrong, so that no command of Slurm runs here."""
    (project.folder / "inventory.yml").write_text(json.dumps({group: {"hosts": {"login": {}}}}))
    job = ("--name=j", "--launcher=direct", "--sbatch-time=soon")
    command = ("--", "touch", str(project.folder / "ran"))

    assert said in project.muster("run", *job, *command, status=2)
    assert not (project.folder / "ran").exists()

    project.muster("run", "--engine=torchrun", *job, *command)
    assert (project.folder / "ran").exists()
