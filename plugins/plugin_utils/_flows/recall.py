"""Finding the record of a launch on the nodes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from ...module_utils._job.model import Refusal, name_some
from ...module_utils._node.launches import LaunchRecord
from ...module_utils._operations.launches import Recall, Recalled
from .crew import Crew


@dataclass(frozen=True)
class Found:
    """What the hosts that could be asked know of one launch."""

    replies: Mapping[str, Recalled]

    @classmethod
    def on(cls, crew: Crew, number: int | None) -> Found:
        """Without a number, the last. For a run it is the launch of its sweep that has started it."""
        replies = crew.ask(lambda task: task.remote.perform(Recall(task.target, number)))
        if runs := [each for each in replies.values() if each.sweep]:
            return cls.on(crew.anew(list(replies)).about(runs[0].sweep), number or max(it.numbers[0] for it in runs))
        return cls(replies)

    @property
    def records(self) -> dict[str, LaunchRecord]:
        """By host, the launch's master first. Launches on unrelated hosts may share a number, and the newest counts."""
        known = {host: each.record for host, each in self.replies.items() if each.record}
        if not known:
            return {}
        origin = known[min(known, key=lambda host: self.replies[host].age)].origin
        own = [(host, record) for host, record in known.items() if record.origin == origin]
        return dict(sorted(own, key=lambda pair: (pair[1].heals, (*pair[1].hosts, pair[0]).index(pair[0]))))

    def require(self, crew: Crew, number: int | None) -> tuple[str, LaunchRecord]:
        """The record that speaks for the launch, and its host."""
        for pair in self.records.items():
            return pair
        for problem in (each.problem for each in crew.answers if each.problem and not self.replies):
            raise Refusal.of(problem)
        name, silent = crew.first.job_name(), [host for host in crew.hosts if host not in self.replies]
        where = f"on {name_some(list(self.replies))}" + (f" ({name_some(silent)} gave no answer)" if silent else "")
        if known := sorted({each for reply in self.replies.values() for each in reply.numbers}):
            raise Refusal(f"{name} has no launch {number} {where}", f"Choose one from {known[0]} to {known[-1]}.")
        remedy = "Check the name, and give the job_hosts and job_state_dir of the launch, if any."
        raise Refusal(f"no launch of {name} is on record {where}", remedy)
