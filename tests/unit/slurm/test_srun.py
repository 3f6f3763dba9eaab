"""Both ends of srun's pipes. A shell or the test itself plays the other end."""

import os
import signal
import threading

import pytest

from ansible_collections.muster.train.plugins.module_utils._backends.slurm import wire
from ansible_collections.muster.train.plugins.module_utils._backends.slurm.node import SrunLink
from ansible_collections.muster.train.plugins.module_utils._backends.slurm.srun import Srun
from ansible_collections.muster.train.plugins.module_utils._job.addressing import Address, Candidate
from ansible_collections.muster.train.plugins.module_utils._job.model import NodeStatus
from ansible_collections.muster.train.plugins.module_utils._job.roster import Hello
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._keeper.loop import Loop
from ansible_collections.muster.train.plugins.module_utils._keeper.protocol import Halt, Phase, Report, Step
from ansible_collections.muster.train.plugins.module_utils._node.gpus import Gpu
from tools.lab.waiting import until

BEFORE, NOW = (Gpu("0", "GPU-a"),), (Gpu("0", "GPU-a", 7000),)


def test_the_nodes_get_their_orders_while_slurms_output_file_hangs(submission, tmp_path, monkeypatch):
    hanging, over = threading.Event(), threading.Event()

    def hang(_srun):
        assert over.is_set() or threading.current_thread() is not threading.main_thread()
        hanging.set()
        over.wait()

    monkeypatch.setattr(Srun, "_log", hang)
    monkeypatch.setenv("SLURM_JOB_NUM_NODES", "1")
    hello = Hello(Candidate("n0", (Address("lo", "127.0.0.1", 8),)), 2, 20001)
    said = wire.pack_up(0, wire.Up(wire.Introduction(hello, gpus=NOW))).decode()
    orders = tmp_path / "orders"
    orders.touch()
    argv = ["sh", "-c", 'printf "srun: a warning\n%s" "$0"; cat >"$1"', said, str(orders)]
    srun = Srun(Loop(), submission(), 2, argv, list, {"n0": BEFORE})

    def heard():
        srun.listen()
        srun.direct()
        return [wire.unpack_down(line) for line in orders.read_bytes().split(b"\n")[:-1]]

    try:
        until(lambda: heard() and hanging.is_set())
        srun.interrupt(Halt(signal.SIGUSR1, 45))
        until(lambda: heard()[-1].order.halt == Halt(signal.SIGUSR1, 45))
        first = heard()[0]
        assert (first.roster.port, first.roster.members[0].procs, first.gpus) == (20001, 2, {"n0": BEFORE})
    finally:
        over.set()
        srun.close()


@pytest.mark.parametrize(
    ("got_term", "step", "halt"),
    [(False, Step.END, None), (True, Step.SWEEP, Halt(signal.SIGTERM, 30, from_slurm=True))],
)
def test_without_srun_a_node_ends_its_ranks_and_after_slurms_term_they_keep_their_grace(got_term, step, halt):
    loop, handlers = Loop(), {}
    loop.on_signal = handlers.__setitem__
    with open(os.devnull, "rb") as ended, open(os.devnull, "wb") as output:
        pipes = wire.Pipes(loop, ended, output.fileno())
        link = SrunLink(loop, Settings("job", backend="slurm"), 0, pipes)
        until(lambda: pipes.closed)
        if got_term:
            handlers[signal.SIGTERM]()
        order = link.exchange(Report(1, Phase.RUNNING, NodeStatus("n0", 0)), 0, 0)
        assert (order.step, order.halt) == (step, halt)
        assert link.exchange(Report(1, Phase.CLEAR, NodeStatus("n0", 0)), 0, 0).step is Step.END
