import io
import os
import subprocess
import tarfile
import tempfile
import uuid
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.muster.train.plugins.module_utils._job.folder import JobFolder
from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.module_utils._node import snapshot
from ansible_collections.muster.train.plugins.plugin_utils._source import source as _source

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


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def survey(path, *excluded):
    """A run reads a source once, so each call here stands for another run."""
    return _source.Source.of(path, [*excluded, uuid.uuid4().hex])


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
    assert survey(tmp_path / "src").files == ["a.py"]
    assert survey(tmp_path / "build").files == ["w.pt"]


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
    assert survey(tmp_path, "data").files == ["a.py"]


def ship(source, folder):
    with source.archive().open("rb") as archive, snapshot.staged(folder, source.digest, archive, keep=True):
        return Path(snapshot.install(folder, source.digest))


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


def test_with_a_damaged_archive_clean_removes_no_file(rewritten):
    _root, folder = rewritten
    os.truncate(folder.source_archive, 30)
    assert snapshot.uninstall(folder)
    assert contents(folder) == {"train.py": "1", "last.ckpt": "epoch 9"}


def test_code_from_an_install_that_was_cut_short_is_replaced(rewritten):
    root, folder = rewritten
    write(Path(folder.source), {"train.py": "half installed"})
    Path(folder.source_manifest).write_text('{"digest": "", "files": ["last.ckpt", "train.py"]}')
    ship(survey(root), folder)
    assert contents(folder)["train.py"] == "1"
    assert "epoch 9" in contents(folder).values()
