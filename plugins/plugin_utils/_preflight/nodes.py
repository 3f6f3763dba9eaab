"""What is wrong with a node by itself, or beside the others. Pure."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping

from ...module_utils._job.model import name_some
from ...module_utils._node.gpu_usage import GpuUser
from ...module_utils._operations.preflight.inspect_node import Inspection, NodeInfo
from .model import Check, Finding, Severity

VERSIONS = (Check.PYTHON, Check.TORCH, Check.CUDA, Check.DRIVER, Check.NCCL, Check.MPI)

_SAME_SOFTWARE = "Install the same version on every node, or correct job_venv or job_setup."
_MUST_AGREE = {
    Check.PYTHON: (Severity.PROBLEM, _SAME_SOFTWARE),
    Check.TORCH: (Severity.PROBLEM, _SAME_SOFTWARE),
    Check.CUDA: (Severity.PROBLEM, _SAME_SOFTWARE),
    Check.DRIVER: (Severity.WARNING, "Install the same driver on every node."),
    Check.NCCL: (Severity.PROBLEM, _SAME_SOFTWARE),
    Check.MPI: (Severity.WARNING, "An MPI job needs the same release on every node."),
    Check.GPUS: (Severity.WARNING, "If that is not meant, look for a missing GPU with nvidia-smi."),
    Check.RDMA: (Severity.PROBLEM, "Check its adapters, their cables and their driver."),
    Check.PEER_MEMORY: (Severity.WARNING, "Run the prepare playbook."),
    Check.LOCKED_MEMORY: (Severity.WARNING, "Set memlock in /etc/security/limits.conf."),
    Check.OPEN_FILES: (Severity.WARNING, "Set nofile in /etc/security/limits.conf or job_ulimits."),
}
_OLDEST_DRIVER = {"11": 450, "12": 525, "13": 580}
_LEAST_SHARED_MEMORY, _LEAST_DISK = 256 << 20, 1 << 30


def size(count: int | None, absent: str = "unlimited") -> str:
    if count is None:
        return absent
    power = min(max(count.bit_length() - 1, 0) // 10, 5)
    number = f"{count / (1 << 10 * power):.1f}".removesuffix(".0")
    return f"{number} {('B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB')[power]}"


def cells(node: Inspection) -> dict[Check, str]:
    """What the table shows. What could not be looked at is left out."""
    info = node.info
    active = [f"{port.kind} {port.rate}".strip() for port in info.rdma if port.active]
    shown = {
        Check.RDMA: _counted(active) or ("none active" if info.rdma else "none"),
        Check.PEER_MEMORY: info.peer_memory or "none",
        Check.LOCKED_MEMORY: size(info.locked_memory),
        Check.OPEN_FILES: str(info.open_files or "unlimited"),
        Check.SHARED_MEMORY: size(info.shared_memory_free, "unknown"),
    }
    if Check.SETUP in node.problems:
        return {**shown, Check.SETUP: "failed"}
    shown |= {check: info.versions.get(check, "none") for check in VERSIONS}
    if node.settings.image:
        shown |= dict.fromkeys((Check.PYTHON, Check.TORCH, Check.CUDA, Check.NCCL), "the image's")
    if node.checked_command:
        shown[Check.COMMAND] = "failed" if Check.COMMAND in node.problems else "found"
    shown[Check.DISK] = size(info.disk_free, "unknown")
    if Check.GPUS not in node.problems:
        shown[Check.GPUS] = _counted([model.removeprefix("NVIDIA ") for model in info.gpus]) or "none"
        owners = ", ".join(dict.fromkeys(user.user or f"pid {user.pid}" for user in info.gpu_users))
        shown[Check.GPUS_IN_USE] = f"{len({user.gpu for user in info.gpu_users})} by {owners}" if owners else "none"
    return shown


def findings(nodes: Mapping[str, Inspection]) -> list[Finding]:
    found = [
        Finding((host,), Check(check), cause.summary, cause.remedy)
        for host, node in nodes.items()
        for check, cause in node.problems.items()
    ]
    shown = {host: cells(node) for host, node in nodes.items()}
    for check in _MUST_AGREE:
        found += _odd_ones(check, {host: each[check] for host, each in shown.items() if check in each})
    for host, node in nodes.items():
        found += [Finding((host,), *complaint) for complaint in _complaints(node.info)]
    bare = tuple(host for host, each in shown.items() if each.get(Check.TORCH) == each.get(Check.MPI) == "none")
    if bare and len(bare) == len(nodes):
        remedy = "Install one, or set job_venv or job_setup."
        found.append(Finding(bare, Check.TORCH, "neither torch nor MPI was found", remedy, Severity.WARNING))
    return found


def _odd_ones(check: Check, values: Mapping[str, str]) -> Iterator[Finding]:
    """The commonest value is the norm. In a tie it is the first node's, unless that has nothing."""
    counts = Counter(values.values())
    usual = max(counts, key=lambda value: (counts[value], not value.startswith("none")), default="")
    hosts = {value: tuple(host for host in values if values[host] == value) for value in counts}
    for value in counts:
        if value != usual:
            severity, remedy = _MUST_AGREE[check]
            if check is Check.PYTHON and value.split(".")[:2] == usual.split(".")[:2]:
                severity = Severity.WARNING
            summary = f"{check.label}: {value}, but {usual} on {name_some(hosts[usual], 3)}"
            yield Finding(hosts[value], check, summary, remedy, severity)


def _complaints(info: NodeInfo) -> Iterator[tuple[Check, str, str, Severity]]:
    versions, warning = info.versions, Severity.WARNING
    if info.gpu_users:
        summary = f"in use: {name_some([_user(user) for user in info.gpu_users], 8)}"
        yield Check.GPUS_IN_USE, summary, "End those processes, or choose other job_gpus.", Severity.PROBLEM
    if info.gpus and "torch" in versions and "cuda" not in versions:
        yield Check.CUDA, "there are GPUs, but torch is built without CUDA", "Install a CUDA build.", warning
    needed = _OLDEST_DRIVER.get(versions.get("cuda", "").partition(".")[0], 0)
    driver = versions.get("driver", "").partition(".")[0]
    if driver.isdecimal() and int(driver) < needed:
        summary = f"torch's CUDA {versions['cuda']} needs driver {needed} or later, not {versions['driver']}"
        yield Check.DRIVER, summary, "Upgrade the driver, or install NVIDIA's compatibility package.", warning
    bare = [port.device for port in info.rdma if port.state == "NO DRIVER"]
    if bare:
        yield Check.RDMA, f"the EFA device {name_some(bare, 2)} has no driver", "Run AWS's EFA installer.", warning
    if any(port.active for port in info.rdma):
        if info.gpus and not info.peer_memory:
            summary = "no peer-memory module is loaded, so without DMA-BUF transfers go through host memory"
            yield Check.PEER_MEMORY, summary, "Run the prepare playbook.", warning
        if info.locked_memory is not None:
            summary = f"RDMA pins its buffers, and only {size(info.locked_memory)} may be locked"
            yield Check.LOCKED_MEMORY, summary, "Set memlock to unlimited in /etc/security/limits.conf.", warning
    if info.shared_memory_free is not None and info.shared_memory_free < _LEAST_SHARED_MEMORY:
        summary = f"/dev/shm has {size(info.shared_memory_free)} free"
        yield Check.SHARED_MEMORY, summary, "Data loaders and NCCL need more: enlarge it or clear it out.", warning
    if info.disk_free is not None and info.disk_free < _LEAST_DISK:
        summary = f"the disk for the job's output or logs has {size(info.disk_free)} free"
        yield Check.DISK, summary, "Free some space, or move job_output_dir, job_log_dir or job_state_dir.", warning


def _user(user: GpuUser) -> str:
    details = (f"pid {user.pid}", user.program, user.user and f"user {user.user}", user.job and f"job {user.job}")
    return f"GPU {user.gpu} ({', '.join(filter(None, details))})"


def _counted(names: list[str]) -> str:
    return " + ".join(f"{count} x {name}" for name, count in sorted(Counter(names).items()))
