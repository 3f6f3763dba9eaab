"""Whatever is left out of a log is marked where it is missing."""

import time
from dataclasses import replace
from pathlib import Path

import pytest

from ansible_collections.muster.train.plugins.module_utils._keeper.logs.logfile import LogFile
from ansible_collections.muster.train.plugins.module_utils._node.tail import last_lines
from ansible_collections.muster.train.plugins.module_utils._operations.base import Target
from ansible_collections.muster.train.plugins.module_utils._operations.watch import Cursor, Watch

TARGET = Target("chaos", "blade1", str(Path(__file__).resolve().parents[2] / "fixtures/format-1"))


def numbered(count):
    return tuple(f"line {number:06} {'x' * 100}" for number in range(count))


@pytest.fixture
def make_log(tmp_path):
    def make(lines, name="node.log"):
        with (tmp_path / name).open("a") as file:
            file.writelines(f"{line}\n" for line in lines)
        return str(tmp_path / name)

    return make


@pytest.mark.parametrize("count", [1, 10000, 12000, 50000])
def test_as_many_lines_are_given_as_were_asked_for(make_log, count):
    assert last_lines(make_log(numbered(12000)), count)[0] == numbered(12000)[-count:]


def test_the_cut_of_a_long_line_is_marked(make_log):
    lines = last_lines(make_log(["first", "a" * 300000 + "end", "last"]), 3)[0]
    assert lines == ("first", f"[start of line left out] {'a' * 1997}end", "last")


def test_lines_beyond_the_limit_are_marked(make_log):
    log = make_log(["x"] * 100005)
    lines = last_lines(log, 200000)[0]
    assert (lines[0], len(lines)) == (f"[10 bytes left out here; see {log}]", 100001)


def follow(log, cursor, attempt=1):
    record = TARGET.folder.load(4)
    launch = replace(record.launch, first_attempt=1)
    record = replace(record, attempt=attempt, launch=launch, node=replace(record.node, log=log))
    return Watch(TARGET, until_started=False, only_master=True, longest=0, output_after=1, cursor=cursor).output(record)


def test_following_shows_a_burst_whole_and_marks_the_gap_in_a_flood(make_log):
    lines, cursor = follow(make_log(numbered(600)), Cursor())
    assert lines == numbered(600)

    log = make_log(numbered(1010))
    lines, cursor = follow(log, cursor)
    assert lines == (f"[1130 bytes left out here; see {log}]", *numbered(1010)[10:])
    assert follow(log, cursor)[0] == ()


def test_following_marks_an_attempt_that_passed_between_two_rounds(make_log):
    _lines, cursor = follow(make_log(["one"]), Cursor())
    make_log(["its end"])
    lines, _cursor = follow(make_log(["three"], "third.log"), cursor, attempt=3)
    assert lines == ("its end", "[attempts left out here: 2; see logs_attempt]", "--- attempt 3 ---", "three")


LOGS = Path(__file__).parents[2] / "fixtures/logs"


@pytest.mark.parametrize("prefix", ["", "[rank 0] "])
def test_of_a_progress_bar_only_the_last_redraw_is_a_line(make_log, prefix):
    def shown(name):
        lines = (LOGS / name).read_text().splitlines()
        return last_lines(make_log([prefix + line for line in lines], name), 40)[0]

    trainer = shown("trainer.log")
    assert sum("{'loss'" in line for line in trainer) == 5
    assert ["20/20" in line for line in trainer if "/20 [" in line] == [True]
    epochs = [line.removeprefix(prefix)[:13] for line in shown("lightning.log") if "Epoch " in line]
    assert epochs == ["Epoch 0: 100%", "Epoch 1: 100%", "Epoch 2: 100%"]


def test_lines_have_the_times_at_which_they_were_written(tmp_path, monkeypatch):
    path = str(tmp_path / "node.log")
    for second, text in ((0, b"a\nb\n"), (61, b"c\n"), (3600, b"d\n")):
        monkeypatch.setattr(time, "time", lambda second=second: second)
        log = LogFile(path)
        log.write(text)
        log.close()
    lines = last_lines(path, 3, timed=True)[0]
    assert [line.partition("T")[2] for line in lines] == ["00:00:00Z b", "00:01:01Z c", "01:00:00Z d"]


def test_a_log_of_the_first_release_says_that_it_has_no_times():
    assert last_lines(TARGET.folder.node_log(4), 1, timed=True)[0][0].startswith("(no time) [")
