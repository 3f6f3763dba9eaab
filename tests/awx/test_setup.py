import copy
import re
import subprocess

import pytest

from tests.awx import rules
from tests.awx.running import empty_awx, set_up
from tools import cached, checkout
from tools.lab.lab import ROOT

# Loading the stand-in takes most of a minute, so one process runs all these tests.
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("awx")]


def playbook_templates(awx):
    return [each for each in awx.find("job_templates") if each["playbook"].startswith("playbooks/")]


def questions(awx):
    return [question for template in playbook_templates(awx) for question in template["survey"]["spec"]]


def test_every_playbook_gets_a_template_with_a_survey_that_logs_in_and_is_never_sliced(awx):
    templates = playbook_templates(awx)

    assert {ROOT / each["playbook"] for each in templates} == set(ROOT.glob("playbooks/*.yml"))
    for template in templates:
        assert template["survey_enabled"]
        assert template["survey"]["spec"]
        assert (template["job_slice_count"], template["allow_simultaneous"]) == (1, True)
        assert awx.one("credentials", name="nodes") in awx.linked(template, "credentials")


def test_a_second_run_changes_nothing(awx):
    before = copy.deepcopy(({n: o for n, o in awx.objects.items() if o["endpoint"] != "project_updates"}, awx.links))

    done = set_up(awx, awx_job_credentials=["tokens"])

    assert re.search(r"changed=0 .* failed=0", done.stdout), done.stdout
    assert ({number: awx.objects[number] for number in before[0]}, awx.links) == before


def test_no_question_can_give_a_blank_that_would_beat_the_inventory(awx):
    for template in playbook_templates(awx):
        assert rules.launch_variables(template, {}, need_all=False) == {}
        for question in template["survey"]["spec"]:
            with pytest.raises(rules.RefusedError):
                rules.launch_variables(template, {question["variable"]: ""}, need_all=False)


def test_no_form_takes_a_secret_an_owner_or_a_file_to_write_on_the_controller(awx):
    asked = {question["variable"] for question in questions(awx)}

    assert not [name for name in asked if re.search("secret|owner|result_file|_dest$", name)]
    with pytest.raises(rules.RefusedError, match="job_owner"):
        rules.launch_variables(awx.one("job_templates", name="muster stop"), {"job_name": "a", "job_owner": "bob"})


def test_the_inventory_comes_from_a_file_of_the_project(awx):
    source = awx.one("inventory_sources", inventory=awx.one("inventories", name="muster")["id"])

    assert source["source_project"] == awx.one("projects", name="muster")["id"]
    assert (awx.project / source["source_path"]).is_file()


def test_other_settings_reach_awx(awx):
    with empty_awx(awx.project) as other:
        lab = other.create("organizations", name="R&D: vision")
        hosts = other.create("projects", name="hosts", organization=lab["id"], scm_url="/hosts.git")
        settings = {
            "awx_organization": lab["name"],
            "awx_prefix": "gpu",
            "awx_image": "muster-ee",
            "awx_inventory_project": "hosts",
            "awx_heal_jobs": {"2024": True},
            "awx_heal_minutes": "10",
        }
        done = set_up(other, **settings)

    assert done.returncode == 0, done.stdout
    image = other.one("execution_environments", image="muster-ee")
    assert other.one("projects", name="gpu", organization=lab["id"])["default_environment"] == image["id"]
    assert other.one("inventory_sources")["source_project"] == hosts["id"]
    schedule = other.one("schedules", unified_job_template=other.one("job_templates", name="gpu heal")["id"])
    assert (schedule["extra_data"], schedule["enabled"]) == ({"job_name": "2024"}, True)
    assert schedule["rrule"].endswith("INTERVAL=10")


def test_wrong_settings_are_all_named_before_anything_is_made(awx):
    with empty_awx(awx.project) as other:
        before = copy.deepcopy(other.objects)
        done = set_up(other, awx_project_url="", awx_workflows=["status"], awx_heal_jobs="run1")

    assert done.returncode != 0
    for remedy in ("Set awx_project_url", "awx_workflows must be a list with fsdp", "awx_heal_jobs must map"):
        assert remedy in done.stdout
    assert other.objects == before


def test_ansible_builder_takes_the_execution_environment(tmp_path):
    argv = ["ansible-builder", "create", "--file", ROOT / "awx/execution-environment.yml", "--context", tmp_path]

    subprocess.run(argv, env=checkout.default_settings(tmp_path, cached.ansible_tools()), check=True)

    (recipe,) = tmp_path.glob("*file")
    assert "ansible-core>=2.18" in recipe.read_text()
    assert "openssh-clients" in (tmp_path / "_build/bindep.txt").read_text()
