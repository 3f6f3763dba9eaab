"""What the command says at the rough moments: after a crash, about a file that stayed behind, and about flags."""

from tools.lab.waiting import until


def test_logs_show_the_crash_while_the_restart_has_little_to_say(project):
    project.inventory(a={})
    script = '[ $MUSTER_ATTEMPT = 1 ] && echo "the crash" && exit 3; echo loading; touch ~/restarted; exec sleep 300'
    project.muster("run", "--name=j", "--launcher=direct", "--max-restarts=1", "-d", "--", "sh", "-c", script)
    try:
        until((project.folder / "restarted").exists)
        for said in (project.muster("logs", "j"), project.playbook("logs", "-ejob_name=j")):
            assert said.index("] the crash") < said.index("--- attempt 2, after a: rank 0") < said.index("] loading")
    finally:
        project.muster("stop", "j")


def test_a_sweep_without_gpus_waits_for_a_node(project):
    project.inventory(a={})
    project.muster("run", "--name=s", "--launcher=direct", "--sweep=x=1,2", "-d", "--", "sleep", "300")
    try:
        assert "waits for a free node" in until(lambda: (said := project.muster("status", "s")) * ("waits" in said))
    finally:
        project.muster("stop", "s")
