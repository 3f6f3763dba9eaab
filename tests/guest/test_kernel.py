"""The peer-memory module and the sysctls, against a real kernel. `dummy` stands in for the GPU's module."""

import pytest

from tests.guest.machine import PCI_DEVICES

KERNEL = "--tags=efa_nv_peermem,tcp_tuning"
# Text throughout, as a survey or -e k=v gives it.
TUNING = {
    "efa_nv_peermem_module": "dummy",
    "tcp_tuning_enabled": "true",
    "tcp_tuning_persist": "true",
    "tcp_tuning_buffer_max": "",
    "tcp_tuning_sysctls": '{"net.ipv4.tcp_rmem": "1024 65536 67108864", "net.ipv4.tcp_slow_start_after_idle": 0}',
}


def kernel(guest):
    keys = "net.core.rmem_max net.core.wmem_max net.ipv4.tcp_rmem net.ipv4.tcp_slow_start_after_idle"
    output = guest.run(f"sysctl -n {keys}; cut -d' ' -f1 /proc/modules | grep -x dummy; true")
    return [" ".join(line.split()) for line in output.splitlines()]


def files(guest):
    return guest.run("find /etc/sysctl.d /etc/modules-load.d /var/lib/muster -type f ! -name 'linger*' | sort")


@pytest.fixture
def efa(guest):
    """Gives a PCI device the ids of an EFA, until the test ends or the guest reboots."""
    device = f"/sys/bus/pci/devices/{PCI_DEVICES[0]}"
    for name, value in (("vendor", "0x1d0f"), ("device", "0xefa1")):
        guest.run(f"echo {value} >/run/{name} && mount --bind /run/{name} {device}/{name}")
    yield
    guest.ssh(f"umount {device}/vendor {device}/device")


@pytest.mark.usefixtures("efa")
def test_module_and_sysctls_survive_a_reboot_and_come_back(guest):
    before, files_before = kernel(guest), files(guest)
    tuned = ["134217728", "134217728", "4096 131072 67108864", "0", "dummy"]
    assert not set(before) & set(tuned)

    assert "changed=2" in guest.play("prepare", KERNEL, **TUNING)
    assert kernel(guest) == tuned
    assert "changed=0" in guest.play("prepare", KERNEL, "--check", **TUNING)

    guest.reboot()
    assert kernel(guest) == tuned

    guest.play("prepare", KERNEL, prepare_state="absent", efa_nv_peermem_module="dummy")
    assert (kernel(guest), files(guest)) == (before, files_before)


@pytest.mark.usefixtures("efa")
def test_an_efa_without_its_module_is_an_error_with_a_remedy(guest):
    output = guest.play("prepare", "--tags=efa_nv_peermem", user="plain", fails=True)
    assert "Module efa_nv_peermem not found" in output
    assert "Run AWS's EFA installer" in output


@pytest.mark.usefixtures("efa")
def test_without_root_each_skip_is_reported(guest):
    before = kernel(guest)
    output = guest.play("prepare", KERNEL, user="plain", tcp_tuning_optional="yes", **TUNING)
    assert "efa_nv_peermem  skipped  Loading dummy needs root" in output
    assert "tcp_tuning      skipped  Setting net.core.rmem_max" in output
    assert kernel(guest) == before


def test_a_value_that_the_kernel_refuses_leaves_nothing_changed(guest):
    before = kernel(guest), files(guest)
    sysctls = {"net.ipv4.tcp_congestion_control": "none-such"}
    output = guest.play(
        "prepare", "--tags=tcp_tuning", user="root", fails=True, tcp_tuning_enabled=True, tcp_tuning_sysctls=sysctls
    )
    assert "The kernel refused net.ipv4.tcp_congestion_control=none-such" in output
    assert (kernel(guest), files(guest)) == before
