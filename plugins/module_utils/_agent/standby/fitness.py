"""A standby's quick check of its node. The launch has made the thorough one."""

from __future__ import annotations

from dataclasses import replace
from typing import Mapping

from ..._job import notices
from ..._job.model import Launch, Refusal
from ..._keeper.remains import clear_remains
from ..._node import gpus, network, processes, reservations, storage
from ..._node.records import latest
from ..check import cause_of
from ..claim import Claim
from .protocol import Offer


def make_offer(claim: Claim, launch: Launch, environ: Mapping[str, str]) -> Offer:
    """No keeper runs here. It may block."""
    part, folder, settings, is_clear = claim.part, claim.part.folder, claim.part.settings, False
    try:
        with folder.locked():
            clear_remains(folder)
        is_clear = not processes.tagged(folder.root)
        if not is_clear:
            raise Refusal("a process of the job outlasts SIGKILL", "Reboot it.")
        storage.require_room(folder.root, "job_state_dir")
        storage.require_room(folder.log_root, "job_log_dir")
        record, port = latest(folder)[0], settings.port or network.free_port([settings.link_port])
        hello = replace(
            claim.probe.hello,
            node=network.candidate(part.host, settings.network),
            port=port,
            follows=record.launch.id if record else "",
            gpus=_pick_gpus(claim, launch, environ),
        )
        return Offer(hello, settings.link_port or network.free_port([port]))
    except (Refusal, OSError) as error:
        return Offer(unfit=cause_of(error, part.host).summary, is_clear=is_clear)


def _pick_gpus(claim: Claim, launch: Launch, environ: Mapping[str, str]) -> tuple[str, ...] | None:
    """None without `job_gpus_per_node`. Raises Refusal unless the node has the GPUs, and a spare has them free."""
    settings = claim.part.settings
    count, present = settings.value("job_gpus_per_node"), gpus.of_job(environ, gpus.ignored_by(settings))
    devices = gpus.working(present, count)
    if len(devices) < (count or len(claim.probe.gpus)):
        raise Refusal(f"it has {len(devices)} of {count or len(claim.probe.gpus)} GPUs", "See nvidia-smi there.")
    for member in launch.members:
        if member.host == claim.part.host:
            gpus.working([gpu for gpu in present if gpu.label in (member.gpus or ())])
            return member.gpus
    posted = [each for each in reservations.read() if each.tag != notices.tag_of(launch.origin)]
    reservations.require_free(devices, posted, count)
    free = notices.available(None, posted, [gpu.uuid for gpu in devices if not gpu.holders])
    return tuple(gpu.label for gpu in devices if gpu.uuid in free)[:count] if count else None
