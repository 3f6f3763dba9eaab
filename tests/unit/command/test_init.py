"""What a project gets from `muster init`, with no other setting."""

import json


def test_a_new_projects_job_restarts_after_a_crash_and_has_a_stall_timeout(project):
    project.muster("init")
    said = project.muster("run", "--launcher=direct", "--", "sh", "-c", '[ "$MUSTER_ATTEMPT" = 2 ]')

    assert "succeeded, attempt 2" in said
    (record,) = project.folder.glob(".local/state/muster/jobs/*/*/attempt-2/record.json")
    assert json.loads(record.read_text())["settings"]["stall_timeout"] == 2 * 3600
