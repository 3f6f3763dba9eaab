"""The program that runs torchrun must be invisible to it, and so to the ranks."""

import json
import os
import subprocess
import sys

import pytest

from ansible_collections.muster.train.plugins.module_utils._launchers import torchrun_main

RUN = """
import gc, json, os, sys
def main():
    print(json.dumps([sys.argv, sys.path[0], os.environ.get("OPENBLAS_NUM_THREADS"), gc.isenabled()]))
    sys.exit(7)
"""


@pytest.mark.parametrize("variables", [{}, {"OPENBLAS_NUM_THREADS": "12"}, {"PYTHONSAFEPATH": "1"}])
def test_torchrun_sees_its_arguments_and_nothing_of_ours(tmp_path, variables):
    (tmp_path / "torch/distributed").mkdir(parents=True)
    (tmp_path / "torch/__init__.py").touch()
    (tmp_path / "torch/distributed/run.py").write_text(RUN)
    argv = [sys.executable, torchrun_main.__file__, "--nnodes=2", "a b"]
    environ = {"PATH": os.defpath, "PYTHONPATH": str(tmp_path), **variables}
    done = subprocess.run(argv, env=environ, capture_output=True, check=False)

    expected = [["torchrun", "--nnodes=2", "a b"], str(tmp_path), variables.get("OPENBLAS_NUM_THREADS"), True]
    assert (done.returncode, json.loads(done.stdout)) == (7, expected)
