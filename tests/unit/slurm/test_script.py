import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ansible_collections.muster.train.plugins.module_utils._backends.slurm.script import render
from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal

GOLDEN = Path(__file__).with_name("golden.sbatch")
THREE_DAYS = {
    "sbatch_nodes": "8",
    "sbatch_partition": "train",
    "sbatch_time": "3-0",
    "sbatch_gpus_per_node": "a100:8",
    "sbatch_cpus_per_task": "32",
    "sbatch_exclusive": True,
    "sbatch_exclude": "node[01-04,07]",
    "sbatch_args": ["--mail-type=END", "-C", "ib|roce", "--comment=two words"],
}
ODD = """a b %j 'c' "d" $(e) #f"""
one_line = st.text(st.sampled_from([*"ab '\"\\$`#%;&()={}é"]), min_size=1)


def directives(script):
    return [line for line in script.split("\n") if line.startswith("#SBATCH")]


def test_the_script_is_the_golden_one(submission):
    assert render(submission(**THREE_DAYS)) == GOLDEN.read_text()


@pytest.mark.parametrize("root", ["/home/ada/job", "/shared/a b %j 'c' #f"])
def test_the_script_passes_shellcheck(submission, root):
    subprocess.run(["shellcheck", "-"], input=render(submission(root, **THREE_DAYS)), text=True, check=True)


@settings(max_examples=30)
@given(one_line, one_line)
def test_bash_runs_one_command_with_the_folder_and_srun_s_arguments_whole(submission, folder, argument):
    job = submission(f"/{folder}", sbatch_srun_args=[f"--label={argument}"])
    script = "exec() { printf '%s\\0' \"$@\"; }\n" + render(job)
    done = subprocess.run(["bash"], input=script, capture_output=True, text=True, check=True)
    words = done.stdout.split("\0")
    assert (words[4:6], words[-3:], done.stderr) == (["batch", f"/{folder}"], ["node", f"/{folder}", ""], "")
    assert f"--label={argument}" in words


@given(st.lists(st.lists(st.sampled_from([*"a\n\r\\ ", "#SBATCH --hold"])).map("".join), min_size=1))
def test_the_command_adds_no_line(submission, command):
    assert len(render(submission(command=tuple(command))).splitlines()) == len(render(submission()).splitlines())


@pytest.mark.parametrize(
    "given", [{"root": "/a\nb"}, {"sbatch_account": "a\n#SBATCH --hold"}, {"sbatch_args": ["-C\n"]}]
)
def test_a_line_break_is_refused(submission, given):
    with pytest.raises(Refusal, match="line break"):
        render(submission(**given))


@pytest.mark.parametrize(
    ("root", "directive"),
    [
        ("/a/50%", "--output=/a/50%%/slurm.log"),
        (f"/{ODD}", r'''--output="/a b %%j 'c' \"d\" $(e) #f/slurm.log"'''),
        ("/a\\b%j", r'--output="/a\\\\b%j/slurm.log"'),
    ],
)
def test_slurm_s_log_has_the_name_that_was_meant(submission, root, directive):
    assert f"#SBATCH {directive}" in directives(render(submission(root)))


def test_a_lane_joins_the_user_s_dependency(submission):
    found = directives(render(submission(sbatch_dependency="afterok:7", sbatch_requeue=False), "cv.lane-2"))
    assert {"#SBATCH --job-name=cv.lane-2", "#SBATCH --dependency=afterok:7,singleton", "#SBATCH --no-requeue"} <= {
        *found
    }


@pytest.mark.parametrize(
    ("given", "cpus"),
    [
        ({"sbatch_gpus_per_node": "a100:8"}, ["#SBATCH --cpus-per-task=8"]),
        ({"sbatch_gres": "gpu:a100:2,gpu:h100:1,scratch:9"}, ["#SBATCH --cpus-per-task=3"]),
        ({"sbatch_gpus_per_node": "8", "sbatch_cpus_per_task": "4"}, ["#SBATCH --cpus-per-task=4"]),
        ({"sbatch_gpus_per_node": "8", "sbatch_args": ["--cpus-per-gpu=4"]}, []),
        ({}, []),
    ],
)
def test_each_rank_gets_at_least_one_cpu_unless_the_user_has_chosen(submission, given, cpus):
    assert [line for line in directives(render(submission(**given))) if "cpus-per-task" in line] == cpus
