"""A node's Open MPI, and the settings whose names differ between its releases."""

from __future__ import annotations

import contextlib
import glob
import os
import re
import shutil
import socket
from dataclasses import dataclass
from typing import Mapping

from .._job.model import Refusal
from .._node.asking import call, printed_by

_REMEDY = "Install Open MPI 4 or 5 there, or bring it onto the PATH with job_venv or job_setup."
_VERSION_SECONDS = 30
CONTROL_LISTS = ("OMPI_MCA_oob_tcp_if", "PRTE_MCA_prte_if")
"""How releases 4 and 5 name the interfaces for their daemons' traffic."""
_RDMA_DEVICES = "/sys/class/infiniband"
_WITHOUT_RDMA = {"tcp", "sm", "shm", "mm", "posix", "sysv", "cma", "knem", "xpmem", "self"}
_OF_A_GPU = ("cuda", "gdr", "rocm")


@dataclass(frozen=True)
class OpenMpi:
    mpirun: str
    daemon: str
    version: str

    @classmethod
    def find(cls, environ: Mapping[str, str]) -> OpenMpi:
        path = environ.get("PATH", os.defpath)
        mpirun = shutil.which("mpirun", path=path)
        if mpirun is None:
            raise Refusal("mpirun was not found", _REMEDY)
        said = _ask_version(mpirun, environ)
        version = re.search(r"\((?:Open MPI|OpenRTE)\) ([45]\.\S+)", said)
        if version is None:
            raise Refusal(f"{mpirun} is not Open MPI 4 or 5: it says {said.strip()[:100]!r}", _REMEDY)
        name = "orted" if version[1].startswith("4") else "prted"
        beside = [os.path.dirname(mpirun), os.path.dirname(os.path.realpath(mpirun))]
        daemon = shutil.which(name, path=":".join([*_places_of_prrte(mpirun, environ), *beside, path, "/usr/bin"]))
        if daemon is None:
            raise Refusal(f"{name}, the daemon of {mpirun}, was not found", "Add its folder to the PATH in job_setup.")
        return cls(mpirun, daemon, version[1])

    def launch_settings(self, agent: str, daemons: int) -> dict[str, str]:
        """As variables, so that `mpirun_args` can override them without naming a setting twice."""
        plm, prefix = ("rsh", "OMPI_MCA_") if self._is_4 else ("ssh", "PRTE_MCA_")
        settings = {
            "plm": plm,
            f"plm_{plm}_agent": agent,
            # A site's or a session's own values would name other hosts.
            "ras": "^slurm,tm,pbs,lsf,gridengine",
            f"{'orte' if self._is_4 else 'prte'}_default_hostfile": "none",
            f"plm_{plm}_no_tree_spawn": "1",  # workers hold no key
            f"plm_{plm}_pass_environ_mca_params": "0",  # each daemon gets its own node's
            # An attached daemon's errors reach the log, and its login session stays open.
            f"{'orte' if self._is_4 else 'prte'}_leave_session_attached": "1",
            f"plm_{plm}_num_concurrent": str(daemons + 1),
        }
        return {prefix + name: value for name, value in settings.items()}

    def control_network(self, interface: str, environ: Mapping[str, str]) -> dict[str, str]:
        name = CONTROL_LISTS[not self._is_4]
        is_excluding = f"{name}_exclude" in environ or self.site_sets("(oob_tcp|prte)_if_exclude", environ)
        if is_excluding and not self._is_4:  # the site's list stands, since a longer one can crash release 5's mpirun
            return {}
        return _only(interface, name, by_excluding=is_excluding)

    def around_aliases(self, environ: Mapping[str, str]) -> dict[str, str]:
        """Variables that send TCP traffic through UCX, unless the user has chosen a transport.

        Release 4's own transport calls from an interface's first address, and its peers accept only the last alias. It
        then waits for ever, and no list of interfaces or subnets changes that.
        """
        chosen = ("pml", "mtl", "btl", "btl_tcp_if_include", "btl_tcp_if_exclude")
        if not self._is_4 or any(f"OMPI_MCA_{name}" in environ for name in chosen):
            return {}
        ucx = {"pml": "ucx", "osc": "ucx,sm", "pml_ucx_tls": "any", "pml_ucx_devices": "any"}
        return {f"OMPI_MCA_{name}": environ.get(f"OMPI_MCA_{name}", value) for name, value in ucx.items()}

    def site_sets(self, pattern: str, environ: Mapping[str, str]) -> bool:
        """Whether one of Open MPI's parameter files has such a setting."""
        home, prefix = environ.get("HOME", ""), os.path.dirname(os.path.dirname(os.path.realpath(self.mpirun)))
        folders = [f"{prefix}/etc", f"{os.path.dirname(self.daemon)}/../etc", environ.get("OPAL_SYSCONFDIR", "")]
        folders += ["/etc/openmpi", "/etc/prte", *glob.glob("/etc/openmpi-*")] if prefix.startswith("/usr") else []
        paths = [
            *(path for folder in folders if folder for path in glob.glob(f"{glob.escape(folder)}/*mca-params*.conf")),
            *(f"{home}/{folder}/mca-params.conf" for folder in (".openmpi", ".prte")),
            *re.split("[:,]", environ.get("OMPI_MCA_mca_base_param_files", "")),
        ]
        for path in paths:
            with contextlib.suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
                if re.search(rf"(?m)^\s*{pattern}\s*=", file.read()):
                    return True
        return False

    @property
    def _is_4(self) -> bool:
        return self.version.startswith("4")


def _only(interface: str, name: str, *, by_excluding: bool) -> dict[str, str]:
    """Open MPI refuses to have both lists, even if one is empty. So where a site excludes, we exclude all others."""
    others = [each for _index, each in socket.if_nameindex() if each != interface.partition(":")[0]]
    return {f"{name}_exclude": ",".join(others)} if by_excluding else {f"{name}_include": interface}


def _places_of_prrte(mpirun: str, environ: Mapping[str, str]) -> list[str]:
    """Release 5's mpirun only starts `prterun`, which may lie elsewhere, as AWS's does. It looks in this order."""
    with open(mpirun, "rb") as file:
        built_in = re.findall(rb"\0(/[ -~]{0,400})/prterun\0", file.read(1 << 20))
    prefixes = (environ.get(name) for name in ("OMPI_PRTE_PREFIX", "PRTE_PREFIX"))
    named = [os.path.dirname(environ.get("OMPI_PRTERUN", "")), *(f"{prefix}/bin" for prefix in prefixes if prefix)]
    return [*filter(None, named), *map(os.fsdecode, built_in)]


def _ask_version(mpirun: str, environ: Mapping[str, str]) -> str:
    return printed_by(call([mpirun, "--version"], {**environ, **as_root()}, _VERSION_SECONDS, _REMEDY))


def as_root() -> dict[str, str]:
    return {} if os.getuid() else {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def data_network(
    interface: str, environ: Mapping[str, str], *, has_rdma: bool, site_excludes: bool = False
) -> dict[str, str]:
    """Keeps TCP to the job's interface, unless the user has chosen. Naming it to UCX would turn RDMA devices off."""
    chosen = {"OMPI_MCA_btl_tcp_if_include", "OMPI_MCA_btl_tcp_if_exclude"} & environ.keys()
    variables = {} if chosen else _only(interface, "OMPI_MCA_btl_tcp_if", by_excluding=site_excludes)
    if not chosen and "OMPI_MCA_btl_tcp_disable_family" not in environ:
        # Open MPI 5 pairs no addresses at all when only some nodes have IPv6 on that interface.
        variables["OMPI_MCA_btl_tcp_disable_family"] = "6"
    transports = environ.get("UCX_TLS", "all").split(",")
    tcp_only = all(name in _WITHOUT_RDMA or name.startswith(_OF_A_GPU) for name in transports)
    if "UCX_NET_DEVICES" not in environ and (tcp_only or not has_rdma):
        variables["UCX_NET_DEVICES"] = interface.partition(":")[0]
    return variables


def rdma_devices() -> list[str]:
    return sorted(os.listdir(_RDMA_DEVICES)) if os.path.isdir(_RDMA_DEVICES) else []
