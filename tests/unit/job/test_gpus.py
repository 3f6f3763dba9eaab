"""On stand-in text in the form of `nvidia-smi --format=csv,noheader,nounits`."""

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.module_utils._node import gpus

DEVICES = "0, GPU-aa11, 3\n1, GPU-bb22, 40960\n2, GPU-cc33, [N/A]\n"
PRESENT = gpus.parse(DEVICES, "GPU-bb22, 4242\n")


@pytest.mark.parametrize(("visible", "indexes"), [(None, "012"), ("2,0", "20"), ("GPU-bb", "1"), ("-1", ""), ("", "")])
def test_the_visible_devices_are_chosen(visible, indexes):
    assert "".join(gpu.index for gpu in gpus.select(PRESENT, visible)) == indexes


def test_a_gpu_that_is_not_there_is_refused():
    with pytest.raises(Refusal, match=r"no GPU 7 \(it has 0, 1, 2\)"):
        gpus.select(PRESENT, "7")


def test_only_a_chosen_gpu_counts_as_in_use():
    gpus.require_idle(gpus.select(PRESENT, "0,2"))
    with pytest.raises(Refusal, match=r"GPU 1 \(pid 4242\)"):
        gpus.require_idle(PRESENT)


def test_memory_is_held_only_beyond_what_was_in_use_before_the_job():
    assert not gpus.still_held(PRESENT, gpus.parse(DEVICES.replace(", 3\n", ", 90\n"), "GPU-bb22, 4242\n"))
    assert gpus.still_held(PRESENT, gpus.parse(DEVICES.replace(", 3\n", ", 9000\n"), ""))
