"""The record of a launch: run again, compared, bounded and cleaned. All nodes are this machine."""

import html
import json
import os
import re

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.folder import JobFolder
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._job.source import fingerprint
from ansible_collections.muster.train.plugins.module_utils._node import launches, tree

# It rewrites a shipped file at once, and resumes if it finds earlier output.
TRAIN = """
echo "got $(cat config) $1 $FLAVOUR, $(cat "$MUSTER_OUTPUT/done-$RANK" 2>/dev/null || echo new)"
echo rewritten >config; echo resumed >"$MUSTER_OUTPUT/done-$RANK"
echo "step 1 loss $1"
"""


@pytest.fixture
def run(project):
    (project.folder / "inventory.yml").write_text("{master: {hosts: {a: }}, workers: {hosts: {b: {job_ulimits: {}}}}}")
    for name, text in {"train.sh": TRAIN, "config": "one\n", "same": "same\n"}.items():
        (project.folder / "code").mkdir(exist_ok=True)
        (project.folder / "code" / name).write_text(text)
    (project.folder / "site/Some_Lib-1.0.dist-info").mkdir(parents=True)
    job = {"job_name": "j", "job_source": "code", "job_launcher": "direct", "job_network": "127.0.0.0/8"}
    job["job_env"] = {"PYTHONPATH": f"{project.folder}/site"}
    (project.folder / "job.yml").write_text(json.dumps(job))
    return lambda *flags, args: project.muster("run", *flags, "--", "sh", "train.sh", *args)


def result(project, *words):
    said = project.muster(*words, "--result-file=result.json")
    return json.loads((project.folder / "result.json").read_text()), said


def compared(project, *labels):
    project.muster("report", *labels)
    page = (project.folder / "jobs-report.html").read_text()
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", page.partition("<main>")[2])).split())


def test_an_earlier_launch_is_compared_and_runs_again_as_it_was(project, run):
    code, state = project.folder / "code", project.folder / ".local/state/muster"
    project.environment["HF_TOKEN"] = "hf_0123456789"
    run("--env=FLAVOUR=mild", "--secret-env=HF_TOKEN", args=["0.5"])
    (code / "config").write_text('two\napi_key = "sk-0123456789"\n')
    (code / "added").write_bytes(os.urandom(300_000))  # so that the source is sent as a file
    (project.folder / "site/Some_Lib-1.0.dist-info").rename(project.folder / "site/Some_Lib-2.0.dist-info")
    run("--fresh", args=["0.25", "--api-key", "k-9876543210"])

    page = compared(project, "j:1", "j:2")
    assert re.search(r"j:1 succeeded 2 1 \S+ 0.5 .* j:2 succeeded 2 1 \S+ 0.25 ", page)
    assert "job_command sh train.sh 0.5 sh train.sh 0.25 --api-key ********" in page
    assert "Package j:1 j:2 some-lib 1.0 2.0 Code" in page
    assert '=== added (new) === config (changed) @@ -1 +1,2 @@ -one +two +api_key = "********" Made' in page

    assert "has no launch 3" in project.muster("rerun", "--launch=3", status=2)
    assert "had the secrets HF_TOKEN" in project.muster("rerun", "--launch=1", status=2)
    (project.folder / "job.yml").write_text("{}")
    again, said = result(project, "rerun", "j", "--launch=1", "--secret-env=HF_TOKEN")
    assert "got one 0.5 mild, new" in said
    assert "a, b: packages have changed since launch 1: some-lib 1.0 -> 2.0." in said
    change = {"name": "some-lib", "before": "1.0", "now": "2.0", "hosts": ["a", "b"]}
    assert again["rerun"] == {"name": "j", "launch_number": 1, "packages": [change]}
    assert [each["launch_number"] for each in again["history"]] == [1, 2, 3]
    assert json.loads((state / "jobs/j/b/attempt-3/record.json").read_text())["settings"]["ulimits"] == {}
    assert len(list((state / "jobs/j/a/launches/files").iterdir())) == 5 + 2  # the files, and a list for each source

    options = "-ejob_name=j", "-ererun_launch=2", "-ererun_name=k", "-ejob_wait=true"
    assert "k: succeeded" in project.playbook("rerun", *options)
    assert 'sk-0123456789" 0.25' in project.muster("logs", "k")

    project.muster("clean", "j", "k")
    kept = b"".join(path.read_bytes() for path in (state / "launches").rglob("*.json"))
    assert not re.search(b"hf_0123|k-9876", kept)
    page = compared(project, "j:1", "k")
    assert "some-lib 1.0 2.0" in page
    assert "the files are not kept" in page
    assert "had a credential" in project.muster("rerun", "k", status=2)
    options = "rerun", "j", "--secret-env=HF_TOKEN", "--source=code"
    assert "Point --source at the same files" in project.muster(*options, status=2)
    (code / "added").unlink()
    (code / "config").write_text("one\n")
    assert result(project, *options)[0]["launch_number"] == 4


def test_a_sweep_marks_its_best_run_which_is_compared_and_runs_again(project, run):
    (project.folder / "code/train.sh").write_text('echo "step 1 loss $1"; echo "step 1 val loss $((5 - $1)).5"')
    run("--sweep=lr=1,2", "--nodes=1", f"--output-dir={project.folder}/out", args=["@{lr}"])
    status, said = result(project, "status")
    assert status["best_run"] == "lr-2"
    assert re.search(r"LOSS +EVAL LOSS.*\n.* 1 +4.5 +-\n.* 2 +3.5 \(best\)", said)

    page = compared(project, "j.lr-1", "j.lr-2")
    assert "@{lr} 1 2" in page
    assert "Packages that differ None Code, from j.lr-1 to j.lr-2 The same" in page
    assert "is a run of the sweep j" in project.muster("rerun", "j.lr-2", status=2)
    (best,) = result(project, "rerun", "j.lr-2", "--name=best")[0]["runs"]
    assert (best["state"], best["output_dir"]) == ("succeeded", f"{project.folder}/out-best/lr-2")


def test_the_oldest_launches_give_up_their_files_first(tmp_path, monkeypatch):
    folder = JobFolder.locate("j", "a", str(tmp_path))
    for name, most in {"MOST_BYTES": 1500, "MOST_LAUNCHES": 3, "MOST_LASTING": 4}.items():
        monkeypatch.setattr(launches, name, most)
    for number in range(1, 6):
        (tmp_path / "own").write_bytes(bytes([number]) * 1000)
        (tmp_path / "same").write_bytes(bytes(5000))
        files = {name: fingerprint(0o644, tree.content(f"{tmp_path}/{name}")) for name in ("own", "same")}
        launches.write(folder, launches.LaunchRecord(number, "", 0, Settings("j", source=f"d{number}"), ("a",)), ())
        os.utime(f"{folder.lasting_launches}/j@{number}.json", (number, number))
        launches.store(folder, f"d{number}", files, str(tmp_path), None)
        launches.prune(folder)

    assert launches.numbers(folder) == [2, 3, 4, 5]
    assert [bool(launches.pack(folder, f"d{number}")) for number in range(1, 6)] == [False, False, False, True, True]
    assert len(os.listdir(folder.shipped)) == 3 + 2
