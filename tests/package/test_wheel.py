"""The wheel, which has the command and the collection."""

import subprocess
import sys
import zipfile

import pytest

from tools import cached, checkout

VERBS = """
clean debug diagnose du exec fetch forward heal init logs ls nodes preflight ps report rerun run shell status stop
top wait
""".split()  # noqa: SIM905


@pytest.fixture(scope="module")
def place(tmp_path_factory):
    return checkout.install_command(tmp_path_factory.mktemp("wheel"))


@pytest.fixture
def user(user, place):
    user.tools = place
    return user


def test_it_holds_the_command_and_the_collection_and_nothing_else(place):
    with zipfile.ZipFile(next(place.parents[1].glob("*.whl"))) as wheel:
        names = [name for name in wheel.namelist() if ".dist-info/" not in name]
    inside = {name.removeprefix("ansible_collections/muster/train/").split("/")[0] for name in names}
    assert inside == {
        "muster_train",
        "galaxy.yml",
        "awx",
        "examples",
        "inventories",
        "meta",
        "playbooks",
        "plugins",
        "roles",
    }
    assert not [name for name in names if "playbooks/collections" in name or "__pycache__" in name]


def test_the_command_uses_its_own_collection_and_playbooks_find_it(user, place):
    (user.collection / "plugins/module_utils/_job/model.py").write_text("raise SystemExit('another release')")
    assert "No job runs" in user.run("muster", "ps", "--timeout=120")

    user.collection.parent.rename(user.home / "moved")
    inventory = user.home / "moved/train/inventories/local"
    assert "No jobs." in user.run(place / "python", "-m", "ansible", "playbook", "muster.train.status", "-i", inventory)


def test_every_verb_has_help_with_an_example_and_its_own_flags(user, place):
    script = """
from muster_train.__main__ import main
import contextlib, sys
sys.argv[1:] = ["--version"]
with contextlib.suppress(SystemExit):
    main()
from muster_train._verbs import muster
for name, verb in muster.commands.items():
    flags = [flag for option in verb.params for flag in (*option.opts, *option.secondary_opts)]
    print(name, f"    muster {name} " in verb.help, len(flags) == len(set(flags)))
"""
    said = user.run(place / "python", "-c", script).splitlines()[1:]
    assert sorted(said) == [f"{verb} True True" for verb in VERBS]
    assert "--sbatch-gpus-per-node" in user.run("muster", "run", "--help-all")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("job_env: " + "[" * 3000 + "]" * 3000, "nest"),
        ("job_env:\n" + "- " * 3000 + "x", "nested at most 50 deep"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)), "every alias"),
    ],
    ids=["brackets", "dashes", "aliases"],
)
def test_a_job_file_past_the_limits_gets_a_short_refusal(user, place, text, words):
    (user.home / "job.yml").write_text(text)
    capped = ["prlimit", f"--as={2 << 30}", "--cpu=20", place / "muster", "run", "--", "true"]
    done = subprocess.run(capped, cwd=user.home, input="", capture_output=True, text=True, check=False)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1), done.stderr
    assert done.stderr.startswith("job.yml")
    assert words in done.stderr


def test_the_shell_completes_flags_and_the_names_of_jobs(user):
    def complete(line):
        words = {"COMP_WORDS": line, "COMP_CWORD": len(line.split()) - 1, "_MUSTER_COMPLETE": "bash_complete"}
        return user.run("env", *(f"{name}={value}" for name, value in words.items()), "muster").split()

    assert complete("muster run --stall-t") == ["plain,--stall-timeout"]
    (user.home / "job.yml").write_text("# nothing yet\n")
    user.run("muster", "run", "--name=first", "--launcher=direct", "true")
    assert complete("muster logs fi") == ["plain,first"]


@pytest.mark.parametrize(
    ("words", "files", "said"),
    [
        (["ps", "-i", "absent.yml"], {}, "there is no inventory absent.yml"),
        (["ps"], {"job.yml": "job_name: [a"}, "job.yml"),
        (["ps"], {"job.yml": "- a list"}, "job.yml"),
        (["ps"], {"inventory.ini": "a ansible_connection=pigeon"}, "a: there is no connection plugin pigeon"),
        (["run", "true"], {"job.yml": "\ufeffjob_max_restart: 3\r\n\r\n"}, "Did you mean job_max_restarts?"),
        (["run", "--max-restart=3", "true"], {}, "--max-restarts"),
        (["run", "--max-restarts=many", "true"], {}, "--max-restarts is 'many'"),
        (["run", "--secret-env=TOKEN=hush", "true"], {}, "Export TOKEN"),
        (["run", "-e", "job_name", "true"], {}, "neither NAME=VALUE nor @FILE"),
        (["stop", "../x"], {}, "is not the name of a job"),
        (["init", "a b"], {}, "'a b' is no host"),
    ],
)
def test_a_mistake_gets_one_short_message(user, words, files, said):
    for name, text in files.items():
        (user.home / name).write_text(text)
    output = user.run("muster", *words, rc=2)
    assert said in output
    assert (len(output.splitlines()) <= 4, "Traceback" in output, "hush" in output) == (True, False, False)


@pytest.mark.slow
@pytest.mark.parametrize("installer", ["pip", "pipx", "uv"])
def test_it_installs_from_a_git_url(user, installer, tmp_path_factory):
    url, own = checkout.repository(tmp_path_factory.mktemp("repository")), tmp_path_factory.mktemp("installed")
    tools = cached.venv("pipx", "uv")
    places = [f"PIPX_HOME={own}", f"PIPX_BIN_DIR={own}/bin", f"PIPX_MAN_DIR={own}/man", f"UV_TOOL_DIR={own}/tools"]
    line = {
        "pip": ["sh", "-c", '"$0" -m venv "$1" && "$1/bin/pip" install "$2"', sys.executable, own, url],
        "pipx": [tools / "pipx", "install", "--python", sys.executable, url],
        "uv": [tools / "uv", "tool", "install", "--python", sys.executable, url],
    }[installer]
    subprocess.run(["env", *places, f"UV_TOOL_BIN_DIR={own}/bin", *line], check=True)

    user.tools = own / "bin"
    assert "[rank 0] hello" in user.run(own / "bin/muster", "run", "--launcher=direct", "echo", "hello")
