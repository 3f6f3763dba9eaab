from functools import partial

import pytest

from ansible_collections.muster.train.plugins.module_utils._prepare import peermem
from ansible_collections.muster.train.plugins.module_utils._prepare.base import Machine, NeedsRootError, StepError

DEVICE = "sys/bus/pci/devices/0000:10:1b.0"


@pytest.fixture
def load(top, put, stand_in):
    put(f"{DEVICE}/vendor", "0x1d0f\n")
    put(f"{DEVICE}/device", "0xefa1\n")
    stand_in("modprobe", '[ "$1" = --dry-run ] || { mkdir -p "sys/module/$1"; echo 0 >"sys/module/$1/refcnt"; }')
    stand_in("rmmod", 'rm -r "sys/module/$1"')

    def run(check=False, uid=0, name="efa_nv_peermem", state="present"):
        return peermem.apply(Machine(check, uid, top), {"name": name, "state": state})

    return run


@pytest.mark.parametrize("was_loaded", [False, True])
def test_undoing_leaves_the_module_as_it_was_found(load, converge, files, put, was_loaded):
    if was_loaded:
        put("sys/module/efa_nv_peermem/refcnt", "0\n")
    before = files()
    converge(load)
    assert "sys/module/efa_nv_peermem/refcnt" in files()
    assert files()["etc/modules-load.d/muster-efa_nv_peermem.conf"] == b"efa_nv_peermem\n"
    converge(partial(load, state="absent"))
    assert files() == before


def test_amazons_plain_network_adapter_is_no_efa(load, put):
    put(f"{DEVICE}/device", "0xec20\n")
    assert load().skipped
    assert load(name="nvidia_peermem").skipped


def test_infiniband_takes_its_own_module(load, put, files):
    put(f"{DEVICE}/vendor", "0x15b3\n")
    put("sys/class/infiniband/mlx5_0/node_type")
    assert "efa_nv_peermem_module=nvidia_peermem" in load().message
    load(name="nvidia-peermem")
    assert "sys/module/nvidia_peermem/refcnt" in files()


@pytest.mark.parametrize(("check", "uid"), [(False, 0), (True, 0), (False, 1000)])
def test_a_missing_module_is_an_error_for_any_user(load, stand_in, check, uid):
    stand_in("modprobe", "echo 'modprobe: FATAL: Module efa_nv_peermem not found' >&2; exit 1")
    with pytest.raises(StepError, match=r"not found\. Run AWS's EFA installer"):
        load(check, uid)


def test_root_is_needed_only_for_a_change(load):
    with pytest.raises(NeedsRootError):
        load(uid=1000)
    load()
    assert not load(uid=1000).changed


def test_a_module_in_use_can_be_undone_later(load, stand_in, files):
    load()
    before = files()
    stand_in("rmmod", "echo 'rmmod: ERROR: Module efa_nv_peermem is in use' >&2; exit 1")
    with pytest.raises(StepError, match=r"in use\. Stop the jobs"):
        load(state="absent")
    assert files() == before


@pytest.mark.parametrize("name", ["", "-r", "a b", "a/b", "a\n"])
def test_a_name_that_is_no_modules_is_refused(load, name):
    with pytest.raises(StepError, match="no kernel module's name"):
        load(name=name)
