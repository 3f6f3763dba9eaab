import os

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.module_utils._trials import config


def evaluate(folder, text, seconds=20, **environ):
    path = folder / "config_my system.sh"
    path.write_text(text)
    return config.evaluate(str(path), {"PATH": os.defpath, **environ}, seconds)


def test_a_config_keeps_given_values_and_may_print(tmp_path):
    text = """echo loading; export A=${A:-1} B=${B:-2} C=$'two\\nlines' NAME="${BASH_SOURCE[0]##*/}"; D=4"""
    assert evaluate(tmp_path, text, A="5") == {"B": "2", "C": "two\nlines", "NAME": "config_my system.sh"}


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("source ./config_common.sh\nexport A=1", "config_common.sh: No such file"),
        ("export A=$((B * ))\nexport C=1", "line 1"),
        (': "${DATADIR:?must be set}"', "DATADIR: must be set"),
        ("export A=1; exit 0", "ended early"),
        ("export A=1; false", "status 1"),
        ("export DGXNNODES=4; no-such-scontrol; true", "is for 4 nodes"),
    ],
)
def test_a_config_that_cannot_serve_is_refused(tmp_path, text, said):
    with pytest.raises(Refusal, match=said):
        evaluate(tmp_path, text)


def test_a_config_that_hangs_is_refused(tmp_path):
    with pytest.raises(Refusal, match="did not finish"):
        evaluate(tmp_path, "while :; do :; done", seconds=0.2)


@pytest.mark.parametrize("text", ["0", "eight", "-1", "1000"])
def test_a_gpu_count_must_be_one(text):
    with pytest.raises(Refusal, match="DGXNGPU"):
        config.gpu_count({"DGXNGPU": text})


def test_the_host_os_names_the_last_dgx_update(tmp_path):
    (tmp_path / "os").write_text('PRETTY_NAME="Ubuntu 22.04"\n')
    dgx = 'DGX_PRETTY_NAME="NVIDIA DGX Server"\nDGX_SWBUILD_VERSION="5.0"\nDGX_OTA_VERSION="5.1"\nDGX_OTA_VERSION=6\n'
    (tmp_path / "dgx").write_text(dgx)
    assert config.host_os([f"{tmp_path}/os", f"{tmp_path}/dgx"]) == "Ubuntu 22.04 / NVIDIA DGX Server 6"
    assert config.host_os([f"{tmp_path}/os", f"{tmp_path}/none"]) == "Ubuntu 22.04 / ??? ???"
