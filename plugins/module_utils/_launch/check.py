"""Everything that can be found wrong with one node before a launch. Nothing that runs there is disturbed."""

from __future__ import annotations

import contextlib
import os
from dataclasses import replace
from typing import ContextManager

from .._engines.registry import engine_for
from .._job.image import Image
from .._job.model import Cause, Launch, Member, Refusal, refusal_for
from .._job.plan import plan_node
from .._job.roster import Hello
from .._node import gpus, network, snapshot, storage
from .._node.records import recorded_view
from .._node.shell import prepare_site
from .._runtimes.registry import runtime_for
from .model import Part, Preview, Probe


def cause_of(error: Refusal | OSError, host: str) -> Cause:
    cause = (error if isinstance(error, Refusal) else refusal_for(error)).cause
    return replace(cause, host=cause.host or host)


class NodeCheck:
    """A problem is a finding and no error, since it does not matter where the job already runs."""

    def __init__(self, part: Part, source: ContextManager[str], held: contextlib.ExitStack) -> None:
        """Unpacks the source, which stays as long as `held` does. Raises SourceNeededError if it was not sent."""
        self.part, self.source = part, ""
        self.probe = Probe(recorded_view(part.folder, part.host), part.settings, revision=part.revision)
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

    def run(self, *, link_port_is_ours: bool = False) -> Probe:
        try:
            if self.part.is_member and not self.probe.problem:
                self.probe = self._examine(link_port_is_ours=link_port_is_ours)
        except (Refusal, OSError) as error:
            self.probe = replace(self.probe, problem=cause_of(error, self.part.host))
        return self.probe

    def _examine(self, *, link_port_is_ours: bool) -> Probe:
        part, settings, folder, view = self.part, self.part.settings, self.part.folder, self.probe.view
        site = prepare_site(settings, part.host, self.source)
        alone = Launch("", "", "", 1, (Member(part.host, "127.0.0.1", "lo", 1),), 1, 1)
        plan = plan_node(settings, alone, site, view.attempt + 1)
        storage.require_room(plan.output_dir, "job_output_dir")
        site = replace(site, engine_env=engine_for(plan, folder).configure())
        plan = plan_node(settings, alone, site, plan.attempt)
        image = runtime_for(settings).find_image(plan, folder, check_mode=part.check_mode)
        plan = plan_node(settings, alone, replace(site, image=image), plan.attempt)
        engine = engine_for(plan, folder)
        facts = engine.check(check_mode=part.check_mode)

        devices = gpus.of_job(plan.environ)
        # What a running job of this name holds is looked at again once it has been stopped.
        if not view.alive and not part.force:
            gpus.require_idle(devices)
        if part.is_master and not view.alive:
            if settings.port:
                network.require_free(settings.port, "job_port")
            if settings.link_port and not link_port_is_ours:
                network.require_free(settings.link_port, "job_link_port")
        hello = Hello(
            node=network.candidate(part.host, settings.network),
            procs=settings.procs_per_node or engine.default_procs or len(devices) or 1,
            port=settings.port or network.free_port([settings.link_port]),
            login=engine.login(0 if part.is_master else part.ssh_port),
            follows=view.record.launch.id if view.record else "",
        )
        return replace(
            self.probe,
            hello=hello,
            link_port=settings.link_port or network.free_port([hello.port]),
            notes=(*_logout_notes(), *_image_notes(image), *engine.warnings(hello.procs)),
            used_output=plan.output_dir if view.record and storage.has_files(plan.output_dir) else "",
            facts=facts,
            image=image,
            engine_env=site.engine_env,
        )


def preview(part: Part, probe: Probe, launch: Launch, source: str) -> Preview:
    """What the node would run in this launch, from the same plan as a real start."""

    def placed(text: str) -> str:
        return text.replace(source, part.folder.source) if source else text

    site = replace(prepare_site(part.settings, part.host, source), image=probe.image, engine_env=probe.engine_env)
    plan = plan_node(part.settings, launch, site, launch.first_attempt)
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


def _logout_notes() -> tuple[str, ...]:
    user = os.environ.get("USER", "")
    in_session = "XDG_SESSION_ID" in os.environ and "SSH_CONNECTION" in os.environ and os.getuid() >= 1000
    if in_session and os.path.isdir("/run/systemd/system") and not os.path.exists(f"/var/lib/systemd/linger/{user}"):
        return ("linger is off, so systemd may end the job or take its shared memory at logout. Run prepare.",)
    return ()
