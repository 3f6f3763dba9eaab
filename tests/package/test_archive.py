import json
import tarfile

import pytest

from tools import cached, checkout
from tools.lab.lab import ROOT


def test_the_archive_is_small_and_holds_only_what_users_need(archive):
    with tarfile.open(archive) as opened:
        members = opened.getmembers()

    assert archive.stat().st_size < 1 << 20
    assert {member.name.split("/")[0] for member in members} == {
        *("MANIFEST.json", "FILES.json", "README.md", "CHANGELOG.md", "COPYING"),
        *("awx", "docs", "examples", "inventories", "meta", "playbooks", "plugins", "roles"),
    }
    assert not [each.name for each in members if each.issym() or "/." in each.name or "__pycache__" in each.name]


def test_a_git_url_installs_the_same_files(installed, tmp_path):
    cloned = checkout.install(checkout.repository(tmp_path / "repository"), tmp_path / "home")

    def files(folder):
        return {
            each["name"]: each["chksum_sha256"] for each in json.loads((folder / "FILES.json").read_text())["files"]
        }

    assert files(cloned) == files(installed)


@pytest.mark.slow
def test_galaxy_importer_takes_it_without_a_warning(archive, user):
    user.tools = cached.ansible_tools()

    output = user.run("python", "-m", "galaxy_importer.main", archive)

    assert "Importer processing completed successfully" in output
    assert "ansible-lint run complete" in output
    assert not [line for line in output.splitlines() if line.startswith(("WARNING", "ERROR"))]


@pytest.mark.slow
def test_antsibull_docs_finds_no_fault(user):
    user.tools = cached.ansible_tools()
    options = ("--plugin-docs", "--validate-collection-refs=self", "--skip-rstcheck")

    assert user.run("antsibull-docs", "lint-collection-docs", *options, user.collection) == ""


def test_ansible_doc_shows_every_module_with_examples_and_results(user):
    names = [f"muster.train.{path.stem}" for path in (ROOT / "plugins/modules").glob("[a-z]*.py")]

    shown = user.documentation(*names)

    assert not [name for name in names if not (name in shown[name]["examples"] and shown[name]["return"])]


def test_ansible_doc_shows_every_role_with_its_variables(user):
    names = [f"muster.train.{path.name}" for path in (ROOT / "roles").iterdir()]

    shown = user.documentation("--type=role", *names)

    entries = [entry for name in names for entry in shown[name]["entry_points"].values()]
    assert len(entries) >= len(names)
    assert all(entry["short_description"] and entry["options"] for entry in entries)
    assert all(option["description"] for entry in entries for option in entry["options"].values())
