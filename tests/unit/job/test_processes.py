"""A process is judged only on its own machine and boot, by pid and start time."""

import signal
import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest

from ansible_collections.muster.train.plugins.module_utils._node import processes
from ansible_collections.muster.train.plugins.module_utils._node.records import is_kept


@pytest.fixture
def sleeper():
    with subprocess.Popen(["sleep", "60"]) as process:
        yield process
        process.kill()


def test_a_later_process_with_the_same_pid_is_not_signalled(sleeper):
    own = processes.identify(sleeper.pid)
    processes.send([replace(own, started=own.started - 1)], signal.SIGKILL)
    processes.send([own], signal.SIGTERM)
    assert sleeper.wait(10) == -signal.SIGTERM


def test_a_pid_from_another_boot_means_nothing(sleeper):
    here = processes.this_machine()
    record = SimpleNamespace(machine=here, keeper=processes.identify(sleeper.pid), guardian=None)
    assert is_kept(record)
    record.machine = replace(here, boot="another")
    assert not is_kept(record)


def test_a_process_that_nobody_has_reaped_is_dead(sleeper):
    own = processes.identify(sleeper.pid)
    sleeper.kill()
    assert processes.wait_until(lambda: not processes.is_alive(own), 10)
