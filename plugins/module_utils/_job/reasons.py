"""The reasons for which a job fails: whose fault each is, and what to do about it."""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple


class Origin(str, Enum):
    PROGRAM = "program"
    NODE = "node"
    NETWORK = "network"
    UNKNOWN = "unknown"


class Reason(NamedTuple):
    origin: Origin
    remedy: str


EXCEPTION = "exception"
USAGE = "usage"
ENVIRONMENT = "environment"
MISSING_PACKAGE = "missing_package"
GPU_LOST = "gpu_lost"
COLLECTIVE_TIMEOUT = "collective_timeout"
PEER = "peer"
CONNECTION = "connection"
CHECKPOINT_LOST = "checkpoint_lost"
GROWTH = "growth"
"""No failure: the attempt was stopped so that more nodes can join."""
TIME_LIMIT = "time_limit"
"""No failure either, and nothing follows it."""

_THEN_HEAL = "Then run the heal playbook, which takes a spare if there is one."

REASONS = {
    EXCEPTION: Reason(Origin.PROGRAM, "Fix the program and launch again."),
    USAGE: Reason(Origin.PROGRAM, "Correct job_command or job_args. Such a job is not restarted."),
    "cuda_oom": Reason(Origin.PROGRAM, "Lower the batch size, shard the model further, or free the GPU."),
    "oom_killer": Reason(Origin.PROGRAM, "The node ran out of memory. Use fewer loader workers or a smaller batch."),
    "device_assert": Reason(Origin.PROGRAM, "Look for an index out of range. CUDA_LAUNCH_BLOCKING=1 shows the line."),
    "illegal_access": Reason(Origin.PROGRAM, "A kernel used a bad address. CUDA_LAUNCH_BLOCKING=1 shows which."),
    "open_files": Reason(Origin.PROGRAM, "Raise nofile in job_ulimits, or use fewer loader workers."),
    "collective_mismatch": Reason(Origin.PROGRAM, "Make every rank call the same collectives in the same order."),
    "gpu_choice": Reason(Origin.PROGRAM, "Give each rank a GPU of its own: torch.cuda.set_device(LOCAL_RANK)."),
    "nccl_usage": Reason(Origin.PROGRAM, "NCCL refused a call or a setting. Check the job's NCCL_ variables."),
    ENVIRONMENT: Reason(Origin.PROGRAM, "Use builds of torch, CUDA and NCCL that suit the GPUs, alike on all nodes."),
    MISSING_PACKAGE: Reason(Origin.NODE, "Install it in the job's environment, or ship it with job_source."),
    "disk_full": Reason(Origin.NODE, "Free space on that node, or move job_output_dir."),
    "shm_full": Reason(Origin.NODE, "Free or enlarge /dev/shm on that node, or use fewer loader workers."),
    "stale_file_handle": Reason(Origin.NODE, "Check that node's NFS mount, and whether the file was replaced in use."),
    "io_error": Reason(Origin.NODE, "Check that node's disks and mounts, and dmesg there."),
    "locked_memory": Reason(Origin.NODE, "Raise that node's limit on locked memory (ulimit -l) to unlimited."),
    GPU_LOST: Reason(Origin.NODE, f"A restart cannot help: reboot that node. {_THEN_HEAL}"),
    "gpu_ecc": Reason(Origin.NODE, f"Reset that GPU, and replace it if this happens again. {_THEN_HEAL}"),
    "gpu_reset": Reason(Origin.NODE, f"Reset that GPU or reboot the node. {_THEN_HEAL}"),
    "gpu_nvlink": Reason(Origin.NODE, f"Check nvidia-smi nvlink -e on that node, and reset its GPUs. {_THEN_HEAL}"),
    "gpu_driver": Reason(Origin.NODE, "Check that nvidia-smi works there, and that the driver suits the job's CUDA."),
    "fabric_manager": Reason(Origin.NODE, "Start nvidia-fabricmanager on that node, in the driver's version."),
    "gpu_busy": Reason(Origin.NODE, "See who holds the GPU with the nodes playbook. If nobody does, reset it."),
    "infiniband": Reason(Origin.NETWORK, "Check the ports, cables and switch of that node and of its peer."),
    "efa": Reason(Origin.NETWORK, "Check the peer, and that the security group allows all traffic within itself."),
    "network_setup": Reason(Origin.NETWORK, "Check job_network, NCCL_SOCKET_IFNAME, DNS and the firewall."),
    "network_stall": Reason(Origin.NETWORK, "Test the links with preflight_all_reduce=true, and check the GPUs."),
    PEER: Reason(Origin.UNKNOWN, "It lost a peer. Look at the other ranks' logs and at the network."),
    COLLECTIVE_TIMEOUT: Reason(
        Origin.UNKNOWN, "Another rank hung or the network failed. Set job_stall_timeout to see where ranks wait."
    ),
    CONNECTION: Reason(Origin.UNKNOWN, "A connection failed. Check what it leads to, and the network."),
    "child_process": Reason(Origin.UNKNOWN, "A process that it started has ended. See its log, and dmesg there."),
    "system_error": Reason(Origin.UNKNOWN, "A system call failed. Check the path, that node's mounts, and dmesg."),
    "no_gpu": Reason(Origin.UNKNOWN, "Check that the program leaves CUDA_VISIBLE_DEVICES alone, and nvidia-smi there."),
    "timeout": Reason(Origin.UNKNOWN, "A call timed out. Its traceback shows what it waited for."),
    "cuda_error": Reason(Origin.UNKNOWN, "Look for an Xid in dmesg there. CUDA_LAUNCH_BLOCKING=1 shows the line."),
    "nccl_error": Reason(Origin.UNKNOWN, "Run it with NCCL_DEBUG=INFO in job_env to see what NCCL met."),
}

BREAKS_A_NODE = (MISSING_PACKAGE, GPU_LOST, "gpu_ecc", "gpu_reset", "gpu_nvlink", "gpu_driver", "fabric_manager")
"""One such failure is enough to pass the node over."""
OF_A_VICTIM = (PEER, COLLECTIVE_TIMEOUT, "infiniband", "efa")
"""A rank also fails like this when the fault is another's."""
IF_ON_ALL_NODES = {
    MISSING_PACKAGE: EXCEPTION,
    **dict.fromkeys(("gpu_driver", "fabric_manager", "locked_memory"), ENVIRONMENT),
}
"""What these come to when every node has them: the job does not suit the cluster, and no spare helps."""
