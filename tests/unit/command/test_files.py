"""A job's files through its life: listed, fetched, moved aside, measured and cleaned. Both nodes are this machine."""

import json

import pytest

# Counts its starts, as a script that resumes does, in its working folder and in its output folder.
TRAIN = """
mkdir -p out
for file in out/starts "$MUSTER_OUTPUT/starts-$RANK" shipped; do echo >>"$file"; done
echo "found $(wc -l <out/starts) $(wc -l <"$MUSTER_OUTPUT/starts-$RANK") $(wc -l <shipped)"
[ -z "$1" ] || [ "$MUSTER_ATTEMPT" != "$1" ]
"""


@pytest.fixture
def run(project):
    (project.folder / "inventory.yml").write_text("{master: {hosts: {a: }}, workers: {hosts: {b: }}}")
    (project.folder / "code").mkdir()
    (project.folder / "code/train.sh").write_text(TRAIN)
    (project.folder / "code/shipped").touch()
    job = {"job_name": "j", "job_source": "code", "job_launcher": "direct", "job_network": "127.0.0.0/8"}
    (project.folder / "job.yml").write_text(json.dumps(job))
    return lambda *flags, args=(), status=0: project.muster("run", *flags, "--", "sh", "train.sh", *args, status=status)


def result(project, *words, status=0):
    project.muster(*words, "--result-file=result.json", status=status)
    return json.loads((project.folder / "result.json").read_text())


def test_what_a_job_wrote_in_either_folder_is_shown_and_fetched(project, run):
    assert "In its working folder: out/, shipped" in run()
    snapshot, output = project.folder / ".local/state/muster/jobs/j/b/source", project.folder / "muster-output/j"
    for name, text in {"only-b": "b", "starts-0": "same name", ".venv/pyvenv.cfg": "", "__pycache__/x": ""}.items():
        (snapshot / name).parent.mkdir(exist_ok=True)
        (snapshot / name).write_text(text)
    (snapshot / "data").symlink_to("/usr")
    record = snapshot.parent.parent / "a/attempt-1/record.json"
    newest = {"path": f"{record.parents[1]}/source/out/starts", "step": 1, "time": 0, "hosts": ["a"], "layout": ""}
    record.write_text(json.dumps({**json.loads(record.read_text()), "checkpoints": {"newest": newest}}))

    listed = {(each["name"], each["place"]): each for each in result(project, "ls")["files"]}
    assert {key: (each["bytes"], each["hosts"]) for key, each in listed.items()} == {
        (".venv/", "workdir"): (0, ["b"]),
        ("data/", "workdir"): (0, ["b"]),
        ("only-b", "workdir"): (1, ["b"]),
        ("out/", "workdir"): (1, ["a", "b"]),
        ("shipped", "workdir"): (1, ["a", "b"]),
        ("starts-0", "output"): (1, ["a", "b"]),
        ("starts-0", "workdir"): (9, ["b"]),
        ("starts-1", "output"): (1, ["a", "b"]),
    }
    assert listed["starts-1", "output"]["path"] == f"{output}/starts-1"
    assert listed["out/", "workdir"]["checkpoint"] == "out/starts"
    assert "out/starts  (newest whole checkpoint)" in project.playbook("ls", "-ejob_name=j", "-els_path=out")

    project.muster("fetch")
    here = project.folder / "j-output"
    fetched = {str(path.relative_to(here)) for path in here.rglob("[!.]*") if path.is_file()}
    assert fetched == {"only-b", "out/starts", "shipped", "starts-0", "starts-0.workdir", "starts-1"}
    assert (here / "starts-0.workdir").read_text() == "same name"


def test_a_new_job_finds_nothing_of_a_cleaned_one_unless_it_names_the_folder(project, run):
    output = project.folder / "muster-output/j"
    run()
    assert result(project, "clean")["kept"][0] == str(output)
    assert (output / "starts-0").exists()
    assert not (project.folder / ".local/state/muster/jobs/j").exists()

    assert "found 1 1 1" in (said := run())
    (aside,) = output.parent.glob("j.until-*")
    assert str(aside) in said
    project.muster("fetch", "--earlier")
    assert sorted(path.name for path in project.folder.glob("j-output/*/**/starts*")) == [
        "starts",
        "starts-0",
        "starts-1",
    ]

    project.muster("clean")
    assert "found 1 2 1" in run(f"--output-dir={output}")
    assert f"kept its files in {output}" in project.muster("clean", "--output")
    assert [path.name for path in output.parent.iterdir()] == ["j"]
    assert not list(project.folder.glob(".local/state/muster/earlier/*"))


def test_fresh_starts_from_nothing_and_its_restart_resumes(project, run):
    run()
    assert "Earlier files go to" in run("--fresh", "--check")
    assert not list(project.folder.glob("muster-output/j.*"))

    said = run("--fresh", "--max-restarts=1", "--hosts=a", args=["2"])
    assert said.index("found 1 1 1") < said.index("found 2 2 2")
    assert "found 3 3 3" not in said
    assert not (project.folder / ".local/state/muster/jobs/j/b/source/out").exists(), "b may come back as a spare"
    assert "Nothing was started" in run("--fresh", "--replace=if_changed", "--max-restarts=1", "--hosts=a", args=["2"])


def test_fresh_moves_nothing_that_is_in_use(project, run):
    theirs = project.folder / "results/theirs"
    project.muster("run", "-d", "--name=other", "--hosts=a", f"--output-dir={theirs}", "--", "sleep", "300")
    try:
        assert "holds the output of the job other" in run("--fresh", f"--output-dir={theirs.parent}", status=2)
        assert "holds the home folder" in run("--fresh", "--output-dir=~", status=2)
        assert "other is still running" in run("--fresh", "--name=other", "--hosts=a", status=2)
    finally:
        project.muster("stop", "other")


@pytest.mark.slow
def test_a_sweep_is_one_tree_and_starts_from_nothing_after_fresh_or_clean(project, run):
    sweep = ("--sweep=x=1,2", "--nodes=1")
    run(*sweep)
    assert "found 2" not in run(*sweep, "--fresh")
    assert {each["name"] for each in result(project, "ls", "j", "x-2")["files"]} == {
        "x-2/out/",
        "x-2/shipped",
        "x-2/starts-0",
    }
    assert {each["name"] for each in result(project, "ls")["files"]} == {"x-1/", "x-2/"}
    project.muster("clean")
    said = run(*sweep)
    assert said.count("found 1 1 1") == 2
    project.muster("clean", "--output")
    assert not list(project.folder.glob("muster-output/*"))


def test_cleaning_the_output_also_removes_an_empty_folder_unless_the_user_named_it(project, run):
    project.muster("run", "--", "true")
    project.muster("run", "--name=k", "--output-dir=~/muster-output/named", "--", "true")
    project.muster("clean", "j", "k", "--output")
    assert [path.name for path in project.folder.glob("muster-output/*")] == ["named"]


def test_jobs_are_measured_and_cleaned_by_state_and_age(project, run):
    run()
    run("--name=bad", args=["1"], status=1)
    run("--name=theirs", "--owner=bob", args=["1"], status=1)
    (project.folder / "muster-output/j/big").write_bytes(b"x" * 5_000_000)

    used = result(project, "du")
    job = used["jobs"][-1]
    assert (job["name"], job["output"] // 1_000_000, job["bytes"] // 1_000_000 < 10) == ("j", 5, True)
    assert job["workdir"] > 0
    assert all(sum(disk["used"] for disk in node["disks"]) > 5_000_000 for node in used["nodes"])

    assert result(project, "clean", "--older-than=1h")["jobs"] == []
    assert "would remove bad" in project.muster("clean", "--state=failed", "--output", "--check")
    assert "removed bad" in project.playbook("clean", "-eclean_state=failed,lost", "-eclean_older_than=0")
    states = {each["name"]: each["state"] for each in result(project, "du")["jobs"]}
    assert states == {"j": "succeeded", "bad": "cleaned", "theirs": "failed"}
