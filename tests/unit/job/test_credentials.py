"""Credentials that the user has not marked as secrets."""

import pytest

from ansible_collections.muster.train.plugins.module_utils._job import credentials
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.plugin_utils._launch.settings import read_secrets, read_settings
from ansible_collections.muster.train.plugins.plugin_utils._variables.reader import Variables

MARKED = """HF_TOKEN HUGGING_FACE_HUB_TOKEN hf_token TOKEN WANDB_API_KEY WANDB_KEY OPENAI_APIKEY AWS_SECRET_ACCESS_KEY
AWS_ACCESS_KEY_ID AWS_SESSION_TOKEN PGPASSWORD DB_PASSWD GITHUB_PAT AZURE_CLIENT_SECRET NGROK_AUTHTOKEN HF_TOKEN_WRITE
AZURE_STORAGE_CONNECTION_STRING SLACK_WEBHOOK_URL MLFLOW_TRACKING_PASSWORD accessToken API_KEY_2"""
PLAIN = """MAX_TOKENS TOKENIZERS_PARALLELISM HF_TOKEN_PATH EOS_TOKEN PAD_TOKEN BYTES_PER_TOKEN TOKEN_BUDGET SORT_KEY
PATH COMPAT WANDB_PROJECT PASSWORD_FILE NCCL_IB_PKEY OLDPWD SECRETS_DIR"""


@pytest.mark.parametrize("name", MARKED.split())
def test_a_name_marks_a_credential(name):
    assert credentials.is_credential(name, "abc123xyz")


@pytest.mark.parametrize("name", PLAIN.split())
def test_a_name_that_only_looks_like_one_does_not(name):
    assert not credentials.is_credential(name, "abc123xyz")


def test_a_switch_or_a_file_is_no_credential_and_a_password_in_an_address_is():
    assert not credentials.is_credential("HF_HUB_DISABLE_IMPLICIT_TOKEN", "1")
    assert not credentials.is_credential("GOOGLE_APPLICATION_CREDENTIALS", "/etc/keys/train.json")
    assert credentials.is_credential("MLFLOW_TRACKING_URI", "https://ada:hunter22@localhost/")
    assert "hunter22" in credentials.to_mask({"URI": "https://ada:hunter22@localhost/"}, {})


def test_credentials_of_the_environment_become_secrets_and_leave_the_settings():
    variables = Variables(
        {
            "job_command": "t.py",
            "job_env": {"HF_TOKEN": "hf_own", "MAX_TOKENS": "512", "HUB_TOKEN": "@{SITE_TOKEN}"},
            "job_cluster_env": {"HF_TOKEN": "hf_site", "WANDB_API_KEY": "w123"},
        }
    )
    settings, _source = read_settings(variables, "j", "torchrun")
    assert read_secrets(variables) == {"HF_TOKEN": "hf_own", "WANDB_API_KEY": "w123"}
    assert settings.secret_env == ("HF_TOKEN", "WANDB_API_KEY")
    assert settings.env == {"MAX_TOKENS": "512", "HUB_TOKEN": "@{SITE_TOKEN}"}
    assert "hf_" not in repr(settings)
    assert "w123" not in repr(settings)


def test_a_job_of_the_last_release_with_a_token_in_its_record_is_the_same_job():
    recorded = Settings("j", env={"HF_TOKEN": "hf_old"})
    assert recorded.differences(Settings("j", secret_env=("HF_TOKEN",))) == []


def test_differences_show_no_credential():
    before = Settings("j", command=("t.py", "--api-key", "k111"), setup=("export HF_TOKEN=hf_111",))
    after = Settings("j", command=("t.py", "--hub_token=k222"), setup=("export HF_TOKEN='hf 222'",))
    shown = "\n".join(before.differences(after))
    assert "job_command" in shown
    assert "job_setup" in shown
    assert "111" not in shown
    assert "222" not in shown


def test_text_keeps_what_is_no_credential():
    text = "t.py --max-tokens 9 --token-budget=3 --use_auth_token --lr 1 --pad_token=<pad>"
    assert credentials.hidden(text) == text
    assert credentials.hidden("a=b=c --token abc x") == "a=b=c --token ******** x"
