import io
import itertools
import json
import os
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.muster.train.plugins.module_utils._job.folder import JobFolder
from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.module_utils._node import snapshot
from tests.unit.controller.shipping import git, held, repository, ship, survey, write

FILES = ["a.py", "b.log", "a b", "#c", "d/a.py", "d/b.log", "d/e/a.py", "d/e/f/b.log", "e/d", "e/a.py"]
pieces = st.sampled_from(["a", "b.log", "d", "e", "*", "**", "?", "*.py", "[ab]*", "[!a]*", "a b", "\\#c", "f", "a**"])
rules = st.lists(
    st.tuples(
        st.sampled_from(["", "", "!", "/", "!/", "#"]),
        st.lists(pieces, min_size=1, max_size=3).map("/".join),
        st.sampled_from(["", "", "/", "  "]),
    ).map("".join),
    max_size=4,
).map("\n".join)


@settings(max_examples=150)
@given(rules, rules)
def test_gitignore_means_what_it_means_to_git(top, inner):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        write(root, {**dict.fromkeys([*FILES, "kept"], ""), ".gitignore": f"{top}\n!/kept", "d/.gitignore": inner})
        subprocess.run(["git", "init", "-q", "--template="], cwd=root, check=True)
        ask = ["git", "ls-files", "-z", "--others", "--exclude-per-directory=.gitignore"]
        assert set(survey(root).files) == set(subprocess.check_output(ask, cwd=root, text=True).split("\0")[:-1])


def test_a_folder_inside_a_repository_follows_the_rules_above_it(tmp_path):
    write(tmp_path, {".git/HEAD": "", ".gitignore": "*.pt\nbuild/", "src/a.py": "", "src/w.pt": "", "build/w.pt": ""})
    assert list(survey(tmp_path / "src").files) == ["a.py"]
    assert list(survey(tmp_path / "build").files) == ["w.pt"]


def test_the_digest_follows_content_and_mode_but_not_time(tmp_path):
    write(tmp_path, {"a.py": "1"})
    digests = [survey(tmp_path).digest]
    for change in (lambda path: os.utime(path, (1, 1)), lambda path: path.write_text("2"), lambda p: p.chmod(0o755)):
        change(tmp_path / "a.py")
        digests.append(survey(tmp_path).digest)
    assert digests[0] == digests[1]
    assert len(set(digests)) == 3


def test_a_source_past_the_limit_is_refused_without_being_read(tmp_path):
    write(tmp_path, {"a.py": "", "data/shard": ""})
    os.truncate(tmp_path / "data/shard", 1 << 40)
    with pytest.raises(Refusal, match="largest part so far is data"):
        survey(tmp_path)
    assert list(survey(tmp_path, "data").files) == ["a.py"]


def test_a_new_source_replaces_the_old_and_spares_what_the_job_wrote(tmp_path):
    root, folder = tmp_path / "src", JobFolder(str(tmp_path / "job"), "")
    write(tmp_path, {"src/old/a.py": "", "src/b.py": "1", "outside": "far"})
    write(ship(survey(root), folder), {"last.pt": "weights"})
    (root / "old/a.py").unlink()
    write(root, {"b.py": "2"})
    (root / "near").symlink_to("b.py")
    (root / "far").symlink_to("../outside")
    shipped = ship(survey(root), folder)
    found = {path.name: path.read_text() for path in shipped.iterdir()}
    assert found == {"b.py": "2", "near": "2", "far": "far", "last.pt": "weights"}
    assert snapshot.uninstall(folder)
    assert os.listdir(shipped) == ["last.pt"]


def test_an_archive_cannot_write_outside_the_snapshot(tmp_path):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        tar.addfile(tarfile.TarInfo("../escaped"))
    archive.seek(0)
    with pytest.raises(Refusal), snapshot.staged(JobFolder(str(tmp_path), ""), "digest", archive, keep=True):
        pass
    assert not list(tmp_path.rglob("escaped"))


@pytest.fixture
def rewritten(tmp_path):
    """A source, and the folder of a job that has rewritten its copy of last.ckpt, at the same size."""
    root, folder = tmp_path / "src", JobFolder(str(tmp_path / "job"), "")
    write(root, {"train.py": "1", "last.ckpt": "epoch 0"})
    write(ship(survey(root), folder), {"last.ckpt": "epoch 9"})
    return root, folder


def contents(folder):
    return {path.name: path.read_text() for path in Path(folder.source).iterdir()}


def test_a_shipped_file_that_the_job_rewrote_survives_edited_code_and_clean(rewritten):
    root, folder = rewritten
    for version in "23":
        write(root, {"train.py": version})
        ship(survey(root), folder)
        assert contents(folder) == {"train.py": version, "last.ckpt": "epoch 9"}
    assert snapshot.uninstall(folder)
    assert contents(folder) == {"last.ckpt": "epoch 9"}


def test_a_rewritten_file_stays_when_the_source_drops_it(rewritten):
    root, folder = rewritten
    (root / "last.ckpt").unlink()
    ship(survey(root), folder)
    assert contents(folder) == {"train.py": "1", "last.ckpt": "epoch 9"}


def test_where_job_and_source_both_changed_a_file_the_jobs_is_set_aside(rewritten):
    root, folder = rewritten
    write(Path(folder.source), {"notes": "the job's", "notes.kept-1": "older"})
    write(root, {"last.ckpt": "epoch 1", "notes": "mine"})
    ship(survey(root), folder)
    assert contents(folder) == {
        "train.py": "1",
        "last.ckpt": "epoch 1",
        "last.ckpt.kept-1": "epoch 9",
        "notes": "mine",
        "notes.kept-1": "older",
        "notes.kept-2": "the job's",
    }


def test_with_a_damaged_manifest_clean_removes_no_file(rewritten):
    _root, folder = rewritten
    os.truncate(folder.source_manifest, 30)
    assert snapshot.uninstall(folder)
    assert contents(folder) == {"train.py": "1", "last.ckpt": "epoch 9"}


def test_code_from_an_install_that_was_cut_short_is_replaced(rewritten):
    root, folder = rewritten
    write(Path(folder.source), {"train.py": "half installed"})
    Path(folder.source_manifest).write_text('{"digest": "", "files": ["last.ckpt", "train.py"]}')
    ship(survey(root), folder)
    assert contents(folder)["train.py"] == "1"
    assert "epoch 9" in contents(folder).values()


def test_only_what_changed_is_sent_and_a_node_holds_each_file_once(tmp_path):
    root, folder = tmp_path / "src", JobFolder(str(tmp_path / "job"), "")
    write(root, {"train.py": "1", "old.py": "", "same.py": "same"})
    (root / "weights").write_bytes(os.urandom(3 << 20))
    ship(survey(root), folder)
    (root / "old.py").unlink()
    write(root, {"train.py": "2", "new.py": ""})
    edited = survey(root)

    archive = edited.archive(held(folder))
    assert archive.stat().st_size < 2000
    with archive.open("rb") as file, snapshot.staged(folder, edited.digest, file, keep=False) as stage:
        assert survey(Path(stage)).digest == edited.digest
        assert snapshot.changes(folder, stage) == "new.py (new), train.py, old.py (removed)"
    assert survey(ship(edited, folder)).digest == edited.digest
    assert sum(path.stat().st_size for path in Path(folder.root).rglob("*") if path.is_file()) < 4 << 20


def test_an_archive_that_leans_on_a_snapshot_which_has_changed_since_is_refused(rewritten):
    root, folder = rewritten
    write(root, {"new.py": ""})
    first = survey(root)
    archive = first.archive(held(folder))
    write(root, {"train.py": "2"})
    ship(survey(root), folder)
    with archive.open("rb") as file, pytest.raises(Refusal, match="another launch"):
        snapshot.staged(folder, first.digest, file, keep=True).__enter__()


def test_a_snapshot_of_the_first_release_is_updated_and_cleaned_like_a_new_one(rewritten):
    root, folder = rewritten
    first = survey(root)
    shutil.copy(first.archive({}), folder.source_archive)
    Path(folder.source_manifest).write_text(json.dumps({"digest": first.digest, "files": list(first.files)}))
    write(root, {"train.py": "2"})
    ship(survey(root), folder)
    assert contents(folder) == {"train.py": "2", "last.ckpt": "epoch 9"}
    assert snapshot.uninstall(folder)
    assert contents(folder) == {"last.ckpt": "epoch 9"}


def test_what_the_check_built_in_the_stage_is_not_installed(tmp_path):
    write(tmp_path, {"src/train.py": ""})
    source, folder = survey(tmp_path / "src"), JobFolder(str(tmp_path / "job"), "")
    with source.archive({}).open("rb") as file, snapshot.staged(folder, source.digest, file, keep=True) as stage:
        write(Path(stage), {".venv/bin/tool": f"#!{stage}/.venv/bin/python"})
    assert os.listdir(snapshot.install(folder, source.digest)) == ["train.py"]


def test_tracked_files_are_shipped_whatever_gitignore_says_and_the_rest_is_named(tmp_path):
    library = repository(tmp_path / "library", {"data/loader.py": "", "vocab.json": "", ".gitignore": "*.json"})
    root = repository(tmp_path / "src", {".gitignore": "data/\n*.log", "data/__init__.py": "", "train.py": ""})
    git(root, "submodule", "add", str(library), "library")
    write(root, {"data/shard": "", "run.log": "", "library/cache.json": "", "library/data/new.py": ""})

    source = survey(root, ".git*")
    assert set(source.files) == {
        *("train.py", "data/__init__.py"),
        *("library/data/loader.py", "library/data/new.py", "library/vocab.json"),
    }
    assert "job_source_exclude: run.log, data/shard, library/.gitignore, library/cache.json" in source.summary
    assert "data/__init__.py" not in survey(root, "data").files


def test_the_commit_is_recorded_with_whether_the_shipped_files_differ_from_it(tmp_path):
    root = repository(tmp_path, {"train.py": "", ".gitignore": "*.log"})
    write(root, {"run.log": ""})
    assert (survey(root).revision.commit, survey(root).revision.dirty) == (git(root, "rev-parse", "HEAD"), False)
    write(root, {"new.py": ""})
    assert survey(root).revision.dirty
    write(root, {"train.py": "edited"})
    assert "with uncommitted changes" in survey(root, "new.py").summary


def test_a_large_file_is_named(tmp_path):
    write(tmp_path, {"train.py": "", "weights.bin": ""})
    os.truncate(tmp_path / "weights.bin", 21_000_000)
    assert survey(tmp_path).summary == "Source: 2 files, 21.0 MB\nLarge: weights.bin (21 MB)"


def make_package(root, kind):
    path = root / "package"
    shutil.rmtree(path) if path.is_dir() and not path.is_symlink() else path.unlink(missing_ok=True)
    if kind == "link":
        path.symlink_to("other")
    else:
        write(root, {"package/net.py" if kind == "folder" else "package": kind})


@pytest.mark.parametrize(("old", "new"), list(itertools.permutations(["folder", "link", "file"], 2)))
def test_a_name_may_change_between_folder_link_and_file(tmp_path, old, new):
    root, folder = tmp_path / "src", JobFolder(str(tmp_path / "job"), "")
    write(root, {"other/net.py": "other"})
    make_package(root, old)
    shipped = ship(survey(root), folder)
    if old == "folder":
        write(shipped, {"package/__pycache__/net.pyc": ""})
    make_package(root, new)
    assert survey(ship(survey(root), folder)).files == survey(root).files


def test_what_the_job_wrote_into_a_folder_that_becomes_a_link_is_set_aside(tmp_path):
    root, folder = tmp_path / "src", JobFolder(str(tmp_path / "job"), "")
    write(root, {"other/net.py": "other", "package/net.py": ""})
    write(ship(survey(root), folder), {"package/last.pt": "weights"})
    make_package(root, "link")
    shipped = ship(survey(root), folder)
    assert [(shipped / name).read_text() for name in ("package/net.py", "package.kept-1/last.pt")] == [
        "other",
        "weights",
    ]


def test_a_new_source_is_not_written_through_a_link_that_the_job_made(tmp_path):
    root, folder = tmp_path / "src", JobFolder(str(tmp_path / "job"), "")
    write(tmp_path, {"src/data/list": "shipped", "src/data/old": "", "storage/list": "theirs", "storage/old": ""})
    shipped = ship(survey(root), folder)
    shutil.rmtree(shipped / "data")
    (shipped / "data").symlink_to(tmp_path / "storage")
    (root / "data/old").unlink()
    assert (ship(survey(root), folder) / "data/list").read_text() == "shipped"
    assert {path.name: path.read_text() for path in (tmp_path / "storage").iterdir()} == {"list": "theirs", "old": ""}
