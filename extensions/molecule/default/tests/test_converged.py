"""The nodes after converge and its repeat."""

testinfra_hosts = ["ansible://master", "ansible://workers"]


def test_the_job_runs_once_and_not_as_root(host):
    assert [process.user for process in host.process.filter(comm="sleep")] == ["trainer"]


def test_the_repeat_started_no_second_attempt(host):
    job = f"{host.user().home}/.local/state/muster/jobs/converged/{host.check_output('hostname')}"
    assert [name for name in host.file(job).listdir() if name.startswith("attempt-")] == ["attempt-1"]
    assert host.file(f"{job}/attempt-1/record.json").mode == 0o600


def test_the_bytecode_folder_is_the_users_alone(host):
    folder = host.file(f"/var/tmp/muster-pycache-{host.user().uid}")
    assert (folder.is_directory, folder.user, folder.mode) == (True, "trainer", 0o700)
