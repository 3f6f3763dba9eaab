"""Random saves, torn saves, broken copies and lost nodes, against the real director and caretakers."""

import contextlib
import itertools
import json
import pickle
import random
import re

import pytest

from tests.unit.checkpoints import saves

RANKS = range(3)


def state(step):
    return saves.torch_zip(step, optimizer={})


def dcp(folder, step):
    shards = [f"__{rank}_0.distcp" for rank in RANKS]
    return [
        [(rank, f"{folder}/{shards[rank]}", f"<{step}>".encode()) for rank in RANKS],
        [(0, f"{folder}/.metadata", pickle.dumps([*shards, f"<{step}>"]))],
    ]


def trainer(step):
    folder, text = f"checkpoint-{step}", json.dumps({"global_step": step, "mark": f"<{step}>"}).encode()
    return [
        *([(0, f"{folder}/{name}", state(step))] for name in ("pytorch_model.bin", "training_args.bin")),
        [(0, f"{folder}/optimizer.pt", state(step)), (0, f"{folder}/rng_state_0.pth", state(step))],
        [(0, f"{folder}/trainer_state.json", text), *((r, f"{folder}/rng_state_{r}.pth", state(step)) for r in (1, 2))],
    ]


def deepspeed(step):
    shards = [(rank, f"global_step{step}/zero_pp_rank_{rank}_optim_states.pt", state(step)) for rank in RANKS]
    model = (0, f"global_step{step}/mp_rank_00_model_states.pt", state(step))
    return [[model, *shards], [(0, "latest", f"global_step{step}".encode())]]


# A save is a list of stages. The files of a stage are written in any order, each by its rank.
LAYOUTS = {
    "one file": lambda step: [[(0, "ckpt.pt", state(step))]],
    "two files": lambda step: [[(0, "model.pt", state(step))], [(0, "optimizer.pt", state(step))]],
    "a file for each rank": lambda step: [[(rank, f"ckpt-rank{rank}.pt", state(step)) for rank in RANKS]],
    "numbered files": lambda step: [[(rank, f"step-{step}-rank{rank}.pt", state(step)) for rank in RANKS]],
    "dcp in place": lambda step: dcp("state", step),
    "numbered dcp": lambda step: dcp(f"step-{step}", step),
    "trainer": trainer,
    "deepspeed": deepspeed,
}


class Fault(Exception):  # noqa: N818
    pass


class Training:
    """A script that resumes, and what it may expect."""

    def __init__(self, job, layout, seed):
        self.job, self.layout, self.random = job, LAYOUTS[layout], random.Random(seed)
        self.step = self.safe = 0
        self.spares = iter("defghijklmnopqrstuvwxyz")
        job.shared = self.random.random() < 0.2
        job.launch(self_heal=True, resume_args=["--resume"])
        # These files do not say whether a save is complete. Only the comparison with an earlier one does.
        if layout in ("two files", "a file for each rank", "deepspeed"):
            self.save(faults=0)

    def save(self, faults):
        job, self.step = self.job, self.step + 10
        saves.train()
        self.fail_in_errands(faults / 2)
        for stage in self.layout(self.step):
            for rank, name, data in self.random.sample(stage, len(stage)):
                path = job.outputs[rank] / name
                if not name.endswith(".metadata"):  # which DCP renames into place
                    saves.write(path, data[: len(data) // 2])
                    self.perhaps_fail(faults)
                saves.write(path, data)
                self.perhaps_fail(faults)
                if self.random.random() < 0.2:
                    job.look()
        if not faults or self.random.random() < 0.7:
            job.look()
            self.safe = self.step

    def recover(self):
        """Perhaps on another node, and perhaps with a new fault while the nodes prepare."""
        job, hosts = self.job, self.job.hosts
        if self.random.random() < 0.5:
            hosts = hosts.replace(self.random.choice(hosts), next(self.spares))
        start = job.restart if hosts == job.hosts else lambda: job.heal(hosts)
        if self.random.random() < 0.3:
            self.fail_in_errands(0.15)
            with contextlib.suppress(Fault):
                start()
            start = lambda: job.heal(hosts)  # noqa: E731
        self.fail_in_errands(0)
        start()

    def fail_in_errands(self, chance):
        self.job.before_answer = lambda _host: self.perhaps_fail(chance)

    def perhaps_fail(self, chance):
        if self.random.random() < chance:
            raise Fault

    def check(self):
        """Every node has all of one save and nothing later, and that is no older than the last that was copied."""
        assert self.job.director.cause is None
        if not self.safe and "is unknown" in " ".join(self.job.status.notes):  # the first files of a first save
            self.step = 0
            return
        steps = [{name: step_of(name, data) for name, data in saves.files_in(it).items()} for it in self.job.outputs]
        step = max((each for files in steps for each in files.values()), default=0)
        assert self.safe <= step <= self.step
        assert bool(self.job.status.resumed) == bool(step)
        for _rank, name, data in itertools.chain(*self.layout(step) if step else ()):
            assert [(folder / name).read_bytes() for folder in self.job.outputs] == [data] * len(RANKS)
        self.step = self.safe = step


def step_of(name, data):
    found = re.search(rb"<([0-9]+)>|global_step([0-9]+)", data) or re.search(rb"([0-9]+0)", name.encode())
    assert found, f"{name} is torn"
    return int(found[found.lastindex])


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("layout", LAYOUTS)
def test_no_copied_checkpoint_is_lost_and_no_attempt_mixes_steps(job, layout, seed):
    training = Training(job, layout, f"{layout} {seed}")
    for _fault in range(5):
        with contextlib.suppress(Fault):
            for _save in range(3):
                training.save(faults=0.06)
        training.recover()
        training.check()
