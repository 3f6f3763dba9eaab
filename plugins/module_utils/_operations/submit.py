"""Checking a job on a Slurm login node and submitting it, or each unfinished run or fold, in one round trip."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import sys
import time
from dataclasses import dataclass, field, replace
from typing import Dict, Iterable, Optional, Sequence, Tuple

from .._agent import recording
from .._agent.admission import used_output_note
from .._backends.registry import view_of
from .._backends.slurm import after, checks, lanes, script
from .._backends.slurm.backend import SlurmBackend
from .._backends.slurm.client import Entry, SlurmError
from .._backends.slurm.login import LOGIN
from .._backends.slurm.request import ranks_per_node
from .._backends.slurm.stop import stop
from .._backends.slurm.submission import Submission
from .._backends.slurm.view import runs_of
from .._job import credentials, sweep
from .._job.folder import JobFolder, make_private, write_durably
from .._job.model import Launch, Member, NodeStatus, Outcome, Refusal, Revision, State
from .._job.plan import NodePlan
from .._job.record import FORMAT, NodeView, Record, require_owner
from .._job.settings import Settings, other_settings, runs_on
from .._job.source import Shipment
from .._launchers.registry import engine_for
from .._node import launches, processes, snapshot, storage
from .._node.code import NODE_CODE, install_code
from .._node.earlier import stamp_now
from .._node.inheritance import Inheritance
from .._node.records import latest
from .._node.rehearsal import rehearsal
from .base import Operation
from .source import Archive


@dataclass(frozen=True)
class Submitted:
    view: NodeView
    launch: Optional[Launch] = None
    """None where there was nothing to submit."""
    names: Tuple[str, ...] = ()
    script: str = ""
    """The first job's."""
    replaced: Tuple[str, ...] = ()
    """In check mode, the active jobs that would be stopped."""
    shipment: Shipment = field(default_factory=Shipment)
    notes: Tuple[str, ...] = ()


@dataclass(frozen=True)
class Submit(Operation[Submitted]):
    settings: Settings
    host: str
    launch_id: str
    owner: str
    secrets: Dict[str, str]
    replace: bool
    force: bool
    check_mode: bool
    archive: Archive
    revision: Optional[Revision] = None
    shipment: Shipment = field(default_factory=Shipment)
    after: Tuple[str, ...] = ()
    replace_if_changed: bool = False
    fresh: bool = False
    number: int = 0
    """The launch's. The node sets it."""

    def perform(self) -> Submitted:
        folder = self._folder(self.settings)
        storage.require_room(folder.root, "job_state_dir")
        storage.require_room(folder.log_root, "job_log_dir")
        with contextlib.ExitStack() as held:
            if not self.check_mode:
                held.enter_context(folder.locked())
            staged = self.archive.staged(folder, self.settings.source, keep=not self.check_mode, fresh=self.fresh)
            source, before = held.enter_context(staged), view_of(folder, self.host)
            numbered = replace(self, number=launches.next_number(folder, before.record))
            return numbered._with_replace_decided(before.record)._submit(folder, source, before)

    def _with_replace_decided(self, record: Record | None) -> Submit:
        """By the same rule as over SSH."""
        if record is None or self.replace:
            return self
        if self.replace_if_changed:
            is_changed = bool(self._differences(record))
            return replace(self, replace=is_changed, fresh=self.fresh and is_changed)
        if self.fresh and record.state.active:
            raise runs_on(self.settings.name, record.state.value)
        return replace(self, replace=self.fresh)

    def _submit(self, folder: JobFolder, source: str, before: NodeView) -> Submitted:
        shipment = replace(self.shipment, changed=snapshot.changes(folder, source))
        self._require_name_free(before, shipment.changed)
        is_group = bool(self.settings.runs)
        if before.record and before.record.state.active and not (is_group or self.replace):
            return Submitted(before)
        followed, ids = after.resolve(folder, self.host, self.after)
        unfinished, active = self._unfinished(folder, before, followed, shipment.changed), self._active(folder, before)
        names = tuple(settings.name for settings in unfinished.values())
        staying = [record for record in active if record.settings.name not in names]
        queued, moved = self._dealt_anew(before, staying)
        if not unfinished:
            self._rename(moved)
            return Submitted(self._regrouped(folder, before))
        home = self._home(folder, staying)
        submissions = [self._submission(each, key, folder, followed, ids) for key, each in unfinished.items()]
        checked = self.settings if self.settings.value("sbatch_check") else replace(self.settings, setup=())
        with rehearsal(checked, folder, lambda: before, source, check_mode=self.check_mode) as copy:
            plans = checks.check(submissions, copy, shipment.to_storage, check_mode=self.check_mode)
            if not self.settings.image:
                engine_for(plans[0], plans[0].folder).require_one_launcher(ranks_per_node(self.settings))
        inheritance, stamp = Inheritance.of(self.settings, folder, plans, fresh=self.fresh), stamp_now()
        parallel = _parallel(self.settings)
        dealt = lanes.deal(self.settings.name, parallel, len(submissions), queued) if parallel else [""] * len(plans)
        LOGIN.slurm.require_own_cluster()
        if not self.force:
            checks.try_out(submissions[0], dealt[0])
        launch = self._launch(self.launch_id, folder, followed) if is_group else submissions[0].launch
        done = Submitted(
            before,
            launch,
            names,
            script.render(submissions[0], dealt[0]),
            shipment=replace(shipment, set_aside=inheritance.preview(stamp)),
            notes=() if inheritance else self._notes(before, plans),
        )
        if self.check_mode:
            replaced = tuple(record.settings.name for record in active if record.settings.name in names)
            return replace(done, replaced=replaced)

        self._rename(moved)
        if before.record and before.alive:
            # Also without job_replace: the ranks of a job that was just cancelled may still be saving.
            stop([submission.folder for submission in submissions], self.host, locked=folder)
            submissions = [
                replace(each, launch=self._launch(each.launch.id, each.folder, followed)) for each in submissions
            ]
            launch = launch if is_group else submissions[0].launch
        done = replace(done, shipment=replace(shipment, set_aside=inheritance.set_aside(stamp, self.owner)))
        if home != folder:
            snapshot.copy(source, home, self.settings.source)
        snapshot.install(home, self.settings.source)
        for submission in submissions if is_group else ():
            snapshot.copy(home.source, submission.folder, self.settings.source)
            snapshot.install(submission.folder, self.settings.source)
        install_code(submissions[0].code)
        if is_group:
            folder.claim(
                self._record(self.settings, launch, sweep.common_folder(plans[0].output_dir, plans[0].settings))
            )
        self._queue(submissions, plans, dealt, folder)
        checked_plan = plans[0] if self.settings.value("sbatch_check") else None
        recording.keep(self.settings, launch, self.host, checked_plan, self.secrets, source=home.source)
        LOGIN.look_again()
        return replace(done, view=view_of(folder, self.host), launch=launch)

    def _folder(self, settings: Settings) -> JobFolder:
        return JobFolder.locate(settings.name, self.host, settings.state_dir, settings.log_dir)

    def _launch(self, launch_id: str, folder: JobFolder, followed: dict[str, str]) -> Launch:
        attempt, members = max(folder.attempts(), default=0) + 1, (Member(self.host, "", "", 1),)
        launch = Launch(
            launch_id, launch_id, self.owner, attempt, members, 0, 0, revision=self.revision, after=followed
        )
        records = {name: latest(folder.sibling(name))[0] for name in followed}
        outputs = {name: each.output_dir if each else "" for name, each in records.items()}
        return replace(launch, after_outputs=outputs, number=self.number)

    def _require_name_free(self, view: NodeView, changed_files: str) -> None:
        record, name = view.record, self.settings.name
        if record is None:
            return
        require_owner(record, None if self.force else self.owner)
        if _kind(record.settings) != _kind(self.settings):
            summary = f"{name} is the name of a {_kind(record.settings)}"
            raise Refusal(summary, "Choose another job_name, or clean that job first.")
        if view.alive:
            LOGIN.queue()  # without Slurm's word, nobody knows whether it still runs
            differences = self._differences(record, changed_files)
            if differences and not (self.replace or self.settings.runs):
                raise other_settings(name, record.state.value, differences)

    def _differences(self, record: Record, changed_files: str = "") -> list[str]:
        found = record.settings.differences(self.settings, changed_files)
        return found if record.launch.after.keys() == set(self.after) else [*found, "job_after has changed"]

    def _notes(self, before: NodeView, plans: Sequence[NodePlan]) -> tuple[str, ...]:
        is_new_run = before.record and self._differences(before.record)
        used = [plan.output_dir for plan in plans if is_new_run and storage.has_files(plan.output_dir)]
        return tuple(map(used_output_note, used[:1]))

    def _active(self, folder: JobFolder, before: NodeView) -> list[Record]:
        parts = SlurmBackend(folder, self.host).parts(before.record) if before.record and before.alive else []
        views = (view_of(part, self.host, history=False) for part in parts)
        return [view.record for view in views if view.record and view.alive]

    def _dealt_anew(self, before: NodeView, staying: Sequence[Record]) -> tuple[list[Entry], set[Entry]]:
        """The jobs that go on, and those of them that a changed limit moves to another lane."""
        queued = [entry for record in staying for entry in LOGIN.queue().of(record.launch.id)]
        if self.check_mode or not before.record or _parallel(before.record.settings) == _parallel(self.settings):
            return queued, set()
        dealt = lanes.rebalance(self.settings.name, _parallel(self.settings) or len(queued), queued)
        return dealt, set(dealt) - set(queued)

    def _rename(self, moved: Iterable[Entry]) -> None:
        for entry in moved:
            with contextlib.suppress(Refusal):  # it may have ended meanwhile
                LOGIN.slurm.update(entry.job_id, f"JobName={entry.name}")

    def _regrouped(self, folder: JobFolder, before: NodeView) -> NodeView:
        """With nothing to submit, a sweep's list or its limit may still have changed."""
        if self.check_mode or not (self.settings.runs and before.record):
            return before
        record = folder.load_claim()
        names = ("folds_parallel", "job_sweep_parallel")
        options = {name: value for name, value in record.settings.options.items() if name not in names}
        options.update({name: self.settings.options[name] for name in names if name in self.settings.options})
        settings = replace(record.settings, runs=self.settings.runs, options=options)
        if settings != record.settings:
            folder.claim(replace(record, settings=settings))
        return view_of(folder, self.host)

    def _home(self, folder: JobFolder, staying: Sequence[Record]) -> JobFolder:
        """Where the source is kept. Runs that release 0.2.0 submitted work in the sweep's own snapshot, so it stays."""
        others = (each for each in staying if each.settings.source not in ("", self.settings.source))
        is_in_use = any(Submission.load(self._folder(it.settings).root).source_dir == folder.source for it in others)
        return folder.beside(self.settings.source) if is_in_use and self.settings.source else folder

    def _unfinished(
        self, folder: JobFolder, before: NodeView, followed: dict[str, str], changed_files: str
    ) -> dict[str, Settings]:
        """The jobs to submit, by their launches' ids."""

        def is_kept(record: Record | None) -> bool:
            is_done = record and record.state is State.SUCCEEDED and record.launch.after == followed
            return bool(record and (is_done or record.state.active)) and not self.replace

        if not self.settings.runs:
            is_same = before.record and not self._differences(before.record)
            return {} if is_same and is_kept(before.record) else {self.launch_id: self.settings}
        listed = {f"{self.launch_id}-{number}": each for number, each in enumerate(sweep.all_runs(self.settings))}
        records = {key: view_of(self._folder(each), self.host, history=False).record for key, each in listed.items()}
        known = runs_of(folder)
        for key in (key for key, each in listed.items() if records[key] and each.run not in known):
            raise sweep.name_taken(listed[key].name)
        unfinished = {key: each for key, each in listed.items() if not is_kept(records[key])}
        states = [record.state for record in records.values() if record]
        if before.record and not unfinished:
            return listed if sweep.starts_anew(before.record.settings, self.settings, states, changed_files) else {}
        return unfinished

    def _submission(
        self,
        settings: Settings,
        launch_id: str,
        group: JobFolder,
        followed: dict[str, str],
        ids: tuple[str, ...],
    ) -> Submission:
        """Each release has its own copy of the code, so a later submission never changes a waiting job's."""
        folder = self._folder(settings)
        return Submission(
            settings=settings,
            launch=self._launch(launch_id, folder, followed),
            folder=folder,
            code=f"{group.code}-{_release()}",
            python=settings.options.get("sbatch_python", sys.executable),
            source_dir=folder.source if settings.source else "",
            has_cpus_per_gpu=ranks_per_node(settings) > 1
            and LOGIN.slurm.has_cpus_per_gpu(settings.options.get("sbatch_partition", "")),
            after=ids,
        )

    def _record(self, settings: Settings, launch: Launch, output_dir: str) -> Record:
        """Until Slurm has the job, this process stands for it."""
        return Record(
            format=FORMAT,
            attempt=launch.first_attempt,
            launch=launch,
            settings=settings,
            machine=processes.this_machine(),
            node=NodeStatus(self.host, 0),
            created_at=time.time(),
            keeper=processes.identify(os.getpid()),
            command=(*settings.command, *settings.args),
            output_dir=output_dir,
        )

    def _queue(
        self, submissions: Sequence[Submission], plans: Sequence[NodePlan], dealt: Sequence[str], locked: JobFolder
    ) -> None:
        """All or none."""
        for done, (submission, plan, lane) in enumerate(zip(submissions, plans, dealt)):
            folder = submission.folder
            command = credentials.masked_words(plan.command, plan.site.environ)
            record = replace(self._record(submission.settings, submission.launch, plan.output_dir), command=command)
            try:
                with contextlib.nullcontext() if folder == locked else folder.locked():
                    make_private(folder.log_root)
                    folder.lay_up_reserve()
                    write_durably(submission.script, script.render(submission, lane).encode())
                    submission.keep_secrets(self.secrets)
                    submission.save()
                    folder.claim(record)
                    _sbatch(submission, lane, record)
            except (Refusal, OSError):
                submission.forget_secrets()
                stop([each.folder for each in submissions[:done]], self.host, locked=locked)
                raise


@functools.lru_cache(maxsize=None)
def _release() -> str:
    return hashlib.sha256(b"\0".join([*map(str.encode, NODE_CODE), *NODE_CODE.values()])).hexdigest()[:8]


def _parallel(settings: Settings) -> int | None:
    return settings.options.get("folds_parallel") or settings.options.get("job_sweep_parallel")


def _kind(settings: Settings) -> str:
    if settings.sweep:
        return "fold" if settings.fold else "run"
    return "sweep" if settings.runs and settings.workload != "folds" else f"{settings.engine} job"


def _sbatch(submission: Submission, lane: str, record: Record) -> None:
    try:
        job_id = LOGIN.slurm.submit(submission.script, *script.words(submission, lane))
    except SlurmError as error:
        # sbatch can time out although the job was queued.
        found = LOGIN.slurm.queue().of(submission.launch.id)
        if not found:
            refusal = Refusal(f"Slurm refuses the job: {error.said}", "Correct the sbatch_ variables, or try later.")
            submission.folder.save(record.ended(Outcome(State.FAILED, refusal.cause), time.time()))
            raise refusal from None
        job_id = found[0].job_id
    submission.note_queued(job_id)
