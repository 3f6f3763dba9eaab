"""What a node has to offer a job. Nothing is judged here, and nothing is changed."""

from __future__ import annotations

import contextlib
import functools
import os
import resource
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Dict, Iterator, Optional, Tuple

from ..._job.addressing import Address
from ..._job.folder import JobFolder
from ..._job.model import Cause, Launch, Member, Refusal
from ..._job.plan import NodePlan, plan_node
from ..._job.settings import Settings
from ..._launchers.registry import engine_for
from ..._node import echo, gpus, network, processes, rdma, software, storage
from ..._node.gpu_usage import GpuUser, users_of
from ..._node.records import recorded_view
from ..._node.rehearsal import rehearsal
from ..._node.shell import prepare_site
from ..._runtimes.registry import runtime_for
from ..base import Operation
from ..source import Archive

_SPARE_PORTS = 5


@dataclass(frozen=True)
class NodeInfo:
    versions: Dict[str, str] = field(default_factory=dict)
    gpus: Tuple[str, ...] = ()
    """The model of each GPU that the job would get."""
    gpu_users: Tuple[GpuUser, ...] = ()
    rdma: Tuple[rdma.Port, ...] = ()
    peer_memory: str = ""
    locked_memory: Optional[int] = None
    """The hard limit, to which a launch raises the soft one. None stands for unlimited."""
    open_files: Optional[int] = None
    shared_memory_free: Optional[int] = None
    disk_free: Optional[int] = None
    addresses: Tuple[Address, ...] = ()


@dataclass(frozen=True)
class Inspection:
    settings: Settings
    info: NodeInfo = NodeInfo()
    problems: Dict[str, Cause] = field(default_factory=dict)
    """What kept a part from being looked at, by the name of its check."""
    network_id: str = ""
    echo_server: Optional[echo.EchoServer] = None
    spare_ports: Tuple[int, ...] = ()
    seconds: float = 0
    checked_command: bool = False


@contextlib.contextmanager
def planned(settings: Settings, member: Member, archive: Archive) -> Iterator[NodePlan]:
    """The plan of a job on this node alone. Its source, which `job_setup` may read, is gone afterwards."""
    folder = JobFolder.locate(settings.name, member.host, settings.state_dir, settings.log_dir)
    with contextlib.ExitStack() as held:
        source = held.enter_context(archive.staged(folder, settings.source, keep=False))
        look = functools.partial(recorded_view, folder, member.host, history=False)
        source = held.enter_context(rehearsal(settings, folder, look, source, check_mode=True))
        site = prepare_site(settings, member.host, source)
        yield plan_node(settings, Launch("", "", "", 1, (member,), 1, 1, after_outputs={"": site.home}), site, 1)


@dataclass(frozen=True)
class InspectNode(Operation[Inspection]):
    settings: Settings
    host: str
    listen: float
    """For how many seconds at most the node then answers its peers."""
    checks_command: bool = False
    archive: Archive = field(default_factory=Archive)

    def perform(self) -> Inspection:
        settings, began = self.settings, processes.uptime()
        problems: dict[str, Cause] = {}
        info = _of_the_machine()
        with _noting(problems, "setup"), planned(settings, Member(self.host, "", "", 1), self.archive) as plan:
            info = _of_the_job(info, plan, problems)
            if self.checks_command:
                with _noting(problems, "command"):
                    _require_command(plan)
        network_id = network.identity()
        inspection = Inspection(settings, info, problems, network_id=network_id, seconds=processes.uptime() - began)
        inspection = replace(inspection, checked_command=self.checks_command)
        if not self.listen:
            return inspection
        ports = [port for port in (settings.port, settings.link_port) if port]
        ports += [network.free_port(ports)] if len(ports) < 2 else []
        return replace(inspection, echo_server=echo.serve(ports, self.listen), spare_ports=_spare_ports())


@contextlib.contextmanager
def _noting(problems: dict[str, Cause], check: str) -> Iterator[None]:
    try:
        yield
    except Refusal as refusal:
        problems[check] = refusal.cause


def _require_command(plan: NodePlan) -> None:
    """Whatever engine will run it."""
    settings = replace(plan.settings, launcher="direct", ulimits={})
    image = runtime_for(settings).find_image(plan, plan.folder, check_mode=True)
    plan = plan_node(settings, plan.launch, replace(plan.site, image=image), plan.attempt)
    engine_for(plan, plan.folder).check(check_mode=True)


def _of_the_machine() -> NodeInfo:
    locked, files = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1], resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return NodeInfo(
        versions=software.of_host(),
        rdma=rdma.ports(),
        peer_memory=rdma.peer_memory(),
        locked_memory=None if locked == resource.RLIM_INFINITY else locked,
        open_files=None if files == resource.RLIM_INFINITY else files,
        shared_memory_free=_free("/dev/shm") if os.path.isdir("/dev/shm") else 0,
        addresses=network.addresses(),
    )


def _of_the_job(info: NodeInfo, plan: NodePlan, problems: dict[str, Cause]) -> NodeInfo:
    settings, environ = plan.settings, plan.environ
    with ThreadPoolExecutor() as pool:
        python = pool.submit(software.of_python, None if settings.image else software.find_python(environ), environ)
        mpi = pool.submit(software.of_mpi, environ)
        with _noting(problems, "gpus"):
            info = _with_gpus(info, plan)
    folder = JobFolder.locate(settings.name, plan.site.host, settings.state_dir, settings.log_dir)
    paths = {"job_state_dir": folder.root, "job_log_dir": folder.log_root, "job_output_dir": plan.output_dir}
    with _noting(problems, "disk"):
        for variable, path in paths.items():
            storage.require_room(path, variable)
    sizes = [size for size in map(_free, paths.values()) if size is not None]
    versions = {**info.versions, **python.result(), **mpi.result()}
    return replace(info, versions=versions, disk_free=min(sizes, default=None))


def _with_gpus(info: NodeInfo, plan: NodePlan) -> NodeInfo:
    present = gpus.of_job(plan.environ, gpus.ignored_by(plan.settings))
    devices = gpus.working(present, plan.settings.value("job_gpus_per_node"))
    if not devices:
        return info
    return replace(
        info,
        versions={**info.versions, "driver": devices[0].driver} if devices[0].driver else info.versions,
        gpus=tuple(f"{gpu.model} MIG" if gpu.parent else gpu.model for gpu in devices),
        gpu_users=tuple(user for gpu in devices for user in users_of(gpu, gpu.holders)),
    )


def _free(path: str) -> int | None:
    while not os.path.exists(path):
        path = os.path.dirname(path)
    disk = os.statvfs(path)
    return disk.f_bavail * disk.f_frsize if disk.f_blocks else None


def _spare_ports() -> tuple[int, ...]:
    with contextlib.ExitStack() as held:
        return tuple(held.enter_context(network.listen_anywhere(0)).getsockname()[1] for _n in range(_SPARE_PORTS))
