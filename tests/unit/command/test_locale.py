"""The command in the locales of cron, containers and old machines."""

import re

import pytest


@pytest.mark.parametrize(
    "locale", [{"LC_ALL": "C"}, {}, {"LANG": "xx_XX.UTF-8"}, {"LC_ALL": "xx_XX"}, {"LC_CTYPE": "C", "PYTHONUTF8": "0"}]
)
def test_the_command_works_in_any_locale_and_ssh_gets_that_locale_unchanged(project, locale):
    project.inventory(a={})
    del project.environment["LC_ALL"]
    project.environment |= locale

    assert "echo crème" in project.muster("run", "--check", "--launcher=direct", "--", "echo", "crème").replace("'", "")
    passed = dict(re.findall(r"^(LANG|LC_\w+)=(.*)", (project.folder / "ssh.env").read_text(), re.MULTILINE))
    assert passed == {name: value for name, value in locale.items() if name != "PYTHONUTF8"}


def test_a_rank_gets_its_text_and_the_users_locale_where_python_would_read_ascii(project):
    project.environment |= {"LC_ALL": "C", "PYTHONUTF8": "0"}
    assert "] C crème" in project.muster("run", "--launcher=direct", "--", "sh", "-c", 'echo "$LC_ALL" crème')
