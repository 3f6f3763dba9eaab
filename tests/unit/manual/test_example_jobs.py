"""Every example job file goes through Ansible's loader and the conversion that a launch applies."""

import re

import pytest
from ansible.parsing.dataloader import DataLoader

from ansible_collections.muster.train.plugins.plugin_utils._launch.settings import read_settings
from ansible_collections.muster.train.plugins.plugin_utils._variables import convert
from ansible_collections.muster.train.plugins.plugin_utils._variables.reader import Variables
from ansible_collections.muster.train.plugins.plugin_utils._variables.specs import documented_variables
from tools.lab.lab import ROOT

FILES = sorted((ROOT / "examples/jobs").glob("*.yml"))
ENGINE_OF = {
    "fsdp": "torchrun",
    "mpirun": "mpirun",
    "shuffle_bench": "shuffle_bench",
    "trials": "trials",
    "slurm": "slurm",
    "folds": "folds",
}


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_an_example_job_loads_for_the_playbook_that_it_names(path, monkeypatch):
    monkeypatch.chdir(ROOT)
    usage = re.search(rf"playbooks/(\w+)\.yml[^@]*@examples/jobs/{path.name}", path.read_text())
    assert usage, "Its first lines should show the command that runs it."
    given, engine = DataLoader().load_from_file(str(path)), ENGINE_OF[usage[1]]
    variables = Variables(given)

    settings, _source = read_settings(variables, variables.get("job_name", convert.job_name, usage[1]), engine)

    assert set(given) <= documented_variables()
    assert variables.require_well_spelt() == []
    assert settings.engine == engine


def test_every_launch_playbook_has_an_example_job():
    named = {name for path in FILES for name in re.findall(r"playbooks/(\w+)\.yml", path.read_text())}
    assert set(ENGINE_OF) <= named
