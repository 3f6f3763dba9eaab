"""Unquoted values reach a job as the user wrote them, from every place where Ansible takes variables."""

import subprocess
import sys
from pathlib import Path

import pytest

READ = "[variables.read(name) for name in ('job_command', 'job_env', 'sbatch_time', 'job_name', 'job_max_restarts')]"
JOB = """\
job_command: [t.py, 3.10, 010, 1:30, 0x1F, 1_000, +1, .5, 1.0e-3, no, null, 2026-01-02T03:04:05Z, '{{ 1 + 1 }}']
job_env:
  <<: {PYTHON: 3.10, UMASK: 022}
  ON: off
  EMPTY:
sbatch_time: 030
job_name: 1.10
job_max_restarts: 010
"""
WORDS = "t.py 3.10 010 1:30 0x1F 1_000 +1 .5 1.0e-3 no null 2026-01-02T03:04:05Z 2"
WRITTEN = [WORDS.split(), {"PYTHON": "3.10", "UMASK": "022", "ON": "off", "EMPTY": ""}, "030", "1.10", 10]


def probe(expression, **keywords):
    return {"probe": {"expression": expression}, **keywords}


def indented(text, spaces):
    return "".join(" " * spaces + line for line in text.splitlines(keepends=True))


@pytest.mark.parametrize(
    ("file", "text", "how"),
    [
        ("job.yml", JOB, {"options": ["-e", "@job.yml"]}),
        ("job.yml", "\ufeff" + JOB.replace("\n", " \r\n\r\n"), {"options": ["-e", "@job.yml"]}),
        ("host_vars/a.yml", JOB, {}),
        ("hosts.yml", f"all:\n hosts:\n  a:\n{indented(JOB, 3)}", {"inventory": "hosts.yml"}),
    ],
    ids=["job file", "from Windows", "host_vars", "inventory"],
)
def test_a_files_values_stay_as_written(play, tmp_path, file, text, how):
    (tmp_path / file).parent.mkdir(exist_ok=True)
    (tmp_path / file).write_text(text)
    assert play(probe(READ), **how) == [WRITTEN]


def test_a_vaulted_file_that_a_task_includes_is_read_as_written(play, tmp_path):
    (tmp_path / "job.yml").write_text(JOB)
    (tmp_path / "password").write_text("x")
    options = ["--vault-password-file", str(tmp_path / "password")]
    encrypt = [Path(sys.executable).with_name("ansible-vault"), "encrypt", *options, tmp_path / "job.yml"]
    subprocess.run(encrypt, input="", capture_output=True, check=True)
    assert play({"include_vars": "job.yml"}, probe(READ), options=options) == [WRITTEN]


def test_json_and_yaml_after_e_stay_as_written_and_the_last_wins(play):
    options = ["-e", "{job_name: 1.1, sbatch_time: 12:00:00}", "-e", '{"job_name": 1.10, "job_args": [1e-3, 0.50]}']
    seen = play(probe("variables.given(['job_name', 'sbatch_time', 'job_args'])"), options=options)
    assert seen == [{"job_name": "1.10", "sbatch_time": "12:00:00", "job_args": ["1e-3", "0.50"]}]


def test_an_ini_inventory_is_read_as_written(play, tmp_path):
    (tmp_path / "hosts.ini").write_text("[gpu]\na job_name=1.10 ansible_port=22\n[gpu:vars]\njob_venv = 3.10\n")
    seen = play(probe("variables.given(['job_name', 'job_venv'])"), inventory="hosts.ini")
    assert seen == [{"job_name": "1.10", "job_venv": "3.10"}]


def test_each_host_keeps_its_own_spelling_of_one_number(play, tmp_path):
    (tmp_path / "hosts.yml").write_text("all:\n hosts:\n  a: {job_env: {V: 3.10}}\n  b: {job_env: {V: 3.1}}\n")
    both = "[variables.read('job_env'), Variables((b := task.bind('b')).variables, b.templar).read('job_env')]"
    assert play(probe(both, run_once=True), hosts="all", inventory="hosts.yml") == [[{"V": "3.10"}, {"V": "3.1"}]]


def test_a_number_with_two_spellings_and_no_position_is_refused(play, tmp_path):
    (tmp_path / "hosts.ini").write_text("a job_venv=3.10\nb job_venv=3.1\n")
    with pytest.raises(AssertionError, match="It must be in quotes, because the files spell"):
        play(probe("variables.read('job_venv')"), inventory="hosts.ini")


def test_the_answers_of_an_awx_survey_stay_as_typed(play, tmp_path):
    answers = {"sbatch_time": "12:00:00", "job_name": "1.10", "job_venv": "~", "sbatch_qos": "no"}
    text = "".join(f"!unsafe '{name}': !unsafe '{value}'\n" for name, value in answers.items())
    (tmp_path / "answers.yml").write_text(f"{text}job_lease: '{{{{ 2 * 3 }}}}'\njob_image: ~")
    seen = play(probe(f"variables.given({[*answers, 'job_lease', 'job_image']})"), options=["-e", "@answers.yml"])
    assert seen == [{**answers, "job_lease": 6}]


def test_a_time_that_awx_may_have_turned_into_a_number_is_refused(play, tmp_path):
    (tmp_path / "extravars").write_text("awx_job_id: 1\nsbatch_time: 43200")
    with pytest.raises(AssertionError, match="may be minutes"):
        play(probe("variables.read('sbatch_time')"), options=["-e", "@extravars"])


def test_the_values_of_a_sweep_stay_as_written(play, tmp_path):
    (tmp_path / "job.yml").write_text("job_sweep: [{lr: [0.10, 1e-3, no]}, {lr: 010}, {lr: null}]")
    (runs,) = play(probe("variables.read('job_sweep')"), options=["-e", "@job.yml"])
    assert [run["lr"] for run in runs] == ["0.10", "1e-3", "no", "010", "null"]


def test_the_options_of_a_task_stay_as_written(play, tmp_path):
    (tmp_path / "tasks.yml").write_text(f"""
- muster.train.torchrun:
    name: 1.10
    command: [echo, 3.10, "{{{{ inventory_hostname }}}}", 1:30]
    env: {{UMASK: 022}}
    launcher: direct
    state_dir: {tmp_path}/state
    output_dir: {tmp_path}/out
    gpus: none
  check_mode: true
  vars: {{ansible_python_interpreter: {sys.executable}}}
""")
    play({"import_tasks": "tasks.yml"})
    shown = (tmp_path / "output").read_text()
    assert all(words in shown for words in ("echo 3.10 a 1:30", "UMASK=022", "MUSTER_JOB=1.10")), shown
