"""Which files of an earlier job's output a node asks its peers for."""

import os

from ansible_collections.muster.train.plugins.module_utils._agent.input_files import (
    Output,
    files_in,
    missing_on,
    put_in_place,
)
from tests.unit.checkpoints import saves


def outputs_in(disks):
    return {host: Output(dict(files_in(str(disks / host)))) for host in "ab"}


def test_a_link_to_another_disk_and_a_folder_of_its_name_do_not_replace_each_other(tmp_path):
    saves.write(tmp_path / "a/data/rows.csv", b"1")
    saves.write(tmp_path / "b/scores.csv", b"2")
    (tmp_path / "b/data").symlink_to(tmp_path / "scratch")
    assert {host: list(files) for host, files in missing_on(outputs_in(tmp_path), "a").items()} == {"b": ["scores.csv"]}
    assert missing_on(outputs_in(tmp_path), "b") == {}


def test_our_own_marks_are_not_passed_on(tmp_path):
    saves.write(tmp_path / "b/.muster-cleaned", b"")
    assert missing_on(outputs_in(tmp_path), "a") == {}


def test_two_nodes_that_bring_one_file_to_a_shared_folder_set_only_the_old_one_aside(tmp_path):
    path = saves.write(tmp_path / "a/model.pt", b"old")
    original = saves.write(tmp_path / "b/model.pt", b"new")
    for _node in range(2):
        os.link(original, arrived := tmp_path / "arrived")
        put_in_place(str(arrived), str(path), outputs_in(tmp_path)["b"].files["model.pt"])
    assert saves.files_in(tmp_path / "a") == {"model.pt": b"new", "model.pt.kept-1": b"old"}
