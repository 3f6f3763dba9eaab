"""Each use of Ansible's internals, in a real play on this machine. A test here fails when Ansible changes one."""

import json
import os
import re
from collections import Counter
from pathlib import Path

import pytest

from tools.lab.lab import ROOT

WHERE_STDIN_IS = "connect().run('readlink /proc/self/fd/0; cat', b'secret')[1].split('\\n')[-2:]"


def probe(expression, **keywords):
    return {"probe": {"expression": expression}, **keywords}


def test_a_fork_knows_the_task_as_another_host_would_run_it(play):
    theirs = "(b := task.bind('b')).options, b.check_mode, b.no_log, (c := connection.TaskConnection(b.action, 'b'))"
    own = {"own": "{{ inventory_hostname }}-{{ item }}", "gone": "{{ omit }}"}
    task = {"probe": {"expression": f"{theirs}.environment(), c._connection.become is not None", **own}, "loop": [7]}
    task |= {"become": "{{ inventory_hostname == 'b' }}", "check_mode": True, "run_once": True}
    block = {"block": [task], "environment": {"A": "{{ inventory_hostname }}"}, "module_defaults": {"probe": {"d": 1}}}
    ((options, *keywords),) = play(block, hosts="a,b")
    assert (options["own"], options["d"], "gone" in options) == ("b-7", 1, False)
    assert keywords == [True, False, "A=b", True]


def test_a_fork_knows_the_hosts_that_run_its_task(play, tmp_path):
    inner = probe("task.hosts, task.forked_hosts", when="inventory_hostname != 'b'")
    (tmp_path / "inner.yml").write_text(json.dumps([inner, {**inner, "run_once": True}]))
    seen = play({"include_tasks": "inner.yml", "when": "inventory_hostname != 'c'"}, hosts="all", inventory="a,b,c,d")
    assert seen == [*2 * [[["a", "d"], ["a", "d"]]], [["a", "d"], []]]


@pytest.mark.parametrize("forks", [1, 3])
def test_one_fork_works_for_all_in_each_round_of_a_loop(play, forks):
    work = "scratch.shared(task.id, task.host, task.forked_hosts, lambda: __import__('uuid').uuid4().hex)"
    seen = play(probe(work, loop=[1, 2]), hosts="all", options=["-f", str(forks)])
    assert list(Counter(seen).values()) == [3, 3]


def test_a_host_that_stays_silent_gets_no_second_command(play, tmp_path):
    os.mkfifo(tmp_path / "hung")
    ask = "[silent(c, 'echo >>asked; cat hung') for c in 2 * [connect()]] + [Path('hung').write_text('')]"
    assert play(probe(ask)) == [["silent", "silent", 0]]
    assert (tmp_path / "asked").read_text() == "\n"


def test_the_hosts_of_a_job_follow_patterns_and_the_limit(play):
    options = ["-e", "job_hosts=d:all,!a", "--limit", "!b"]
    hosts = "{{ query('muster.train.hosts', 'master') }}"
    task = probe("variables.get('ansible_play_hosts_all', list)", run_once=True)
    assert play(task, options=options, hosts=hosts, inventory="a,b,c,d") == [["d", "c"]]


def test_a_syntax_check_needs_no_inventory(play):
    hosts = "{{ query('muster.train.hosts', 'master') }}"
    assert play(probe("1"), options=["--syntax-check"], hosts=hosts, inventory=None) == []


def test_the_forks_share_a_private_folder_that_goes_with_the_run(play):
    seen = play(
        probe("scratch.link_key('x'), scratch.path_of('x'), scratch.path_of('x').parent.stat()[0]"), hosts="all"
    )
    assert seen == 3 * [[seen[0][0], seen[0][1], 0o40700]]
    assert not Path(seen[0][1]).parent.exists()


def test_a_command_gets_the_tasks_environment_and_gives_its_code_and_output(play):
    run = "connect().run(connect().environment() + ' printenv A; cat >&2; exit 3', b'in')"
    assert play(probe(run, environment={"A": "x y"})) == [[3, "x y\n", "in"]]


def test_a_file_goes_to_the_host_and_comes_back(play, tmp_path):
    copy = "(c := connect(), up := c.upload(Path('ssh')), c.download(up.__enter__(), Path('back').absolute()))[2]"
    play(probe(copy))
    assert (tmp_path / "back").read_text() == (tmp_path / "ssh").read_text()


def test_ssh_gets_keepalives_once_and_a_control_path_of_its_own(play, tmp_path):
    ssh = {"ansible_connection": "ssh", "ansible_port": 7, "ansible_user": "u", "ansible_ssh_extra_args": "-4"}
    look = "connect().run('cat', b'x')[1], connect().login, connect().ssh_port"
    seen = play({"raw": "true", "vars": ssh}, probe(look, vars=ssh, loop=[1, 2]))

    assert seen == 2 * [["x", ["ssh", "-4", "-p", "7", "u@a"], 7]]
    calls = (tmp_path / "ssh.calls").read_text().splitlines()
    assert [call.count("ServerAliveInterval") for call in calls] == [0, 1, 1]
    theirs, *ours = (re.search(r"ControlPath=\S+", call)[0] for call in calls)
    assert theirs != ours[0] == ours[1]


def test_input_is_a_pipe_under_sudo(play):
    ((source, content),) = play(probe(WHERE_STDIN_IS, become=True))
    assert (source[:5], content) == ("pipe:", "secret")


@pytest.mark.parametrize("keywords", [{"become_method": "su"}, {"vars": {"ansible_become_password": "x"}}])
def test_without_standard_input_it_is_a_file_that_is_removed_before_the_command_runs(play, tmp_path, keywords):
    ((source, content),) = play(probe(WHERE_STDIN_IS, become=True, **keywords))
    assert (source.rpartition("/")[2], content) == ("muster-upload (deleted)", "secret")
    assert not list((tmp_path / "remote").iterdir())


def test_nothing_outside_the_package_uses_a_private_attribute_of_ansible():
    private = re.compile(r"\._(templar|loader|play_context|low_level\w+|shell|uuid)\b|(self|action)\._task\.")
    controller = [*ROOT.glob("plugins/action/*.py"), *ROOT.glob("plugins/lookup/*.py")]
    controller += [path for path in ROOT.glob("plugins/plugin_utils/**/*.py") if path.parent.name != "_ansible"]
    assert [path.name for path in controller if private.search(path.read_text())] == []


def test_a_plain_failure_fails_its_task(play):
    failing = {
        "block": [{"muster.train._flow": {"fail_with": "no"}}],
        "rescue": [{"probe": {"expression": "'rescued'"}}],
    }
    assert play(failing) == ["rescued"]


def test_the_names_of_extra_variables_are_known_in_each_form(play, tmp_path):
    (tmp_path / "job.yml").write_text("venv: x")
    options = ["-e", "max_restarts=3 job_name='a b=c'", "-e", '{"gpus": 1}', "-e", "@job.yml"]
    seen = play({"probe": {"expression": "sorted(command_line.extra_names())"}}, options=options)
    assert seen == [["gpus", "job_name", "max_restarts", "venv"]]
