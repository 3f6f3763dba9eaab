"""Imports are most of what a short verb costs, so none pays for another's code."""

import re

OF_OTHER_VERBS = (
    r"^rich\b|^muster_train\._follow|\._flows\.(launch|heal|logs|clean|fetch|report|preflight)$"
    r"|\._agent\.(check|claim|placement)|\._launchers\.|\._keeper\.(keeper|ranks)|\._backends\.slurm\.backend"
)


def test_ps_imports_nothing_that_only_other_verbs_need(project):
    project.inventory(a={"ansible_host": "127.0.0.1"})

    said = project.run(project.tools / "python", "-v", "-m", "muster_train", "ps", "--timeout=100")

    imported = set(re.findall(r"^import '(\S+)'", said, re.MULTILINE))
    assert "muster_train._overview" in imported
    assert [name for name in imported if re.search(OF_OTHER_VERBS, name)] == []
