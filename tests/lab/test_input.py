"""Files as people really save them, and nodes as people really keep them."""

import json
import uuid

import pytest

from tools.lab.job import PROGRAMS


def as_windows_saves_it(text):
    return b"\xef\xbb\xbf" + text.replace("\n", "  \r\n").encode()


def test_a_job_file_and_an_inventory_of_ssh_aliases_from_windows_mean_the_same_as_clean_ones(lab, make_job):
    job = make_job(2)
    job.controller.inventory = job.controller.folder / "hosts.ini"
    hosts = f"[gpu]\nnode[1:2]\n\n[all:vars]\nansible_ssh_common_args=-F {lab.ssh_config}\n"
    job.controller.inventory.write_bytes(as_windows_saves_it(hosts))
    job_file = job.controller.folder / "job.yml"
    settings = f"""job_source: {PROGRAMS}
job_output_dir: {job.output_dir}
job_launcher: direct
job_command: report.py crème
job_procs_per_node: "2"
job_wait: yes
job_force: no
job_setup: |
  export NOTE=brûlée
"""
    job_file.write_bytes(as_windows_saves_it(settings))
    job.play("fsdp", "-e", f"@{job_file}").fails("hosts.ini", "byte-order mark")

    job.controller.inventory.write_bytes(as_windows_saves_it(hosts)[3:])
    job.play("fsdp", "-e", f"@{job_file}").succeeds()
    assert [(report["argv"], report["env"]["NOTE"]) for report in job.reports()] == [(["crème"], "brûlée")] * 4


@pytest.fixture
def odd_account(lab):
    """A user with a read-only home, whose shell is chatty on one node and not bash on the other."""
    first, second = lab.nodes()[:2]
    name = f"odd{uuid.uuid4().hex[:6]}"
    for node, shell in ((first, "/bin/bash"), (second, "/bin/dash")):
        node.run(
            """useradd --password '*' --create-home --shell "$2" "$1" && cd "/home/$1"
            printf '%s\n' "printf 'Welcome {'; echo quota >&2" 'export LC_ALL=de_DE.ISO-8859-1' | tee .bashrc >.profile
            chown root . && chmod 755 .""",
            name,
            shell,
            user="root",
        )
    yield name
    for node in (first, second):
        node.run('userdel --force "$1"; rm -rf "/home/$1" "/tmp/$1"', name, user="root")


def test_a_noisy_or_foreign_login_shell_a_missing_locale_and_a_read_only_home_do_no_harm(odd_account, make_job):
    job = make_job(2, user=odd_account, job_launcher="direct", job_wait=True, job_setup="export NOTE=é")
    job.launch(["report.py", "crème"]).fails("node1", f"/home/{odd_account}", "job_state_dir")

    elsewhere = {"job_state_dir": f"/tmp/{odd_account}"}
    job.launch(["report.py", "crème"], **elsewhere).succeeds()
    logged = job.play("logs", **elsewhere).succeeds().result
    for node, status in zip(job.nodes, logged["nodes"], strict=True):
        report = json.loads(node.read(status["log"]).partition("] report ")[2])
        assert (report["argv"], report["env"]["NOTE"]) == (["crème"], "é")


def test_torchrun_and_the_link_work_over_ipv6(add_ipv6, make_job):
    job = make_job(2, job_network="fd6d:7573::/64", job_wait=True)
    ipv6 = [add_ipv6(node) for node in job.nodes]
    result = job.launch("report.py").succeeds().result
    assert [node["address"] for node in result["nodes"]] == ipv6
    assert [report["env"]["MASTER_ADDR"] for report in job.reports()] == ipv6[:1] * 2
