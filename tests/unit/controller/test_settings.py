"""Settings that are refused before any node is asked."""

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.plugin_utils._launch.settings import read_settings
from ansible_collections.muster.train.plugins.plugin_utils._variables.reader import Variables


@pytest.mark.parametrize("word", ["$MUSTER_OUTPUT/ckpt", "--out=${MUSTER_OUTPUT}"])
def test_a_shell_variable_that_no_shell_would_expand_is_refused(word):
    with pytest.raises(Refusal, match=r"Write @\{MUSTER_OUTPUT\}"):
        read_settings(Variables({"job_command": ["t.py", word]}), "j", "torchrun")
    read_settings(Variables({"job_command": ["bash", "-lc", word], "job_launcher": "node"}), "j", "torchrun")


def test_trials_refuse_self_healing():
    with pytest.raises(Refusal, match="job_self_heal"):
        read_settings(Variables({"job_image": "x", "job_self_heal": True}), "j", "trials")
