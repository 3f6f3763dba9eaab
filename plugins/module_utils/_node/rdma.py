"""RDMA adapters and the module that lets them reach GPU memory, as sysfs shows them."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from .asking import text_of

_PEER_MEMORY = ("efa_nv_peermem", "nvidia_peermem", "nv_peer_mem")


@dataclass(frozen=True)
class Port:
    device: str
    kind: str
    """EFA, InfiniBand or Ethernet."""
    state: str
    rate: str = ""

    @property
    def active(self) -> bool:
        return self.state == "ACTIVE"


def ports(sysfs: Path = Path("/sys")) -> tuple[Port, ...]:
    found = []
    for port in sorted(sysfs.glob("class/infiniband/*/ports/*")):
        device = port.parents[1]
        kind = "EFA" if _is_efa(device / "device") else _read(port / "link_layer")
        state = _read(port / "state").rpartition(" ")[2]  # "4: ACTIVE"
        found.append(Port(device.name, kind, state, _read(port / "rate").partition(" (")[0]))
    # An adapter whose driver is missing is on the bus, but not among the RDMA devices.
    bare = (device for device in sorted(sysfs.glob("bus/pci/devices/*")) if not (device / "infiniband").is_dir())
    return (*found, *(Port(device.name, "EFA", "NO DRIVER") for device in bare if _is_efa(device)))


def peer_memory(sysfs: Path = Path("/sys")) -> str:
    return ", ".join(name for name in _PEER_MEMORY if (sysfs / "module" / name).is_dir())


def _is_efa(device: Path) -> bool:
    return _read(device / "vendor") == "0x1d0f" and _read(device / "device").startswith("0xefa")


def _read(path: Path) -> str:
    return text_of(path).strip()
