"""Each row of the table of refused combinations, through the reading of a job's variables."""

import re

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.module_utils._job.settings import ENGINES
from ansible_collections.muster.train.plugins.plugin_utils._launch.settings import read_settings
from ansible_collections.muster.train.plugins.plugin_utils._variables.combinations import COMBINATIONS, refused_by
from ansible_collections.muster.train.plugins.plugin_utils._variables.reader import Variables

SAMPLES = {
    "job_launcher": "node",
    "job_preload": "torch",
    "job_max_restarts": 1,
    "job_done_file": "done",
    "job_sweep": "lr=1,2",
    "job_self_heal": True,
    "job_min_nodes": 1,
    "job_node_counts": [1],
    "job_mounts": "/a:/b",
    "job_runtime_args": "--privileged",
    "job_image_archive": "a.tar",
    "torchrun_args": "--monitor-interval=1",
    "folds_list": "0-1",
}
IMAGES = {"docker": "a:1", "apptainer": "a.sif"}


def job_with(terms):
    engine, variables = "torchrun", {"job_command": "train.py"}
    for term in terms:
        name, _sign, values = term.partition("=")
        value = values.split("|")[-1]
        if value in ENGINES or name == "folds_list":
            engine = value or "folds"
        if name == "runtime" or value == "trials":
            variables["job_image"] = IMAGES.get(value, "a:1")
        if name == "launcher" and value != "mpirun":
            variables["job_launcher"] = value
        if not value:
            variables[name] = SAMPLES[name]
    return engine, variables


@pytest.mark.parametrize(("row", "given"), [(row, given) for row in COMBINATIONS for given in row.given])
def test_each_row_is_reached_and_gives_its_own_reason(row, given):
    engine, variables = job_with([given, *row.beside])
    variables.pop(row.needs, None)
    with pytest.raises(Refusal, match=re.escape(f"{row.summary(given)}: {row.why}. {row.remedy}")):
        read_settings(Variables(variables), "job", engine)


@pytest.mark.parametrize(
    ("engine", "variables"),
    [
        ("mpirun", {"job_launcher": "torchrun", "torchrun_args": "--nnodes=2"}),
        ("trials", {"job_image": "a:1", "job_max_restarts": 0, "job_self_heal": False, "job_standby_port": 4000}),
        ("slurm", {"job_sweep": "lr=1,2", "folds_list": "0-1", "job_self_heal": True}),
    ],
)
def test_defaults_and_the_variables_of_other_engines_are_not_refused(engine, variables):
    assert read_settings(Variables({"job_command": "a", **variables}), "job", engine)[0].engine == engine


def test_a_module_lacks_only_the_options_that_its_engine_always_refuses():
    assert {"job_launcher", "job_preload"} <= refused_by("mpirun")
    assert {"job_sweep", "job_sweep_parallel", "job_max_heals"} <= refused_by("trials")
    assert "job_launcher" not in refused_by("trials")
    assert not {"job_sweep", "job_self_heal", "job_preload"} & (refused_by("folds") | refused_by("torchrun"))
