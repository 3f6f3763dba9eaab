"""The program that runs torchrun must be invisible to it, and so to the ranks."""

import json
import os
import subprocess
import sys

import pytest

from ansible_collections.muster.train.plugins.module_utils._engines import torchrun_main as agent

SCRIPT = """
import gc, json, os, sys
print(json.dumps([__name__, sys.argv, sys.path, os.environ.get("OPENBLAS_NUM_THREADS"), gc.isenabled()]))
sys.exit(7)
"""


@pytest.mark.parametrize("variables", [{}, {"OPENBLAS_NUM_THREADS": "12"}, {"PYTHONSAFEPATH": "1"}])
def test_the_script_sees_what_it_would_see_if_run_by_itself(tmp_path, variables):
    script = tmp_path / "torchrun"
    script.write_text(SCRIPT)

    def run(*before):
        argv = [sys.executable, *before, script, "--nnodes=2", "a b"]
        done = subprocess.run(argv, env={"PATH": os.defpath, **variables}, capture_output=True, check=False)
        return done.returncode, json.loads(done.stdout)

    assert run(agent.__file__) == run()
