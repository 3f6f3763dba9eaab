"""Everything that can be found wrong with a node before a launch, in one round trip."""

from __future__ import annotations

import os
from dataclasses import dataclass, field, replace
from typing import Any, Dict, Optional, Tuple

from .._engines.registry import engine_for
from .._job.addressing import Address
from .._job.folder import JobFolder
from .._job.image import Image
from .._job.model import Cause, Launch, Login, Member, Refusal, refusal_for
from .._job.plan import plan_node
from .._job.record import NodeView
from .._job.settings import Settings
from .._node import gpus, network, snapshot, storage
from .._node.shell import prepare_site
from .._runtimes.registry import runtime_for
from .base import Operation
from .look import view_of
from .source import Archive


@dataclass(frozen=True)
class Probe:
    view: NodeView
    settings: Settings
    problem: Optional[Cause] = None
    needs_source: bool = False
    addresses: Tuple[Address, ...] = ()
    network_id: str = ""
    """Equal for hosts that share a loopback interface."""
    procs: int = 1
    port: int = 0
    link_port: int = 0
    login: Login = field(default_factory=Login)
    notes: Tuple[str, ...] = ()
    facts: Dict[str, Any] = field(default_factory=dict)
    """What the engine and the runtime want the controller to know."""
    image: Optional[Image] = None
    engine_env: Dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Check(Operation[Probe]):
    settings: Settings
    host: str
    is_master: bool
    force: bool
    check_mode: bool
    archive: Archive
    ssh_port: int = 0
    """The inventory's, or 0 where Ansible reaches the node in another way."""

    def perform(self) -> Probe:
        settings = self.settings
        folder = JobFolder.locate(settings.name, self.host, settings.state_dir, settings.log_dir)
        probe = Probe(view_of(folder, self.host), settings)
        try:
            storage.require_room(folder.root, "job_state_dir")
            storage.require_room(folder.log_root, "job_log_dir")
            with self.archive.staged(folder, settings.source, keep=not self.check_mode) as source:
                return self._examine(probe, folder, source)
        except snapshot.SourceNeededError:
            return replace(probe, needs_source=True)
        except Refusal as refusal:
            return replace(probe, problem=replace(refusal.cause, host=self.host))
        except OSError as error:
            return replace(probe, problem=replace(refusal_for(error).cause, host=self.host))

    def _examine(self, probe: Probe, folder: JobFolder, source: str) -> Probe:
        settings, running = self.settings, probe.view.alive
        site = prepare_site(settings, self.host, source)
        alone = Launch("", "", "", 1, (Member(self.host, "127.0.0.1", "lo", 1),), 1, 1)
        plan = plan_node(settings, alone, site, probe.view.attempt + 1)
        storage.require_room(plan.output_dir, "job_output_dir")
        site = replace(site, engine_env=engine_for(plan, folder).configure())
        plan = plan_node(settings, alone, site, plan.attempt)
        image = runtime_for(settings).find_image(plan, folder, check_mode=self.check_mode)
        plan = plan_node(settings, alone, replace(site, image=image), plan.attempt)
        engine = engine_for(plan, folder)
        facts = engine.check(check_mode=self.check_mode)
        devices = gpus.of_job(plan.environ)
        # What a running job of this name holds is looked at again once it has been stopped.
        if not running and not self.force:
            gpus.require_idle(devices)
        for port, variable in ((settings.port, "job_port"), (settings.link_port, "job_link_port")):
            if port and self.is_master and not running:
                network.require_free(port, variable)
        port = settings.port or network.free_port([settings.link_port])
        return replace(
            probe,
            addresses=network.addresses(),
            network_id=network.identity(),
            procs=settings.procs_per_node or engine.default_procs or len(devices) or 1,
            port=port,
            link_port=settings.link_port or network.free_port([port]),
            login=engine.login(0 if self.is_master else self.ssh_port),
            notes=(*_logout_notes(), *_image_notes(image)),
            facts=facts,
            image=image,
            engine_env=site.engine_env,
        )


def _image_notes(image: Image | None) -> tuple[str, ...]:
    return ("the image would be fetched first, so nothing in it was checked.",) if image and not image.present else ()


def _logout_notes() -> tuple[str, ...]:
    user = os.environ.get("USER", "")
    in_session = "XDG_SESSION_ID" in os.environ and "SSH_CONNECTION" in os.environ and os.getuid() >= 1000
    if in_session and os.path.isdir("/run/systemd/system") and not os.path.exists(f"/var/lib/systemd/linger/{user}"):
        return ("linger is off, so systemd may end the job or take its shared memory at logout. Run prepare.",)
    return ()
