"""What a playbook accepts in an inventory, the command accepts too."""

import pytest

OMIT = "{{ unset | default(omit) }}"
# A connection plugin that takes variables which it does not declare.
PLUGIN = '''
from ansible.plugins.connection import local

DOCUMENTATION = """
name: own
options:
  pipelining: {default: false, type: boolean}
"""

class Connection(local.Connection):
    allow_extras = True

    def exec_command(self, cmd, **more):
        return super().exec_command(self.get_option("_extras")["ansible_own_first"] + cmd, **more)
'''


def test_a_connection_variable_that_is_omitted_or_null_is_unset(project):
    names = "host port user password ssh_private_key_file ssh_common_args ssh_extra_args timeout remote_tmp"
    names += " connection become become_user become_method shell_executable"
    project.inventory(a={f"ansible_{name}": OMIT for name in names.split()}, b={"ansible_become": None})

    assert project.muster("ps").strip() == "No job runs or waits. --all shows those that have ended."
    calls = (project.folder / "ssh.calls").read_text()
    assert " a /bin/sh -c " in calls
    assert not [word for word in ("omit", "Port=", "User=", "sudo") if word in calls]


def test_a_job_variable_may_refer_to_what_ansible_sets_in_a_task(project):
    text = "{{ ansible_user }}@{{ ansible_host }} by {{ ansible_connection }}, one of {{ ansible_play_batch | length }}"
    project.inventory(a={"job_command": ["echo", text + ", {{ ansible_check_mode }}"], "job_launcher": "direct"})

    assert "ada@a by ssh, one of 1, True" in project.playbook("fsdp", "--check", "--user=ada", "-ejob_name=x")
    assert "ada@a by ssh, one of 1, True" in project.muster("run", "--check", "--user=ada")


def test_a_connection_plugin_gets_the_variables_with_its_prefix(project):
    (project.folder / "own.py").write_text(PLUGIN)
    project.environment["ANSIBLE_CONNECTION_PLUGINS"] = str(project.folder)
    project.inventory(a={"ansible_connection": "own", "ansible_own_first": "touch {{ inventory_hostname }}.reached; "})

    project.muster("ps")
    assert (project.folder / "a.reached").exists()


def test_a_private_key_in_the_inventory_goes_to_ansibles_agent(project):
    if "core 2.18" in project.run(project.tools / "ansible", "--version"):
        pytest.skip("ansible-core 2.18 has no agent")
    project.run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", "key")
    project.inventory(a={"ansible_private_key": (project.folder / "key").read_text()})
    project.environment |= {"ANSIBLE_SSH_AGENT": "auto", "ANSIBLE_LOCAL_TEMP": "/tmp"}  # its socket needs a short path

    project.muster("ps")
    assert "SSH_AUTH_SOCK=" in (project.folder / "ssh.env").read_text()


def test_ssh_finds_ansibles_password_program_when_the_command_is_a_link_as_pipx_makes(project):
    venv = project.folder / "venv"
    venv.mkdir()
    (venv / "ansible").symlink_to(project.tools / "ansible")
    (venv / "muster").write_text("from muster_train.__main__ import main\nmain()\n")
    (project.folder / "muster").symlink_to(venv / "muster")
    if "core 2.18" in project.run(venv / "ansible", "--version"):
        pytest.skip("ansible-core 2.18 uses sshpass")
    project.inventory(a={"ansible_password": "word"})

    project.run(project.tools / "python", project.folder / "muster", "ps")
    assert f"SSH_ASKPASS={venv}/ansible\n" in (project.folder / "ssh.env").read_text()
