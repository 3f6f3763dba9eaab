"""The user's own keys come through whatever happens to ours."""

import errno
from concurrent.futures import ProcessPoolExecutor

from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.muster.train.plugins.module_utils._node import authorized_keys


@given(st.binary())
def test_any_file_comes_back_byte_for_byte(tmp_path_factory, content):
    path = tmp_path_factory.mktemp("ssh") / "keys"
    path.write_bytes(content)
    changes = [authorized_keys.add(str(path), line, "mark") for line in ("old", "new", "new")]
    assert (changes, path.read_bytes()) == ([True, True, False], b"new mark\n" + content)
    authorized_keys.remove(str(path), "mark")
    assert path.read_bytes() == content


def test_a_link_stays_a_link_and_the_mode_stays(tmp_path):
    (tmp_path / "real").write_text("own\n")
    (tmp_path / "real").chmod(0o644)
    (tmp_path / "keys").symlink_to("real")
    authorized_keys.add(str(tmp_path / "keys"), "key", "mark")
    assert (tmp_path / "keys").is_symlink()
    assert ((tmp_path / "real").read_text(), (tmp_path / "real").stat().st_mode & 0o777) == ("key mark\nown\n", 0o644)


def test_jobs_that_come_at_once_lose_no_line(tmp_path):
    path, marks = str(tmp_path / "keys"), [f"mark{number}" for number in range(40)]
    with ProcessPoolExecutor(4) as pool:
        list(pool.map(authorized_keys.add, [path] * 40, ["key"] * 40, marks))
        list(pool.map(authorized_keys.remove, [path] * 20, marks[:20]))
    assert sorted((tmp_path / "keys").read_text().split()[1::2]) == sorted(marks[20:])


def test_a_key_is_withdrawn_on_a_full_disk(tmp_path, monkeypatch):
    def refuse(*_arguments):
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "keys").write_text("key mark\nown\n")
    monkeypatch.setattr(authorized_keys, "write_durably", refuse)
    authorized_keys.remove(str(tmp_path / "keys"), "mark")
    assert (tmp_path / "keys").read_text() == "        \nown\n"
