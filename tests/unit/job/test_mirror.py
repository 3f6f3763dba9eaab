import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from ansible_collections.muster.train.plugins.module_utils._node import mirror
from ansible_collections.muster.train.plugins.module_utils._node.mirror import Mirror


@pytest.fixture
def source(tmp_path):
    for name in ("index", "shards/a b", "shards/c"):
        (tmp_path / "data" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "data" / name).write_text(f"{name}, first")
    return tmp_path / "data"


@pytest.fixture
def make(source, tmp_path):
    made = []

    def make(keep_free=0):
        made.append(Mirror(str(source), str(tmp_path / "scratch"), keep_free))
        return made[-1]

    yield make
    for each in made:
        each.release()


def content(folder):
    return {str(path.relative_to(folder)): path.read_text() for path in Path(folder).rglob("*") if path.is_file()}


def test_only_what_changed_is_copied_and_a_reader_keeps_its_own_state(make, source):
    reader, before = make(), content(source)
    first = reader.stage()
    assert (first.local, first.files, make().stage(check_mode=True).files) == (True, 3, 0)

    (source / "shards/c").write_text("second")
    (source / "index").unlink()
    second = make().stage()
    assert (second.files, content(second.path), content(first.path)) == (1, content(source), before)

    reader.release()
    assert make().stage().files == 0
    assert not os.path.exists(first.path)


def test_jobs_that_stage_at_once_copy_once(make, source):
    with ThreadPoolExecutor() as pool:
        results = list(pool.map(Mirror.stage, [make() for _job in range(4)]))
    assert sorted(result.files for result in results) == [0, 0, 0, 3]
    assert all(result.local and content(result.path) == content(source) for result in results)


def test_what_a_scratch_cleaner_or_a_crash_left_is_completed_before_it_is_served(make, source):
    copy = Path(make().stage().path)
    shutil.rmtree(copy / "shards")
    (copy / "index").unlink()
    (copy / "index").write_text("ind")
    (copy.parent / "draft-1").write_text("half")
    again = make().stage()
    assert (again.files, content(again.path)) == (3, content(source))
    assert not (copy.parent / "draft-1").exists()


@pytest.mark.parametrize("check_mode", [True, False])
def test_without_room_the_shared_copy_is_read(make, source, check_mode):
    staged = make(keep_free=1 << 60).stage(check_mode=check_mode)
    assert (staged.path, staged.local) == (str(source), False)
    assert "no room" in str(staged)


def test_a_file_that_changes_while_it_is_copied_gives_the_shared_copy(make, source, monkeypatch):
    monkeypatch.setattr(mirror.os, "fsync", lambda _fd: (source / "index").write_text("longer than it was before"))
    staged = make().stage()
    assert (staged.local, staged.why) == (False, f"{source}/index changed while it was being copied")


def test_links_are_followed_unless_they_lead_in_a_circle(make, source, tmp_path):
    (tmp_path / "pool").write_text("pooled")
    (source / "linked").symlink_to("../pool")
    assert Path(make().stage().path, "linked").read_text() == "pooled"
    (source / "shards/up").symlink_to("..")
    assert "leads in a circle" in make().stage().why


def test_check_mode_writes_nothing(make, tmp_path):
    assert make().stage(check_mode=True).files == 3
    assert not (tmp_path / "scratch").exists()
