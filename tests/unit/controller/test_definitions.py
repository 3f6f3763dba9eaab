import pytest
import yaml

from ansible_collections.muster.train.plugins.doc_fragments._options import ModuleDocFragment
from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.plugin_utils._launch.settings import read_settings
from ansible_collections.muster.train.plugins.plugin_utils._preflight.model import Check
from ansible_collections.muster.train.plugins.plugin_utils._variables.definitions import (
    DEFINITIONS,
    ROLES,
    same_everywhere,
    stored_by,
)
from ansible_collections.muster.train.plugins.plugin_utils._variables.options import OPTIONS
from ansible_collections.muster.train.plugins.plugin_utils._variables.reader import Variables

BLANK = Settings("run")


def test_no_variable_has_two_definitions():
    for name in DEFINITIONS:
        listed = [role["variables"].get(name, {}) for role in ROLES.values()]
        assert len({id(keys) for keys in listed if "type" in keys}) == 1, name


@pytest.mark.parametrize("name", DEFINITIONS)
def test_every_type_has_a_converter_that_refuses_nonsense_by_name(name):
    if DEFINITIONS[name].type == "host_patterns":
        assert Variables({name: ["a", 1]}).read(name) == ("a", "1")
        return
    with pytest.raises(Refusal, match=f"^{name} is "):
        Variables({name: [[]]}).read(name)


def test_a_field_of_the_settings_has_the_default_of_its_variable():
    for name, value in BLANK.variables().items():
        if name in DEFINITIONS and DEFINITIONS[name].default is not None:
            assert value == DEFINITIONS[name].default_value, name


def test_a_default_is_not_stored_so_that_older_records_compare_equal():
    settings = read_settings(Variables({"job_command": "a", "job_wait": True}), "run", "slurm")[0]
    assert settings == Settings("run", backend="slurm", command=("a",))
    assert settings.value("sbatch_max_requeues") == 50


def test_what_the_master_decides_for_all_must_be_the_same_everywhere():
    assert {"job_no_retry_codes", "job_stall_startup_timeout", "job_max_continuations"} <= set(same_everywhere())
    assert not {"job_start_timeout", "job_venv", "job_env", "job_done_file"} & set(same_everywhere())
    assert set(same_everywhere()) <= {*BLANK.variables(), *stored_by("torchrun")}


def test_every_check_of_preflight_but_ssh_can_be_ignored():
    assert set(DEFINITIONS["preflight_ignore"].choices) == {check.value for check in Check if check is not Check.SSH}


def test_options_are_the_variables_less_the_prefix_job():
    assert {"name", "command", "hosts", "wait", "torchrun_args", "stage_source"} <= set(OPTIONS["torchrun"])
    assert not {"launcher", "torchrun_args", "mpi_ssh_lifetime"} & set(OPTIONS["mpirun"])
    types = {name: OPTIONS["sbatch"][name]["type"] for name in ("command", "env", "wait", "max_restarts", "lease")}
    assert types == {"command": "list", "env": "dict", "wait": "bool", "max_restarts": "int", "lease": "str"}


def test_an_option_is_documented_in_the_words_of_its_engine():
    options = yaml.safe_load(ModuleDocFragment.MPIRUN)["options"]
    assert list(options) == list(OPTIONS["mpirun"])
    assert options["command"]["description"][0].startswith("What each rank runs")
    assert options["lease"]["description"][1] == "Default: the variable C(job_lease), else V(60)."


@pytest.mark.parametrize(("option", "lease"), [("2m", 120), (None, 5), ("", 5)])
def test_an_option_beats_its_variable_unless_it_is_empty(option, lease):
    assert Variables({"job_lease": 5}, options={"job_lease": ("lease", option)}).read("job_lease") == lease


def test_a_message_names_an_option_only_where_one_was_given():
    variables = Variables({}, options={"job_venv": ("venv", "/x"), "job_env": ("env", None)})
    said = variables.as_written("/opt/job_venv/bin and job_venv.txt lack job_env. Set job_venv.")
    assert said == "/opt/job_venv/bin and job_venv.txt lack job_env. Set the option venv."
