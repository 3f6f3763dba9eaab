import signal

import pytest

from ansible_collections.muster.train.plugins.module_utils._backends.slurm.node import procs_of
from ansible_collections.muster.train.plugins.module_utils._backends.slurm.request import SlurmRequest, parse_time
from ansible_collections.muster.train.plugins.module_utils._job import sweep
from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.plugin_utils._launch.settings import read_settings
from ansible_collections.muster.train.plugins.plugin_utils._variables.reader import Variables


def read(engine="slurm", **variables):
    return read_settings(Variables({"job_command": "train.py", **variables}), "run1", engine)[0]


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90", 5400),
        ("1:30", 120),
        ("08:00:00", 28800),
        ("3-0", 259200),
        ("1-2:03", 93780),
        ("1-2:03:04", 93840),
        ("0", None),
        ("UNLIMITED", None),
    ],
)
def test_each_of_sbatch_s_time_formats_is_understood(text, seconds):
    assert parse_time(read(sbatch_time=text).options["sbatch_time"]) == seconds


@pytest.mark.parametrize(
    ("variables", "warning", "notice"),
    [
        ({}, signal.SIGUSR1, 300),
        ({"sbatch_time": "10"}, signal.SIGUSR1, 150),
        ({"sbatch_signal": "B:SIGTERM@3600"}, signal.SIGTERM, 3600),
        ({"sbatch_signal": "12"}, signal.SIGUSR2, 300),
    ],
)
def test_the_warning_leaves_time_to_requeue(variables, warning, notice):
    request = SlurmRequest.of(read(**variables))
    assert (request.warning, request.notice) == (warning, notice)
    assert notice * 0.75 <= request.grace < notice


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"sbatch_time": "3 days"}, "D-H:M:S"),
        ({"sbatch_time": "5", "sbatch_signal": "USR1@300"}, "time limit of only 300 s"),
        ({"sbatch_signal": "USR3"}, "like USR1@300"),
        ({"sbatch_partition": "a\n#SBATCH --hold"}, "one line"),
        ({"sbatch_args": "--out=x"}, "Use job_log_dir"),
        ({"sbatch_args": "-t 5"}, "Use sbatch_time"),
        ({"sbatch_args": "--mem=0 script.sh"}, "belongs to none"),
        ({"sbatch_args": "--hold hetjob"}, "belongs to none"),
        ({"sbatch_time": 960}, "in quotes"),
        ({"sbatch_srun_args": "--input=none"}, "the launch sets itself"),
        ({"job_image": "pytorch:24.01"}, "Use Apptainer"),
        ({"engine": "folds"}, "needs folds_list"),
        ({"engine": "folds", "folds_list": "3-1"}, "ranges like 0-9"),
        ({"engine": "folds", "folds_list": "1 0-2"}, "different names"),
        ({"engine": "folds", "folds_list": "../a"}, "letters, digits"),
        ({"engine": "folds", "folds_list": "0-999999999"}, "1 to 500"),
    ],
)
def test_bad_values_are_refused_with_a_remedy(variables, words):
    with pytest.raises(Refusal, match=words):
        read(**variables)


def test_other_options_pass_although_they_start_like_ours():
    words = ["--time-min=10", "--wait-all-nodes=1", "--exclusive", "--gpus=4", "-C", "a100"]
    assert read(sbatch_args=" ".join(words)).options["sbatch_args"] == words


@pytest.mark.parametrize(
    ("given", "names"),
    [("0-2", "0 1 2"), ([3, "en-de", "5..6"], "3 en-de 5 6"), ("08-10,a", "08 09 10 a"), (4, "4"), ("[1, 2]", "1 2")],
)
def test_folds_are_names_numbers_or_ranges(given, names):
    assert read("folds", folds_list=given).runs == {f"fold-{name}": {} for name in names.split()}


@pytest.mark.parametrize(("given", "own"), [("/runs/", "/runs/fold-3"), ("/r/@{MUSTER_FOLD}", "/r/@{MUSTER_FOLD}")])
def test_no_two_folds_share_an_output_folder(given, own):
    assert sweep.settings_of(read("folds", folds_list="0-9", job_output_dir=given), "fold-3").output_dir == own


@pytest.mark.parametrize(
    ("variables", "environ", "procs"),
    [
        ({}, {"SLURM_GPUS_ON_NODE": "4", "SLURM_GPUS_PER_NODE": "a100:4"}, 4),
        ({}, {"CUDA_VISIBLE_DEVICES": "0,1"}, 2),
        ({}, {}, 1),
        ({"job_procs_per_node": 3}, {"SLURM_GPUS_ON_NODE": "4"}, 3),
        ({"job_gpus": "none"}, {"SLURM_GPUS_ON_NODE": "4"}, 1),
    ],
)
def test_ranks_follow_the_allocation_s_gpus(variables, environ, procs):
    assert procs_of(read(**variables), environ) == procs
