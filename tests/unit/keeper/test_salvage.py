"""Output outlives the keeper that should have written it, and the disk that would not take it."""

import os

from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._keeper.logs import Logs
from ansible_collections.muster.train.plugins.module_utils._keeper.loop import Loop
from ansible_collections.muster.train.plugins.module_utils._keeper.salvage import Destination, Salvage
from tools.lab.waiting import until


def log_and_close(folder, salvage, text):
    logs = Logs(Loop(), Settings("job", "torchrun"), f"{folder}/node.log", [], salvage)
    reader, writer = os.pipe()
    logs.add(reader, "rank 0", 0, f"{folder}/rank-0.log")
    os.write(writer, text)
    os.close(writer)
    logs.close()
    assert logs.closed.wait(30)


def test_a_held_pipe_can_be_read_after_both_its_ends_were_closed():
    salvage, (reader, writer) = Salvage(), os.pipe()
    salvage.hold(reader, Destination("rank 0", "own", "node"))
    os.close(reader)
    os.write(writer, b"last words")
    os.close(writer)

    ((pipe, destination),) = salvage.take()
    with open(pipe, "rb") as file:
        assert (file.read(), destination) == (b"last words", Destination("rank 0", "own", "node"))


def test_an_attempt_that_has_ended_holds_no_pipe(tmp_path):
    salvage = Salvage()
    log_and_close(tmp_path, salvage, b"done\n")
    assert (salvage.take(), salvage.all_written) == ([], True)


def test_what_the_disk_refused_until_the_attempt_ended_is_written_later(tmp_path):
    salvage, folder = Salvage(), tmp_path / "later"
    log_and_close(folder, salvage, b"last words\n")
    assert not salvage.all_written

    folder.mkdir()
    until(lambda: salvage.all_written)
    assert (folder / "rank-0.log").read_text() == "last words\n"
    assert (folder / "node.log").read_text() == "[rank 0] last words\n"
