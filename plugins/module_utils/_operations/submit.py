"""Checking a job on a Slurm login node and submitting it, or each of its unfinished folds, in one round trip."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import sys
import time
from dataclasses import dataclass, field, replace
from typing import Dict, Optional, Sequence, Tuple

from .._engines.registry import engine_for
from .._job.folder import JobFolder, make_private, write_durably
from .._job.model import Launch, Member, NodeStatus, Outcome, Refusal, Revision, State, name_some
from .._job.plan import NodePlan
from .._job.record import FORMAT, NodeView, Record, require_owner
from .._job.settings import Settings
from .._job.source import Shipment
from .._launch.admission import used_output_note
from .._node import processes, snapshot, storage
from .._node.code import NODE_CODE, install_code
from .._slurm import checks, folds, lanes, manage, script
from .._slurm.client import SlurmError
from .._slurm.login import LOGIN
from .._slurm.request import ranks_per_node
from .._slurm.submission import Submission
from .base import Operation
from .look import view_of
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

    def perform(self) -> Submitted:
        folder = self._folder(self.settings)
        storage.require_room(folder.root, "job_state_dir")
        storage.require_room(folder.log_root, "job_log_dir")
        with contextlib.ExitStack() as held:
            if not self.check_mode:
                held.enter_context(folder.locked())
            source = held.enter_context(self.archive.staged(folder, self.settings.source, keep=not self.check_mode))
            return self._submit(folder, source)

    def _submit(self, folder: JobFolder, source: str) -> Submitted:
        before = view_of(folder, self.host)
        shipment = replace(self.shipment, changed=snapshot.changes(folder, source))
        self._require_name_free(before, shipment.changed)
        submissions = self._unfinished(folder, before)
        if not submissions:
            return Submitted(before)
        names = tuple(submission.settings.name for submission in submissions)
        active = self._active(folder, before)
        staying = [record for record in active if record.settings.name not in names]
        self._require_same_source(staying)
        plans = checks.check(submissions, source, check_mode=self.check_mode)
        queued = [entry for record in staying for entry in LOGIN.queue().of(record.launch.id)]
        parallel = self.settings.options.get("folds_parallel")
        dealt = lanes.deal(self.settings.name, parallel, len(submissions), queued) if parallel else [""] * len(plans)
        LOGIN.slurm.require_own_cluster()
        if not self.force:
            checks.try_out(submissions[0], dealt[0])
        is_group = self.settings.engine == "folds"
        launch = self._launch(self.launch_id, folder) if is_group else submissions[0].launch
        done = Submitted(
            before,
            launch,
            names,
            script.render(submissions[0], dealt[0]),
            shipment=shipment,
            notes=self._notes(before, plans),
        )
        if self.check_mode:
            replaced = tuple(record.settings.name for record in active if record.settings.name in names)
            return replace(done, replaced=replaced)

        if before.record and before.alive:
            # Also without job_replace: the ranks of a job that was just cancelled may still be saving.
            manage.stop([submission.folder for submission in submissions], self.host, locked=folder)
            submissions = [replace(each, launch=self._launch(each.launch.id, each.folder)) for each in submissions]
            launch = launch if is_group else submissions[0].launch
        snapshot.install(folder, self.settings.source)
        install_code(submissions[0].code)
        if is_group:
            folder.claim(self._record(self.settings, launch, os.path.dirname(plans[0].output_dir)))
        self._queue(submissions, plans, dealt, folder)
        LOGIN.look_again()
        return replace(done, view=view_of(folder, self.host), launch=launch)

    def _folder(self, settings: Settings) -> JobFolder:
        return JobFolder.locate(settings.name, self.host, settings.state_dir, settings.log_dir)

    def _launch(self, launch_id: str, folder: JobFolder) -> Launch:
        attempt = max(folder.attempts(), default=0) + 1
        return Launch(
            launch_id, launch_id, self.owner, attempt, (Member(self.host, "", "", 1),), 0, 0, revision=self.revision
        )

    def _require_name_free(self, view: NodeView, changed_files: str) -> None:
        record, name = view.record, self.settings.name
        if record is None:
            return
        require_owner(record, None if self.force else self.owner)
        if record.settings.engine != self.settings.engine or record.settings.fold:
            summary = f"{name} is the name of a {'fold' if record.settings.fold else f'{record.settings.engine} job'}"
            raise Refusal(summary, "Choose another job_name, or clean that job first.")
        if view.alive:
            LOGIN.queue()  # without Slurm's word, nobody knows whether it still runs
            differences = self._differences(record, changed_files)
            if differences and not self.replace:
                raise Refusal(
                    f"the job {name} is already {record.state.value} with other settings",
                    "Set job_replace=true to stop it and start anew, or choose another job_name.",
                    detail="\n".join(differences),
                )

    def _differences(self, record: Record, changed_files: str = "") -> list[str]:
        return [
            each for each in record.settings.differences(self.settings, changed_files) if each[:11] != "folds_list:"
        ]

    def _notes(self, before: NodeView, plans: Sequence[NodePlan]) -> tuple[str, ...]:
        is_new_run = before.record and self._differences(before.record)
        used = [plan.output_dir for plan in plans if is_new_run and storage.has_files(plan.output_dir)]
        nested = (
            [] if self.settings.image else engine_for(plans[0], plans[0].folder).warnings(ranks_per_node(self.settings))
        )
        return (*map(used_output_note, used[:1]), *nested)

    def _active(self, folder: JobFolder, before: NodeView) -> list[Record]:
        parts = manage.parts_of(folder, before.record) if before.record and before.alive else []
        views = (view_of(part, self.host, history=False) for part in parts)
        return [view.record for view in views if view.record and view.alive]

    def _require_same_source(self, staying: Sequence[Record]) -> None:
        """The folds share one snapshot, which must not change under those that go on."""
        users = [each.settings.fold for each in staying if each.settings.source not in ("", self.settings.source)]
        if users and self.settings.source:
            raise Refusal(
                f"job_source has changed, and other folds still use the earlier one: {name_some(users)}",
                "Add them to folds_list, stop them, wait for their end, or choose another job_name.",
            )

    def _unfinished(self, folder: JobFolder, before: NodeView) -> list[Submission]:
        if self.settings.engine != "folds":
            record = before.record
            done = record and record.state is State.SUCCEEDED and not record.settings.differences(self.settings)
            kept = (done or (record and record.state.active)) and not self.replace
            return [] if kept else [self._submission(self.settings, self.launch_id, folder)]
        submissions, known = [], folds.folders_of(folder)
        for number, fold in enumerate(self.settings.options["folds_list"]):
            settings = folds.settings_of(self.settings, fold)
            record = view_of(self._folder(settings), self.host, history=False).record
            if record and fold not in known:
                raise Refusal(f"another job is named {settings.name}", "Choose another job_name, or clean that job.")
            if self.replace or not (record and (record.state.active or record.state is State.SUCCEEDED)):
                submissions.append(self._submission(settings, f"{self.launch_id}-{number}", folder))
        return submissions

    def _submission(self, settings: Settings, launch_id: str, home: JobFolder) -> Submission:
        """Each release has its own copy of the code, so a later submission never changes a waiting job's."""
        release = hashlib.sha256(json.dumps(NODE_CODE, sort_keys=True).encode()).hexdigest()[:8]
        folder = self._folder(settings)
        return Submission(
            settings=settings,
            launch=self._launch(launch_id, folder),
            folder=folder,
            code=f"{home.code}-{release}",
            python=settings.options.get("sbatch_python", sys.executable),
            source_dir=home.source if settings.source else "",
            has_cpus_per_gpu=ranks_per_node(settings) > 1
            and LOGIN.slurm.has_cpus_per_gpu(settings.options.get("sbatch_partition", "")),
            group=self.settings.name if settings.fold else "",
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
            record = replace(
                self._record(submission.settings, submission.launch, plan.output_dir), command=plan.command
            )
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
                manage.stop([each.folder for each in submissions[:done]], self.host, locked=locked)
                raise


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
