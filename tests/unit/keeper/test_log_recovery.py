"""Output outlives the keeper that should have written it, and the disk that would not take it."""

import itertools
import os
import signal
import threading
import time

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._keeper.logs import collector as logs_module
from ansible_collections.muster.train.plugins.module_utils._keeper.logs.collector import Logs
from ansible_collections.muster.train.plugins.module_utils._keeper.logs.recovery import LogRecovery
from ansible_collections.muster.train.plugins.module_utils._keeper.logs.stream import Destination
from ansible_collections.muster.train.plugins.module_utils._keeper.loop import Loop
from tools.lab.waiting import until

SECRET = "hunter2222"
PIECES = [(0, "same\nhalf"), (1, "token hunt"), (0, " a line\nsame\nsame\n"), (1, "er2222\n"), (0, "same\nno end")]


def log_and_close(folder, recovery, text):
    logs = Logs(Loop(), Settings("job"), f"{folder}/node.log", [], recovery)
    reader, writer = os.pipe()
    logs.add(reader, "rank 0", 0, f"{folder}/rank-0.log")
    os.write(writer, text)
    os.close(writer)
    logs.close()
    assert logs.closed.wait(30)


def test_a_held_pipe_can_be_read_after_both_its_ends_were_closed():
    recovery, (reader, writer) = LogRecovery(), os.pipe()
    recovery.hold(reader, Destination("rank 0", "own", "node"))
    os.close(reader)
    os.write(writer, b"last words")
    os.close(writer)

    ((pipe, destination),) = recovery.take()
    with open(pipe, "rb") as file:
        assert (file.read(), destination) == (b"last words", Destination("rank 0", "own", "node"))


def test_an_attempt_that_has_ended_holds_no_pipe(tmp_path):
    recovery = LogRecovery()
    log_and_close(tmp_path, recovery, b"done\n")
    assert (recovery.take(), recovery.all_written) == ([], True)


def test_what_the_disk_refused_until_the_attempt_ended_is_written_later(tmp_path):
    recovery, folder = LogRecovery(), tmp_path / "later"
    folder.touch()
    log_and_close(folder, recovery, b"last words\n")
    assert not recovery.all_written

    folder.unlink()
    until(lambda: recovery.all_written)
    assert (folder / "rank-0.log").read_text() == "last words\n"
    assert (folder / "node.log").read_text() == "[rank 0] last words\n"


def keep_until_killed(folder, recovery, pipes, calls):
    """As a keeper whose log thread is killed on its return from so many calls into C. Notes what ranks printed."""
    counter, printing = itertools.count(), threading.Lock()

    def watch(_frame, event, _argument):
        if event == "c_return" and next(counter) == calls:
            with printing:
                os.kill(os.getpid(), signal.SIGKILL)

    threading.setprofile(watch)
    with printing:
        logs = Logs(Loop(), Settings("job"), f"{folder}/node.log", [SECRET], recovery)
        for rank, (reader, _writer) in enumerate(pipes):
            logs.add(reader, f"rank {rank}", rank, f"{folder}/rank-{rank}.log")
    for count, (rank, text) in enumerate(PIECES, 1):
        with printing:
            os.write(pipes[rank][1], text.encode())
            (folder / "printed").write_text(str(count))
        ticket = logs.catch_up()
        while not logs.has_read(ticket):
            time.sleep(0.001)
    logs.close()
    logs.closed.wait()


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_whenever_the_keeper_is_killed_each_line_is_in_each_log_once_and_masked(tmp_path, monkeypatch):
    monkeypatch.setattr(logs_module, "_BATCH_SECONDS", 0)
    for calls in itertools.count():
        folder, recovery, pipes = tmp_path / str(calls), LogRecovery(), [os.pipe(), os.pipe()]
        folder.mkdir()
        (folder / "printed").write_text("0")
        keeper = os.fork()
        if not keeper:
            try:
                keep_until_killed(folder, recovery, pipes, calls)
            finally:
                os._exit(0)
        killed = os.WIFSIGNALED(os.waitpid(keeper, 0)[1])
        for fd in itertools.chain(*pipes):
            os.close(fd)
        recovery.save([SECRET])

        printed = PIECES[: int((folder / "printed").read_text())]
        node_log = (folder / "node.log").read_text().splitlines()
        for rank in (0, 1):
            due = "".join(text for each, text in printed if each == rank).replace(SECRET, "********")
            assert (folder / f"rank-{rank}.log").read_text() == due, calls
            prefix = f"[rank {rank}] "
            assert [line.removeprefix(prefix) for line in node_log if prefix in line] == due.splitlines(), calls
        if not killed:
            break
    assert printed == PIECES
    assert calls > 100


def test_logs_leave_the_records_room_alone_and_say_where_they_were_cut(tmp_path, monkeypatch):
    recovery = LogRecovery()
    log_and_close(tmp_path, recovery, b"early\n" * 20)
    monkeypatch.setattr(logs_module.LogFile, "keep_free", 1 << 62)
    log_and_close(tmp_path, recovery, b"late\n")
    assert not recovery.all_written

    recovery.give_up()
    for name in ("rank-0.log", "node.log"):
        text = (tmp_path / name).read_text()
        assert "early" in text
        assert "late" not in text
        assert text.endswith("\n[muster] the rest of this log could not be written\n")


def test_output_reaches_the_logs_while_a_pattern_is_still_searching(tmp_path, monkeypatch):
    settings = Settings("job", fatal_patterns=("nan",))
    logs = Logs(Loop(), settings, f"{tmp_path}/node.log", [], LogRecovery())
    searching, may_end, search = threading.Event(), threading.Event(), logs.patterns.search

    def slow_search(text):
        searching.set()
        may_end.wait()
        return search(text)

    monkeypatch.setattr(logs.patterns, "search", slow_search)
    reader, writer = os.pipe()
    logs.add(reader, "rank 0", 0, f"{tmp_path}/rank-0.log")
    os.write(writer, b"first\n")
    assert searching.wait(30)
    os.write(writer, b"loss nan\n")
    ticket = logs.catch_up()

    until(lambda: (tmp_path / "node.log").read_text() == "[rank 0] first\n[rank 0] loss nan\n")
    assert not logs.has_read(ticket)
    may_end.set()
    until(lambda: logs.has_read(ticket))
    assert logs.fatal == (0, "loss nan")
    os.close(writer)
    logs.close()
    assert logs.closed.wait(30)
