"""Which address and interface each checked node uses for the job."""

from __future__ import annotations

from collections.abc import Sequence

from ...module_utils._job import addressing
from ...module_utils._job.addressing import Address
from ...module_utils._operations.check import Probe


def choose(probes: Sequence[Probe]) -> list[Address]:
    nodes = [addressing.Candidate(p.view.host, p.addresses, p.network_id, p.settings.network) for p in probes]
    return addressing.choose(nodes)
