"""Everything that can be found wrong with one node before a launch. Nothing that runs there is disturbed."""

from __future__ import annotations

import contextlib
import functools
import os
import time
from collections import Counter
from dataclasses import replace
from typing import Callable, ContextManager, Iterable, Sequence

from .._job import credentials, notices, sweep
from .._job.after import output_of
from .._job.codec import FormatError
from .._job.image import Image, is_within
from .._job.masking import mask
from .._job.model import Cause, Launch, Member, Refusal, refusal_for
from .._job.notices import Notice
from .._job.plan import NodePlan, plan_node
from .._job.roster import Hello
from .._job.self_healing import next_heal_id
from .._launchers.gpu_choice import require_reserved
from .._launchers.registry import engine_for
from .._node import gpus, journal, launches, logout, network, processes, reservations, snapshot, storage
from .._node.gpus import Gpu
from .._node.inheritance import Inheritance
from .._node.records import is_kept, namesakes, recorded_view
from .._node.rehearsal import rehearsal, restore
from .._node.reservations import Posting
from .._node.shell import prepare_site
from .._runtimes.registry import runtime_for
from . import notes
from .model import Part, Preview, Probe, RunShare


def cause_of(error: Refusal | OSError, host: str) -> Cause:
    cause = (error if isinstance(error, Refusal) else refusal_for(error)).cause
    return replace(cause, host=cause.host or host)


def alone(host: str, after: Iterable[str] = ()) -> Launch:
    """Stands in for the launch where only the node's own part of a plan matters."""
    members = (Member(host, "127.0.0.1", "lo", 1),)
    return Launch("", "", "", 1, members, 1, 1, after_outputs=dict.fromkeys(after, "/the output of job_after"))


class NodeCheck:
    """A problem is a finding and no error, since it does not matter where the job already runs."""

    def __init__(self, part: Part, source: ContextManager[str], held: contextlib.ExitStack) -> None:
        """Unpacks the source, which stays as long as `held` does. Raises SourceNeededError if it was not sent."""
        self.part, self.source = part, ""
        self.probe = Probe(recorded_view(part.folder, part.host), part.settings, revision=part.revision)
        self.probe = replace(self.probe, next_launch=launches.next_number(part.folder, self.probe.view.record))
        self._held, self._is_rehearsing = held, False
        self._plans: Sequence[NodePlan] = ()
        if part.after:
            self._look_at_followed()
        if part.settings.runs:
            self.probe = replace(self.probe, namesakes=namesakes(part.folder, part.settings.runs))
        if not part.is_member:
            return
        try:
            storage.require_room(part.folder.root, "job_state_dir")
            storage.require_room(part.folder.log_root, "job_log_dir")
            self.source = held.enter_context(source)
            changed = snapshot.changes(part.folder, self.source) if part.is_master else ""
            self.probe = replace(self.probe, shipment=replace(part.shipment, changed=changed))
        except (Refusal, OSError) as error:
            self.probe = replace(self.probe, problem=cause_of(error, part.host))

    def _look_at_followed(self) -> None:
        """A host outside the gang that has one of these jobs joins the launch, only to watch it."""
        part, view, chains = self.part, self.probe.view, {}
        for folder in part.folder.siblings():
            with contextlib.suppress(FormatError, OSError, Refusal):
                queued = journal.queued(folder)
                chains.update({folder.name: tuple(queued.launch.after)} if queued and is_kept(queued) else {})
        views = {name: recorded_view(part.folder.sibling(name), part.host, history=False) for name in part.after}
        hello = Hello(network.candidate(part.host, ""), follows=view.record.launch.id if view.record else "")
        after = {name: each for name, each in views.items() if each.record}
        self.probe = replace(self.probe, after=after, chains=chains, hello=hello, agent_port=network.free_port())
        outputs = {name: output_of(each.record, os.path.expanduser("~")) for name, each in after.items() if each.record}
        self.probe = replace(self.probe, after_outputs=outputs, files_port=network.free_port())

    def glance(self) -> Probe | None:
        """What the master must see before `job_setup` may run. None where the check has no such effects."""
        has_effects = self.part.settings.setup and self.part.is_member and not self.probe.problem
        return replace(self.probe, is_unchecked=True) if has_effects else None

    def run(self, *, link_port_is_ours: bool = False) -> Probe:
        part = self.part
        try:
            if part.is_member and not self.probe.problem:
                self._is_rehearsing = bool(part.settings.setup)
                with _rehearsal(part, self.source) as source:
                    self.probe = self._examine(source, link_port_is_ours=link_port_is_ours)
        except (Refusal, OSError) as error:
            self.probe = replace(self.probe, problem=cause_of(error, part.host))
        self._is_rehearsing = False
        return self.probe

    def cut_short(self, end_children: Callable[[], object]) -> None:
        """End a check that may still run in another thread. That thread's own `restore` may be among the killed."""
        was_rehearsing = self._is_rehearsing
        end_children()
        if was_rehearsing:
            processes.wait_until(lambda: not self._is_rehearsing, self.part.settings.start_timeout)
            restore(self.part.folder, recorded_view(self.part.folder, self.part.host))

    def _examine(self, source: str, *, link_port_is_ours: bool) -> Probe:
        part, settings, folder, view = self.part, sweep.first_run(self.part.settings), self.part.folder, self.probe.view
        site = prepare_site(settings, part.host, source)
        launch = alone(part.host, part.after or (view.record.launch.after if view.record else ()))
        plan = plan_node(settings, launch, site, view.attempt + 1)
        storage.require_room(plan.output_dir, "job_output_dir")
        storage.require_linked(part.shipment.to_storage, plan)
        site = replace(site, engine_env=engine_for(plan, folder).configure())
        plan = plan_node(settings, launch, site, plan.attempt)
        image = runtime_for(settings).find_image(plan, folder, check_mode=part.check_mode)
        plan = plan_node(settings, launch, replace(site, image=image), plan.attempt)
        engine = engine_for(plan, folder)
        facts = engine.check(check_mode=part.check_mode)

        posted, wanted = reservations.read(), settings.value("job_gpus_per_node")
        devices = gpus.working(gpus.of_job(plan.environ, gpus.ignored_by(settings)), wanted)
        procs = settings.procs_per_node or engine.default_procs or wanted
        runs = (
            [plan_node(each, launch, site, 1) for each in sweep.all_runs(part.settings)] if part.settings.runs else []
        )
        require_runs_apart(runs)
        self._plans = runs or [plan]
        if part.fresh:
            self.inheritance(fresh=True)  # what it refuses must not cost the job that runs
        for each in runs or [plan]:
            require_reserved(each)
        hello = Hello(
            node=network.candidate(part.host, settings.network),
            procs=procs or len(devices) or 1,
            port=settings.port or network.free_port([settings.link_port]),
            login=engine.login(0 if part.is_master else part.ssh_port),
            follows=view.record.launch.id if view.record else "",
        )
        engine.require_one_launcher(hello.procs)
        logout.require_survivable()
        link_port = settings.link_port or network.free_port([hello.port])
        return replace(
            self.probe,
            hello=hello,
            link_port=link_port,
            agent_port=self._agent_port([hello.port, link_port]),
            notes=_image_notes(image),
            used_output=plan.output_dir if view.record and storage.has_files(plan.output_dir) else "",
            has_cleaned_files=bool(self.inheritance(fresh=False)),
            gpus=tuple(gpu.uuid for gpu in devices),
            shares=shares_of(runs, procs),
            busy=self._busy(devices, posted, link_port_is_ours=link_port_is_ours),
            ticket=max([int(time.time() * 1000), *(each.ticket + 1 for each in posted)]),
            facts=facts,
            image=image,
            engine_env=site.engine_env,
        )

    def inheritance(self, *, fresh: bool) -> Inheritance:
        """Nothing, unless the check has got far enough to know the job's folders."""
        part = self.part
        return Inheritance.of(part.settings, part.folder, self._plans, fresh=fresh) if self._plans else Inheritance()

    def _agent_port(self, taken: Sequence[int]) -> int:
        """Many jobs wait on a node, so only one that heals itself takes the fixed port."""
        settings = self.part.settings
        port: int | None = settings.value("job_standby_port") if settings.value("job_self_heal") else None
        if port and not (self.probe.view.stands_by or self.probe.view.is_queued or notes.pending(self.part.folder)[1:]):
            network.require_free(port, "job_standby_port")
        return port or network.free_port(taken)

    def _busy(self, devices: Sequence[Gpu], posted: Sequence[Notice], *, link_port_is_ours: bool) -> Cause | None:
        """What a running job of this name holds is kept for this launch, and looked at once that job has ended."""
        part, settings, view = self.part, self.part.settings, self.probe.view
        record = view.record if view.alive else None
        tag = notices.tag_of(record.launch.id) if record else ""
        own = {gpu for each in posted if each.tag == tag for gpu in each.holds}
        if record and own and not part.check_mode:
            keeping = Posting(record.launch.id, settings.name, record.launch.owner, settings.engine, notices.FRONT)
            self._held.enter_context(contextlib.closing(keeping)).want(own)
        is_running = bool(record and not record.waiting)
        healed = view.standby.launch if view.standby else None  # its agents may be locking GPUs for a heal
        ours = (tag, *map(notices.tag_of, (healed.origin, healed.id, next_heal_id(healed)) if healed else ()))
        others = [replace(each, wants=tuple({*each.wants} - own)) for each in posted if each.tag not in ours]
        try:
            if not part.force:
                seen = [
                    replace(gpu, processes=()) if is_running and (gpu.uuid in own or not own) else gpu
                    for gpu in devices
                ]
                reservations.require_free(seen, others, settings.value("job_gpus_per_node"))
            if part.is_master and not is_running and settings.port:
                network.require_free(settings.port, "job_port")
            if part.is_master and not is_running and settings.link_port and not link_port_is_ours:
                network.require_free(settings.link_port, "job_link_port")
        except Refusal as refusal:
            return cause_of(refusal, part.host)
        return None


def require_runs_apart(plans: Sequence[NodePlan]) -> None:
    """One check stands for all runs of a sweep, and each needs a done file of its own."""
    if len({(plan.image, plan.command[0]) for plan in plans}) > 1:
        remedy = "Make a sweep for each, or choose the program in a script."
        raise Refusal("the runs of the sweep differ in job_image or in their program", remedy)
    done_files = [plan.done_file for plan in plans if plan.done_file]
    shared = [path for path, count in Counter(done_files).items() if count > 1 and not _is_in_snapshot(path, plans[0])]
    if shared:
        raise Refusal(f"several runs would have the done file {shared[0]}", "Put @{MUSTER_OUTPUT} into job_done_file.")


def shares_of(runs: Sequence[NodePlan], procs: int | None) -> dict[str, RunShare]:
    """Of the runs that have other GPUs than the first. `procs` is the number of ranks, unless the GPUs decide it."""
    visible = [plan.environ.get("CUDA_VISIBLE_DEVICES") for plan in runs]
    if len(set(visible)) <= 1:
        return {}
    present, wanted, shares = gpus.discover(runs[0].environ), runs[0].settings.value("job_gpus_per_node"), {}
    for plan, own in zip(runs, visible):
        devices = gpus.working(gpus.select(present, own), wanted)
        if len(devices) < (wanted or 0):
            summary = f"job_gpus_per_node is {wanted}, and the run {plan.settings.run} has {len(devices)}"
            raise Refusal(summary, "Lower job_gpus_per_node, or give that run more in CUDA_VISIBLE_DEVICES.")
        if own != visible[0]:
            shares[plan.settings.run] = RunShare(tuple(gpu.uuid for gpu in devices), procs or len(devices) or 1)
    return shares


def _is_in_snapshot(path: str, plan: NodePlan) -> bool:
    """Each run gets a snapshot of its own."""
    return bool(plan.site.source_dir) and is_within(path, plan.site.source_dir)


def preview(part: Part, probe: Probe, launch: Launch, source: str) -> Preview:
    """What the node would run in this launch, from the same plan as a real start."""
    with _rehearsal(part, source) as copy:
        return _preview(part, probe, launch, copy)


def _rehearsal(part: Part, source: str) -> ContextManager[str]:
    look = functools.partial(recorded_view, part.folder, part.host, history=False)
    return rehearsal(part.settings, part.folder, look, source, check_mode=part.check_mode)


def _preview(part: Part, probe: Probe, launch: Launch, source: str) -> Preview:
    def placed(text: str) -> str:
        text = mask(text, credentials.to_mask({}, site.environ))
        return text.replace(source, part.folder.source) if source else text

    settings = sweep.first_run(part.settings)
    site = replace(prepare_site(settings, part.host, source), image=probe.image, engine_env=probe.engine_env)
    plan = plan_node(settings, launch, site, launch.first_attempt)
    engine = engine_for(plan, part.folder)
    shown = {*plan.env, *(probe.image.environ if probe.image else ())}  # job_setup's exports may be credentials
    return Preview(
        launchers=tuple(
            tuple(map(placed, (*(f"{name}={value}" for name, value in starter.env.items()), *starter.argv)))
            for starter in engine.processes()
        ),
        command=tuple(map(placed, engine.rank_command().argv)),
        workdir=placed(plan.workdir),
        env={name: placed(value) for name, value in engine.runtime.environ(plan).items() if name in shown},
    )


def _image_notes(image: Image | None) -> tuple[str, ...]:
    return ("the image would be fetched first, so nothing in it was checked.",) if image and not image.present else ()
