"""Load the kernel module that lets an RDMA adapter reach GPU memory, now and at every boot."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, Mapping

from .base import Machine, Outcome, StepError, complaint, load, read, run, save, skip, write

_EFA_MODULE = "efa_nv_peermem"
_REMEDIES = {
    _EFA_MODULE: "Run AWS's EFA installer for this kernel; the module also needs NVIDIA's open kernel driver.",
    "nvidia_peermem": "Install the RDMA drivers, then install the NVIDIA driver again so that it is built for them.",
}


def apply(machine: Machine, params: Mapping[str, Any]) -> Outcome:
    name = params["name"].replace("-", "_")
    if not re.fullmatch(r"\w+", name, re.ASCII) or params["name"].startswith("-"):
        raise StepError(f"{params['name']!r} is no kernel module's name. Use one such as nvidia_peermem.")
    return _load(machine, name) if params["state"] == "present" else _undo(machine, name)


def _has_efa(machine: Machine) -> bool:
    # By PCI id, since a device whose driver is missing is not listed among the RDMA devices.
    return any(
        read(device / "vendor") == "0x1d0f\n" and (read(device / "device") or "").startswith("0xefa")
        for device in machine.top.glob("sys/bus/pci/devices/*")
    )


def _is_loaded(machine: Machine, name: str) -> bool:
    return (machine.top / "sys/module" / name).is_dir()


def _boot_file(machine: Machine, name: str) -> Path:
    return machine.top / "etc/modules-load.d" / f"muster-{name}.conf"


def _load(machine: Machine, name: str) -> Outcome:
    if not _has_efa(machine):
        if name == _EFA_MODULE:
            return skip("No EFA device. For InfiniBand, set efa_nv_peermem_module=nvidia_peermem.")
        if not any(machine.top.glob("sys/class/infiniband/*")):
            return skip("No RDMA device.")
    loaded, boot_file = _is_loaded(machine, name), _boot_file(machine, name)
    if loaded and read(boot_file) == f"{name}\n":
        return Outcome(False, f"{name} is loaded, and loads at boot.")
    if not loaded:
        _modprobe(name, "--dry-run")
    machine.require_root(f"Keeping {name} across reboots (it is loaded now)" if loaded else f"Loading {name}")
    if not machine.check:
        if not loaded:
            _modprobe(name)
            # With the boot file in place, an earlier run has already noted how it found the node.
            if not boot_file.exists():
                save(machine.record(f"module-{name}"), {"was_loaded": False})
        write(boot_file, f"{name}\n")
    return Outcome(True, f"{name} is loaded, and loads at boot.")


def _modprobe(name: str, *flags: str) -> None:
    modprobe = run("modprobe", *flags, name)
    if modprobe.returncode != 0:
        remedy = _REMEDIES.get(name, "Install it for this kernel, or correct efa_nv_peermem_module.")
        raise StepError(f"There is an RDMA device, but {name} cannot be loaded: {complaint(modprobe)}. {remedy}")


def _undo(machine: Machine, name: str) -> Outcome:
    record, boot_file = machine.record(f"module-{name}"), _boot_file(machine, name)
    ours = bool(load(record))
    if not ours and not boot_file.exists():
        return Outcome(False, "Nothing to undo.")
    machine.require_root(f"Undoing the loading of {name}")
    if not machine.check:
        if ours and _is_loaded(machine, name):
            # `modprobe -r` would also unload the drivers that the module depends on.
            rmmod = run("rmmod", name)
            if rmmod.returncode != 0:
                raise StepError(f"{name} cannot be unloaded: {complaint(rmmod)}. Stop the jobs that use it.")
        write(boot_file, None)
        write(record, None)
    return Outcome(True, f"{name} is unloaded." if ours else f"{name} stays loaded, as it was; its boot file is gone.")
