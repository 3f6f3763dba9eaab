"""The rule that one name means one image on all of a job's nodes. Pure."""

from __future__ import annotations

from typing import Sequence

from .._job.model import Refusal, name_some
from .model import Probe


def require_same_image(probes: Sequence[Probe]) -> None:
    """Hosts may have images of different names. A digest stands for one image for each kind of processor."""
    hosts: dict[str, dict[str, list[str]]] = {}
    for probe in probes:
        if probe.image and probe.image.identity and "@sha256:" not in probe.settings.image:
            hosts.setdefault(probe.settings.image, {}).setdefault(probe.image.identity, []).append(probe.view.host)
    for name, versions in hosts.items():
        first, *others = versions.values()
        if others:
            raise Refusal(
                f"the image {name} is not the same there as on {name_some(first)}",
                "Pull or copy it again, or name it by its digest. If they are meant to differ, give each its own name.",
                host=others[0][0],
                detail="\n".join(f"one version is on {', '.join(where)}" for where in versions.values()),
            )
