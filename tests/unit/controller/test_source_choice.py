"""What git and symbolic links mean for the files that are shipped."""

import os
import stat
from pathlib import Path

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.folder import JobFolder
from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from tests.unit.controller.shipping import git, repository, ship, survey, write


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("HOME", str(folder))
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL"):
        monkeypatch.delenv(name, raising=False)
    return folder


@pytest.fixture
def folder(tmp_path):
    return JobFolder(str(tmp_path / "job"), "")


@pytest.mark.parametrize("place", ["home/.config/git/ignore", "home/named", "src/.git/info/exclude"])
def test_every_ignore_file_of_git_counts_and_leaves_the_tree_clean(tmp_path, home, place):
    (tmp_path / "home").symlink_to(home)
    root = repository(tmp_path / "src", {"train.py": ""})
    write(tmp_path, {place: ".envrc", "src/.envrc": "TOKEN=1", "src/lib/.envrc": "TOKEN=2"})
    if place == "home/named":
        git(root, "config", "--global", "core.excludesFile", "~/named")
    source = survey(root)
    assert (list(source.files), source.revision.dirty) == (["train.py"], False)


def test_the_global_ignore_file_counts_outside_a_repository(tmp_path, home):
    write(home, {".config/git/ignore": ".envrc"})
    write(tmp_path, {"train.py": "", ".envrc": "TOKEN=1"})
    assert list(survey(tmp_path).files) == ["train.py"]


def test_a_work_tree_follows_the_exclude_file_of_its_repository(tmp_path):
    root = repository(tmp_path / "main", {"train.py": ""})
    git(root, "worktree", "add", "../branch")
    write(tmp_path, {"main/.git/info/exclude": ".envrc", "branch/.envrc": ""})
    assert list(survey(tmp_path / "branch").files) == ["train.py"]


@pytest.mark.parametrize("damaged", ["index", "config", "HEAD"])
def test_an_error_from_git_is_refused_with_its_words(tmp_path, damaged):
    repository(tmp_path, {".gitignore": "data/", "data/loader.py": ""})
    write(tmp_path, {f".git/{damaged}": "[damaged"})
    with pytest.raises(Refusal, match=r"git cannot say.*fatal"):
        survey(tmp_path)


def test_a_repository_is_refused_without_git_and_a_plain_folder_is_not(tmp_path, monkeypatch):
    root = repository(tmp_path / "src", {"train.py": ""})
    write(tmp_path, {"plain/train.py": ""})
    monkeypatch.setenv("PATH", str(tmp_path))
    assert list(survey(tmp_path / "plain").files) == ["train.py"]
    with pytest.raises(Refusal, match="git cannot say"):
        survey(root)


def test_a_launch_from_a_hook_of_another_repository_asks_the_sources_own(tmp_path, monkeypatch):
    root = repository(tmp_path / "src", {".gitignore": "*.json", "vocab.json": ""})
    monkeypatch.setenv("GIT_DIR", str(repository(tmp_path / "other", {"x": ""}) / ".git"))
    assert "vocab.json" in survey(root).files


@pytest.mark.parametrize("text", ["../common", "{}/common"])
def test_a_linked_folder_outside_the_source_is_shipped_by_its_own_ignore_rules(tmp_path, folder, text):
    root = repository(tmp_path / "src", {"train.py": ""})
    common = repository(tmp_path / "common", {"net.py": "the net", ".gitignore": "*.key"})
    write(common, {"cloud.key": ""})
    (common / "loop").symlink_to(".")
    (root / "common").symlink_to(text.format(tmp_path))
    source = survey(root)
    shipped = ship(source, folder)
    common.rename(tmp_path / "gone")
    assert (shipped / "common/loop/net.py").read_text() == "the net"
    assert sorted(os.listdir(shipped / "common")) == [".gitignore", "loop", "net.py"]
    assert source.revision.dirty


def test_an_absolute_link_into_the_source_leads_into_the_snapshot(tmp_path, folder):
    write(tmp_path, {"src/v2/net.py": ""})
    (tmp_path / "src/model").symlink_to(tmp_path / "src/v2")
    shipped = ship(survey(tmp_path / "src"), folder)
    assert (shipped / "model").resolve() == shipped / "v2"


def test_an_absolute_link_to_data_or_output_stays_a_link_that_the_nodes_need(tmp_path, folder):
    write(tmp_path, {"src/train.py": "", "storage/run/hparams.yaml": "", "storage/run/last.ckpt": ""})
    (tmp_path / "src/out").symlink_to(tmp_path / "storage")
    source = survey(tmp_path / "src")
    assert (ship(source, folder) / "out").readlink() == tmp_path / "storage"
    assert source.shipment.to_storage == {"out": str(tmp_path / "storage")}


def test_an_ignored_folder_is_not_shipped_through_a_link_unless_git_tracks_that(tmp_path):
    root = repository(tmp_path / "src", {".gitignore": "data/\nlib/"})
    write(tmp_path, {"data/shard": "", "lib/net.py": ""})
    for name in ("data", "lib"):
        (root / name).symlink_to(f"../{name}")
    git(root, "add", "lib")
    assert list(survey(root).files) == [".gitignore", "lib/net.py"]


def test_a_link_to_a_folder_above_the_source_is_refused(tmp_path):
    write(tmp_path, {"src/train.py": ""})
    (tmp_path / "src/up").symlink_to("..")
    with pytest.raises(Refusal, match=r"the link up .* holds the source itself"):
        survey(tmp_path / "src")


def modes(root):
    return {str(path.relative_to(root)): stat.S_IMODE(path.stat().st_mode) for path in Path(root).rglob("*")}


def test_files_and_folders_are_no_more_open_on_a_node_than_here(tmp_path, folder):
    root = tmp_path / "src"
    write(root, {"token": "", "run.sh": "", "shared": "", "keys/cloud": ""})
    for name, mode in {"token": 0o600, "run.sh": 0o750, "shared": 0o666, "keys": 0o700, "keys/cloud": 0o400}.items():
        (root / name).chmod(mode)
    assert modes(ship(survey(root), folder)) == {**modes(root), "shared": 0o644}

    for name, mode in {"token": 0o644, "shared": 0o600, "keys": 0o755}.items():
        (root / name).chmod(mode)
    assert modes(ship(survey(root), folder)) == modes(root)
