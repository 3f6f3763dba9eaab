"""The files and outputs here are stand-ins in the formats of sysfs, torch's wheels and each MPI's launcher."""

import os
import socket
import sys
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ansible_collections.muster.train.plugins.module_utils._node import detached, echo, processes, rdma, software


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")


def test_rdma_ports_are_told_apart_and_an_efa_device_without_a_driver_is_seen(tmp_path):
    def port(device, state, layer, rate):
        files = {"state": state, "link_layer": layer, "rate": rate}
        write(tmp_path / f"class/infiniband/{device}/ports/1", files)

    port("mlx5_0", "4: ACTIVE", "InfiniBand", "400 Gb/sec (4X NDR)")
    port("mlx5_1", "1: DOWN", "Ethernet", "40 Gb/sec (4X QDR)")
    port("rdmap16s27", "4: ACTIVE", "Unknown", "100 Gb/sec (4X EDR)")
    for address in ("0000:10:1b.0", "0000:20:1b.0"):
        write(tmp_path / "bus/pci/devices" / address, {"vendor": "0x1d0f", "device": "0xefa1"})
    write(tmp_path / "bus/pci/devices/0000:00:05.0", {"vendor": "0x1d0f", "device": "0xec20"})
    (tmp_path / "bus/pci/devices/0000:10:1b.0/infiniband").mkdir()
    (tmp_path / "class/infiniband/rdmap16s27/device").symlink_to(tmp_path / "bus/pci/devices/0000:10:1b.0")
    (tmp_path / "module/efa_nv_peermem").mkdir(parents=True)

    assert rdma.ports(tmp_path) == (
        rdma.Port("mlx5_0", "InfiniBand", "ACTIVE", "400 Gb/sec"),
        rdma.Port("mlx5_1", "Ethernet", "DOWN", "40 Gb/sec"),
        rdma.Port("rdmap16s27", "EFA", "ACTIVE", "100 Gb/sec"),
        rdma.Port("0000:20:1b.0", "EFA", "NO DRIVER"),
    )
    assert rdma.peer_memory(tmp_path) == "efa_nv_peermem"


@pytest.mark.parametrize("cuda", ["cuda = '12.4'", "cuda: Optional[str] = '12.4'"])
def test_torch_cuda_and_nccl_are_read_without_importing_torch(tmp_path, cuda):
    files = {
        "torch/__init__.py": "raise SystemExit(1)",
        "torch/version.py": f"__all__ = ['__version__', 'cuda']\n__version__ = '2.6.0+cu124'\n{cuda}\nhip = None",
        "nvidia_nccl_cu12-2.21.5.dist-info/METADATA": "",
    }
    write(tmp_path, files)
    assert software.of_python(sys.executable, {"PYTHONPATH": str(tmp_path)}) == {
        "python": sys.version.split()[0],
        "torch": "2.6.0+cu124",
        "cuda": "12.4",
        "nccl": "2.21.5",
    }


@pytest.mark.parametrize("python", [None, "/bin/false", "/bin/echo", "/no/such/python"])
def test_a_python_that_does_not_answer_has_no_versions(python):
    assert software.of_python(python, {}) == {}


@pytest.mark.parametrize(
    ("said", "version"),
    [
        ("mpirun (Open MPI) 5.0.8\n\nReport bugs to", "Open MPI 5.0.8"),
        ("mpirun.openmpi (OpenRTE) 4.1.4\n", "Open MPI 4.1.4"),
        ("HYDRA build details:\n    Version:      4.0.2\n", "MPICH 4.0.2"),
        ("Intel(R) MPI Library for Linux* OS, Version 2021.10 Build 20230619", "Intel MPI 2021.10"),
        ("mpirun: error while loading shared libraries", ""),
    ],
)
def test_each_mpi_is_named(said, version):
    assert software.parse_mpi(said) == version


@given(st.text())
def test_any_text_after_the_name_gives_one_word(text):
    assert len(software.parse_mpi(f"mpirun (Open MPI) 5{text}").split()) == 3


def reap(lit):
    detached.dismiss(lit.process)
    os.waitpid(lit.process.pid, 0)


def test_an_echo_server_tells_its_clock_and_is_told_from_another(monkeypatch):
    now = time.time
    with monkeypatch.context() as patch, socket.create_server(("127.0.0.1", 0)) as taken:
        patch.setattr(time, "time", lambda: now() + 30)
        lit = echo.serve([taken.getsockname()[1]], 60)
    try:
        assert list(lit.unavailable.values()) == ["Address already in use"]
        heard = echo.call("127.0.0.1", lit.ports[0], lit.name, 10)
        assert abs(heard.offset - 30) <= heard.doubt + 1e-3
        assert echo.call("127.0.0.1", lit.ports[0], "another", 10).error == "something else answered"
    finally:
        reap(lit)


def test_an_echo_server_that_nobody_dismisses_ends_by_itself():
    lit = echo.serve([], 0.3)
    assert processes.wait_until(lambda: not processes.is_alive(lit.process), 20)
    assert not detached.dismiss(lit.process)
    reap(lit)
