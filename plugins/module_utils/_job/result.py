"""A job as all its nodes know it together, and its result for the user. Pure."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .codec import encode
from .goodput import TimeSpent, goodput
from .health import Health
from .model import Cause, NodeStatus, State
from .record import PastAttempt, Progress, Record, StandbyRecord, Standing
from .settings import FOLD
from .sweep import natural

HEAL_REMEDY = "Check that node, then run the heal playbook or launch again."
_MAY_BE_BEST = (State.RUNNING, State.SUCCEEDED, State.STOPPED)


@dataclass(frozen=True)
class Job:
    record: Record
    """The record that speaks for the job: the master's where it can be read."""
    state: State
    cause: Cause | None
    nodes: tuple[NodeStatus, ...]
    history: tuple[PastAttempt, ...]
    unconfirmed: tuple[str, ...]
    """Members that may still have processes."""
    stopped: bool
    node_results: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The engine's keys by host, where the nodes are no gang."""
    clock: float = 0
    """The time of day on the node whose record speaks for the job."""
    progress: Progress | None = None

    login: str = ""
    """The host that submitted a job to Slurm."""
    time_spent: TimeSpent | None = None
    standings: dict[str, Standing] = field(default_factory=dict)
    """By host, while the job waits for GPUs."""
    runs: dict[str, Job] | None = None
    """Of a sweep."""
    outdated: tuple[str, ...] = ()
    """Of a run: the variables in which it differs from the sweep's latest launch."""
    last_attempts: dict[str, int] = field(default_factory=dict)
    """Of each run that the journal knows, cleaned ones too."""
    standbys: dict[str, StandbyRecord] = field(default_factory=dict)
    """By host, the ended ones too."""
    is_healing: bool = False
    """The launch has ended, and the standbys are about to start the next."""
    started_over: str = ""
    """Where the attempt is a restart that has not resumed from its checkpoint: that, and the remedy."""
    written: tuple[str, ...] = ()
    """Paths that the job has written into its working folder, on any of its nodes."""

    @property
    def out_of_reach(self) -> bool:
        """It may still run, on a node that cannot be asked."""
        has_silent_node = any(node.state is State.UNREACHABLE for node in self.nodes)
        return bool(self.unconfirmed) and bool(self.record.waiting or has_silent_node) and not self.record.verdict

    @property
    def waits_for(self) -> str:
        waiting = self.record.waiting
        return waiting.why if waiting and self.state.active and not self.record.outcome else ""

    @property
    def place(self) -> int | None:
        """In the line of the node where most are ahead."""
        return max((each.place for each in self.standings.values()), default=None)

    @property
    def health(self) -> Health:
        watched = self.record.watched
        return watched.health if watched and self.state is State.RUNNING else Health()

    @property
    def checkpoint(self) -> dict[str, Any] | None:
        """The newest whole one."""
        newest = self.record.checkpoints.newest
        if newest is None:
            return None
        age = round(max(self.clock - newest.time, 0), 1)
        return {"path": newest.path, "step": newest.step, "age": age, "hosts": list(newest.hosts)}

    @property
    def obstacles(self) -> list[str]:
        """The processes and faults that keep a waiting job from its GPUs."""
        return [f"{host}: {each}" for host, own in self.standings.items() for each in own.obstacles]

    @property
    def holders(self) -> tuple[str, ...]:
        """The inventory's hosts that have the job's records, logs and output."""
        return (self.login,) if self.login else self.record.launch.hosts

    @property
    def all_hosts(self) -> tuple[str, ...]:
        """The holders, and the hosts that have been members or may become ones."""
        launch = self.record.launch
        return tuple(dict.fromkeys([*self.holders, *launch.passed_over, *self.spares, *self.standbys]))

    @property
    def spares(self) -> dict[str, str]:
        """The hosts that stand by, each with what keeps it from taking a member's place, if anything does."""
        launch, alive = self.record.launch, {host: each for host, each in self.standbys.items() if each.alive}
        hosts = dict.fromkeys([*(peer.host for peer in launch.standbys), *alive]) if self.state.active else {}
        gone = "its agent has ended, or the node cannot be reached"
        return {host: alive[host].unfit if host in alive else gone for host in hosts if host not in launch.hosts}

    @property
    def passed_over(self) -> dict[str, str]:
        """Less the hosts that `heal` has let back since."""
        return {host: why for host, why in self.record.launch.passed_over.items() if host not in self.spares}

    @property
    def folds(self) -> dict[str, Job]:
        """The runs of the workload `folds`, by the value of MUSTER_FOLD."""
        runs = (self.runs or {}) if self.record.settings.workload == "folds" else {}
        return {run[len(FOLD) :]: runs[run] for run in sorted(runs, key=natural)}

    @property
    def best_run(self) -> str:
        """The lowest last evaluation loss, or training loss if no run has one. Empty where that cannot be told."""
        runs = (self.runs or {}) if not self.folds else {}
        ends = {run: each.progress or Progress() for run, each in runs.items() if each.state in _MAY_BE_BEST}
        sound = {run: each for run, each in ends.items() if not {"loss", "eval_loss"} & {*each.non_finite}}
        has_evaluations = any(each.eval_loss is not None for each in sound.values())
        figures = {run: each.eval_loss if has_evaluations else each.loss for run, each in sound.items()}
        known = {run: figure for run, figure in figures.items() if figure is not None}
        is_open = any(runs[run].state is State.SUCCEEDED for run in figures.keys() - known.keys())
        return "" if is_open or not known else min(known, key=known.__getitem__)

    @property
    def unstaged(self) -> list[str]:
        """The nodes that read the shared copy of the data."""
        return [node.host for node in self.nodes if node.staged and not node.staged.local]

    def as_result(self) -> dict[str, Any]:
        record, launch = self.record, self.record.launch
        nodes = [
            {
                **self.node_results.get(node.host, {}),
                **encode(node),
                "address": member.address,
                "interface": member.interface,
                "gpus": encode(member.gpus),
            }
            for node, member in zip(self.nodes, launch.members)
        ]
        folds = [
            {"fold": fold, **each._as_run(FOLD + fold), "nodes": encode(each.nodes), "unstaged": each.unstaged}
            for fold, each in self.folds.items()
        ]
        return {
            **self.node_results.get(launch.master.host, record.extra),
            "name": record.settings.name,
            "engine": record.settings.engine,
            "state": self.state.value,
            "attempt": record.attempt,
            "nodes": nodes,
            "cause": encode(self.cause),
            "launch": launch.id,
            "launch_number": launch.number or None,
            "owner": launch.owner,
            "heals": launch.heals,
            "passed_over": self.passed_over,
            "spares": [{"host": host, "fit": not why, "why": why or None} for host, why in self.spares.items()],
            "address": launch.master.address,
            "port": launch.port,
            "output_dir": record.output_dir,
            "output_shared": record.output_shared,
            "workdir_files": list(self.written),
            "source": encode(launch.revision),
            "progress": encode(self.progress),
            "health": encode(self.health),
            "goodput": goodput(self.time_spent),
            "time_spent": self.time_spent,
            "history": [_as_history(past) for past in self.history],
            "checkpoint": self.checkpoint,
            "kept_bytes": record.checkpoints.kept_bytes,
            "started_over": self.started_over or None,
            "waiting": self._waiting(),
            **({} if self.runs is None else {"runs": [each._as_run(run) for run, each in self.runs.items()]}),
            **({} if self.runs is None else {"best_run": self.best_run or None}),
            **({"folds": folds} if record.settings.workload == "folds" else {}),
        }

    def _waiting(self) -> dict[str, Any] | None:
        holders = sorted({holder for each in self.standings.values() for holder in each.holders})
        standing = {"place": self.place, "holders": holders, "obstacles": self.obstacles}
        return {"for": self.waits_for, **standing} if self.waits_for else None

    def _as_run(self, run: str) -> dict[str, Any]:
        record = self.record
        return {
            "run": run,
            "name": record.settings.name,
            "values": record.settings.values,
            "outdated": list(self.outdated),
            "state": self.state.value,
            "attempt": record.attempt,
            "cause": encode(self.cause),
            "hosts": [node.host for node in self.nodes],
            "started_at": record.started_at,
            "ended_at": record.ended_at,
            "output_dir": record.output_dir,
            "progress": encode(self.progress),
            "checkpoint": self.checkpoint,
            **record.extra,
        }


def _as_history(past: PastAttempt) -> dict[str, Any]:
    shown = {key: encode(getattr(past, key)) for key in ("attempt", "state", "cause", "started_at", "ended_at")}
    return {**shown, "launch_number": past.launch_number or None, "first_step": past.span[0], "last_step": past.span[1]}


def refused_result(name: str, engine: str | None, cause: Cause) -> dict[str, Any]:
    """The result where there is no job to speak of."""
    state = State.FAILED.value
    return {"name": name, "engine": engine, "state": state, "attempt": 0, "nodes": [], "cause": encode(cause)}
