"""The named sets of variables behind `job_env_profiles`."""

from __future__ import annotations

import re

from .settings import Settings

_WHOLE_NAMES = re.compile(r"(\w+_[0-9]+(:[0-9]+)*,?)+")
_UCX_TCP = {"UCX_TLS": "tcp,cuda_copy,cuda_ipc,sm,self"}

PROFILES: dict[str, dict[str, str]] = {
    "infiniband": {
        "NCCL_DEBUG": "WARN",
        "NCCL_IB_TIMEOUT": "22",
        # The queue pair's retry count is a three-bit field, so 7 is the most that an adapter can be given.
        "NCCL_IB_RETRY_CNT": "7",
        "NCCL_IB_QPS_PER_CONNECTION": "4",
    },
    "efa": {"FI_PROVIDER": "efa", "FI_EFA_FORK_SAFE": "1"},
    "ucx_tcp": _UCX_TCP,
    "ucx_tcp_tuned": {
        **_UCX_TCP,
        "UCX_TCP_TX_SEG_SIZE": "256K",
        "UCX_TCP_RX_SEG_SIZE": "256K",
        "UCX_TCP_MAX_BW": "auto",
        "UCX_TCP_SNDBUF": "4M",
        "UCX_TCP_RCVBUF": "4M",
    },
    "debug": {
        "CUDA_LAUNCH_BLOCKING": "1",
        "NCCL_DEBUG": "INFO",
        "NCCL_BLOCKING_WAIT": "1",
        "TORCH_DISTRIBUTED_DEBUG": "DETAIL",
        "TORCH_NCCL_ASYNC_ERROR_HANDLING": "1",
        "TORCH_NCCL_BLOCKING_WAIT": "1",
    },
    "nccl_sockets": {"NCCL_IB_DISABLE": "1", "NCCL_P2P_DISABLE": "1"},
}


def interface_variables(interface: str) -> dict[str, str]:
    """Gloo takes a plain name; NCCL takes a prefix unless it starts with `=`."""
    return {"GLOO_SOCKET_IFNAME": interface, "NCCL_SOCKET_IFNAME": f"={interface}"}


def profile_variables(settings: Settings) -> dict[str, str]:
    variables: dict[str, str] = {}
    for name in settings.env_profiles:
        variables.update(PROFILES[name])
    if "infiniband" in settings.env_profiles:
        adapters = settings.value("infiniband_adapter")
        if adapters:
            # To NCCL, mlx5_1 is a prefix that also names mlx5_10.
            variables["NCCL_IB_HCA"] = f"={adapters}" if _WHOLE_NAMES.fullmatch(adapters) else adapters
        if "infiniband_interface" in settings.options:
            variables.update(interface_variables(settings.options["infiniband_interface"]))
    return variables
