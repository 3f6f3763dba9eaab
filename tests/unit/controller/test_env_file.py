"""What `job_env_file` gives a job, and that files of secrets stay on the controller."""

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.plugin_utils._launch.settings import read_secrets, read_settings
from ansible_collections.muster.train.plugins.plugin_utils._variables.reader import Variables
from tests.unit.controller.shipping import repository, survey, write

TEXT = """\
# for the lab
export PROJECT = "a b" # why not
LR='0.10'
LINES="one
two"
EMPTY=
HF_TOKEN=hf_abcdefgh
SERVICE_KEY=0a1b2c3d4e
SSH_KEY=~/.ssh/id_ed25519
HEADER="Bearer ${HF_TOKEN}"
MIRROR=https://ada:pass@localhost/simple
"""


@pytest.mark.parametrize("saved", [TEXT, TEXT.replace("\n", "\r\n"), f"\ufeff{TEXT}", f"\ufeff{TEXT[14:].rstrip()}"])
def test_credentials_become_secrets_however_the_file_was_saved(tmp_path, saved):
    (tmp_path / "vars").write_bytes(saved.encode())
    variables = Variables({"job_command": "true", "job_env_file": f"{tmp_path}/vars"})

    settings, _source = read_settings(variables, "j", "torchrun")

    plain = {"PROJECT": "a b", "LR": "0.10", "LINES": "one\ntwo", "EMPTY": "", "SSH_KEY": "~/.ssh/id_ed25519"}
    assert settings.env == plain
    assert settings.secret_env == ("HEADER", "HF_TOKEN", "MIRROR", "SERVICE_KEY")
    assert read_secrets(variables)["HEADER"] == "Bearer hf_abcdefgh"


def test_a_file_beats_the_cluster_and_an_earlier_file_but_not_the_job(tmp_path, monkeypatch):
    monkeypatch.setenv("MINE", "own")
    write(tmp_path, {"a": "A=a\nB=a\nC=a\nD=a\nX_TOKEN=from-a-file\nMINE\n", "b": "B=b\n"})
    given = {"job_env": {"C": "job", "X_TOKEN": "from-the-job"}, "job_secret_env": {"D": "marked"}}
    variables = Variables({"job_command": "true", "job_env_file": f"{tmp_path}/a,{tmp_path}/b", **given})

    assert read_settings(variables, "j", "torchrun")[0].env == {"A": "a", "B": "b", "C": "job", "MINE": "own"}
    assert read_secrets(variables) == {"X_TOKEN": "from-the-job", "D": "marked"}


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (b'A=1\n\nTOKEN="hunter22\n', "line 3 of"),
        (b"TOKEN: hunter22\n", "line 1 of"),
        (b"A=1\r\nhunter22\r\n", "line 2 of"),
        (b"A-B=hunter22\n", "line 1 of"),
        (b"A=hunter22\0\n", "line 1 of"),
        ("TOKEN=hunter22".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_bad_line_is_refused_and_not_quoted(tmp_path, content, said):
    (tmp_path / "vars").write_bytes(content)

    with pytest.raises(Refusal, match=said) as refused:
        read_secrets(Variables({"job_env_file": f"{tmp_path}/vars"}))
    assert "hunter22" not in str(refused.value)


def test_files_that_may_hold_secrets_are_not_shipped(tmp_path):
    secret, plain = "export HF_TOKEN='hf_abcdefgh'\n", "HF_TOKEN=${HF_TOKEN}\nROOT=.\n"
    repository(tmp_path, {"train.py": "", "a/.env": plain, "b/.env": secret, ".env.example": secret})
    write(tmp_path, {".env": plain, ".env.local": plain, "site.env": plain, "keys.env": secret, "given": plain})
    (tmp_path / "alias").symlink_to("given")
    variables = Variables({"job_command": "train.py", "job_source": str(tmp_path), "job_env_file": f"{tmp_path}/alias"})

    _settings, source = read_settings(variables, "j", "torchrun")

    assert set(source.files) == {"train.py", "a/.env", ".env.example", "site.env"}
    assert "may hold secrets: .env, .env.local, keys.env, b/.env" in source.summary
    assert ".env" in survey(tmp_path, "!.env").files
