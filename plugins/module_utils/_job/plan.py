"""The pure step from settings to what one node runs. Check mode, the launch and every restart use it."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import Dict, Mapping, Optional, Tuple

from .environment import environment
from .folder import JobFolder
from .image import Image, Mount, on_host
from .model import Launch, Member
from .placeholders import expand, expand_path
from .profiles import interface_variables, profile_variables
from .settings import Settings
from .shell_state import ShellState
from .source import Imports

PYCACHE_DIR = "/var/tmp/muster-pycache-{uid}"


@dataclass(frozen=True)
class Site:
    """What a node is like once `job_setup` has run and the venv is active. Never stored: it may hold credentials."""

    host: str
    home: str
    uid: int
    environ: Dict[str, str]
    source_dir: str = ""
    venv: str = ""
    exported: Tuple[str, ...] = ()
    """The variables that `job_setup` has set or changed."""
    image: Optional[Image] = None
    engine_env: Dict[str, str] = field(default_factory=dict)
    snapshot: str = ""
    """Where the source is when the ranks run, unless that is in this node's own folder of the job."""
    staged_dir: str = ""
    shell: ShellState = field(default_factory=ShellState)
    moved_to: str = ""
    """The folder that `job_setup` has changed to, if the ranks start there."""
    gpus: Tuple[str, ...] = ()
    """The GPUs that the job holds, where the names in its environment would lead the ranks to others."""
    imports: Imports = field(default_factory=Imports)
    checkpoint: str = ""
    """The one that the attempt starts from, as the ranks see it."""


@dataclass(frozen=True)
class NodePlan:
    settings: Settings
    launch: Launch
    site: Site
    attempt: int
    command: tuple[str, ...]
    env: dict[str, str]
    """What we add to the site's environment, secrets aside."""
    workdir: str
    output_dir: str
    done_file: str
    progress_file: str
    binder: str
    on_event: tuple[str, ...]
    image: str = ""
    image_archive: str = ""
    runtime_args: tuple[str, ...] = ()
    mounts: tuple[Mount, ...] = ()
    stage_source: str = ""
    stage_dir: str = ""
    after_dirs: tuple[str, ...] = ()
    """The output folders of `job_after`."""
    checkpoints: tuple[str, ...] = ()
    """The patterns of `job_checkpoints`."""

    @property
    def snapshot(self) -> str:
        return self.site.snapshot or self.folder.source

    @property
    def folder(self) -> JobFolder:
        return JobFolder.locate(self.settings.name, self.site.host, self.settings.state_dir, self.settings.log_dir)

    def installed(self, text: str) -> str:
        """The check has a new snapshot in a place of its own, and what it learns must hold for the final place."""
        return text.replace(self.site.source_dir, self.snapshot) if self.site.source_dir else text

    @property
    def node_rank(self) -> int:
        return self.launch.hosts.index(self.site.host)

    @property
    def member(self) -> Member:
        return self.launch.members[self.node_rank]

    @property
    def first_rank(self) -> int:
        return sum(member.procs for member in self.launch.members[: self.node_rank])

    @property
    def world_size(self) -> int:
        return sum(member.procs for member in self.launch.members)

    @property
    def environ(self) -> dict[str, str]:
        environ = environment(node=self.site.environ, plan=self.env)
        if self.settings.options.get("pycache_enabled"):
            # A bytecode prefix that cannot be written hides the packages' own bytecode and slows every import.
            environ.pop("PYTHONDONTWRITEBYTECODE", None)
        return environ


def plan_node(settings: Settings, launch: Launch, site: Site, attempt: int) -> NodePlan:
    node_rank = launch.hosts.index(site.host)
    own = {
        "MUSTER_JOB": settings.name,
        "MUSTER_SOURCE": site.source_dir,
        "MUSTER_NODES": str(len(launch.members)),
        "MUSTER_NODE_RANK": str(node_rank),
        "MASTER_ADDR": launch.master.address,
        "MASTER_PORT": str(launch.port),
        **({"MUSTER_FOLD": settings.fold} if settings.fold else {}),
        **({"MUSTER_RUN": settings.run} if settings.values else {}),
    }
    picked = site.gpus or launch.members[node_rank].gpus
    if picked is not None:
        own.update(CUDA_VISIBLE_DEVICES=",".join(picked), CUDA_DEVICE_ORDER="PCI_BUS_ID")
    known = {**site.environ, **settings.values, **own, **_shape(settings, launch, node_rank)}
    values = {name: value for name, value in known.items() if name not in settings.secret_env}

    def path(text: str, variable: str, base: str) -> str:
        return expand_path(text, values, variable, site.home, base) if text else ""

    def words(texts: tuple[str, ...], variable: str) -> tuple[str, ...]:
        return tuple(expand(text, values, variable) for text in texts)

    # The output folder is the same in every attempt, so it is settled before MUSTER_ATTEMPT is known.
    output_dir = path(settings.output_dir or f"~/muster-output/{settings.name}", "job_output_dir", site.home)
    own.update(MUSTER_OUTPUT=output_dir, MUSTER_ATTEMPT=str(attempt))
    own.update({"MUSTER_CHECKPOINT": site.checkpoint} if site.checkpoint else {})
    after_dirs = tuple(_from_home((each,), site.home)[0] for each in launch.after_outputs.values())
    own.update({"MUSTER_AFTER": after_dirs[0]} if any(after_dirs[:1]) else {})
    values.update(own)
    stage_source = path(settings.options.get("stage_source", ""), "stage_source", site.home)
    if stage_source:
        own["MUSTER_DATA"] = values["MUSTER_DATA"] = site.staged_dir or stage_source

    def expanded(variables: Mapping[str, str], variable: str) -> dict[str, str]:
        return {name: expand(text, values, f"{variable} {name}") for name, text in variables.items()}

    cluster = expanded(settings.value("job_cluster_env") or {}, "job_cluster_env")
    values.update(cluster)
    given = expanded(settings.env, "job_env")
    if settings.value("pycache_enabled"):
        folder = settings.value("pycache_dir") or PYCACHE_DIR.format(uid=site.uid)
        own["PYTHONPYCACHEPREFIX"] = path(folder, "pycache_dir", site.home)
    defaults, profiles = _defaults(settings, launch.members[node_rank], site), profile_variables(settings)
    env = environment(
        defaults=defaults, profiles=profiles, cluster=cluster, job_env=given, engine=site.engine_env, job=own
    )
    env.update((site.image or site).imports.variables(site.source_dir, env))
    values.update(env)

    def mounted(text: str) -> str:
        return os.path.normpath(path(text, "job_mounts", site.source_dir or site.home))

    mounts = tuple(Mount(mounted(m.source), mounted(m.target), m.read_only) for m in map(Mount.parse, settings.mounts))
    start = site.moved_to or site.source_dir or (site.image.workdir if site.image else "") or site.home
    workdir = path(settings.workdir, "job_workdir", start) or start
    binder = settings.value("binder_path") if settings.options.get("binder_enabled") else ""
    command = _from_home(words(settings.command, "job_command"), site.home) + words(settings.args, "job_args")
    patterns = words(settings.checkpoint_patterns, "job_checkpoints")
    # These are expanded also without a checkpoint, so that a mistake in them refuses the launch.
    resuming = {**values, "MUSTER_CHECKPOINT": site.checkpoint}
    resume_args = tuple(expand(word, resuming, "job_resume_args") for word in settings.value("job_resume_args") or ())
    return NodePlan(
        settings=settings,
        launch=launch,
        site=site,
        attempt=attempt,
        command=command + resume_args if site.checkpoint else command,
        env=env,
        workdir=workdir,
        output_dir=output_dir,
        done_file=on_host(path(settings.done_file, "job_done_file", workdir), mounts),
        progress_file=on_host(path(settings.progress_file, "job_progress_file", workdir), mounts),
        binder=path(binder, "binder_path", site.home),
        on_event=_from_home(words(settings.on_event, "job_on_event"), site.home),
        image=expand(settings.image, values, "job_image"),
        image_archive=path(settings.image_archive, "job_image_archive", site.source_dir or site.home),
        runtime_args=words(settings.runtime_args, "job_runtime_args"),
        mounts=mounts,
        stage_source=stage_source,
        stage_dir=path(settings.value("stage_dir") if stage_source else "", "stage_dir", site.home),
        after_dirs=after_dirs,
        checkpoints=tuple(_from_home((each,), site.home)[0] for each in patterns),
    )


def _shape(settings: Settings, launch: Launch, node_rank: int) -> dict[str, str]:
    """For placeholders. To a trial, its host is the whole world."""
    member = launch.members[node_rank]
    world, rank = (launch.members, node_rank) if settings.is_gang else ((member,), 0)
    shape = {"NODE_RANK": rank, "NUM_GPU": member.procs, "WORLD_SIZE": sum(each.procs for each in world)}
    if settings.launcher == "node":
        shape["RANK"] = rank
    return {name: str(number) for name, number in shape.items()}


def _defaults(settings: Settings, member: Member, site: Site) -> dict[str, str]:
    interface = interface_variables(member.interface) if member.interface else {}
    if not settings.network:
        # An interface that we only worked out gives way to one that the node's own environment names.
        interface = {name: value for name, value in interface.items() if not site.environ.get(name)}
    env = {"PYTHONUNBUFFERED": "1", **interface}
    if settings.gpus is not None:
        env["CUDA_VISIBLE_DEVICES"] = ",".join(settings.gpus)
        if "CUDA_DEVICE_ORDER" not in site.environ:
            env["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"  # the numbering that nvidia-smi shows
    if settings.options.get("binder_nic"):
        env["MUSTER_BIND_NIC"] = "1"
    return env


def _from_home(command: tuple[str, ...], home: str) -> tuple[str, ...]:
    """Only the program is known to be a path; a `~` among its arguments is the program's own business."""
    if command and command[0].startswith("~/"):
        return (home + command[0][1:], *command[1:])
    return command
