"""On stand-in text in the form of `nvidia-smi --format=csv,noheader,nounits`."""

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.module_utils._node import gpus, reservations

DEVICES = "0, GPU-aa11, 3\n1, GPU-bb22, 40960\n2, GPU-cc33, [N/A]\n"
PRESENT = gpus.parse(DEVICES, "GPU-bb22, 4242\n")


@pytest.mark.parametrize(("visible", "indexes"), [(None, "012"), ("2,0", "20"), ("GPU-bb", "1"), ("-1", ""), ("", "")])
def test_the_visible_devices_are_chosen(visible, indexes):
    assert "".join(gpu.index for gpu in gpus.select(PRESENT, visible)) == indexes


def test_a_gpu_that_is_not_there_is_refused():
    with pytest.raises(Refusal, match=r"no GPU 7 \(it has 0, 1, 2\)"):
        gpus.select(PRESENT, "7")


def test_only_a_chosen_gpu_counts_as_in_use():
    reservations.require_free(gpus.select(PRESENT, "0,2"), [])
    with pytest.raises(Refusal, match=r"GPU 1 \(pid 4242\)"):
        reservations.require_free(PRESENT, [])


def test_memory_is_held_only_beyond_what_was_in_use_before_the_job():
    assert not gpus.still_held(PRESENT, gpus.parse(DEVICES.replace(", 3\n", ", 90\n"), "GPU-bb22, 4242\n"))
    assert gpus.still_held(PRESENT, gpus.parse(DEVICES.replace(", 3\n", ", 9000\n"), "")) is gpus.Held.MEMORY
    assert gpus.still_held(PRESENT, gpus.parse(DEVICES, "GPU-aa11, 7\n")) is gpus.Held.BY_PROCESS


def test_the_output_of_a_real_h100_is_read():
    uuid = "GPU-48fb1c84-0bc3-49f3-7eec-5848b9175428"
    assert gpus.parse(f"0, {uuid}, 1643\n", f"{uuid}, 725\n") == (gpus.Gpu("0", uuid, 1643, (725,)),)


def test_without_nvidia_smi_an_allocation_is_trusted_and_job_gpus_is_not(tmp_path):
    environ = {"PATH": str(tmp_path), "CUDA_VISIBLE_DEVICES": "2,3"}
    assert [gpu.index for gpu in gpus.of_job({**environ, "SLURM_JOB_ID": "7"})] == ["2", "3"]
    with pytest.raises(Refusal, match="no GPU 2"):
        gpus.of_job(environ)
