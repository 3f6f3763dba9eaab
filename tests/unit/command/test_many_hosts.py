"""What grows with the number of hosts on the controller."""


def test_more_hosts_are_asked_at_once_than_the_login_s_limit_on_open_files_has_room_for(project):
    """Each ssh waits until all have started."""
    project.inventory(**{f"host{number}": {"ansible_host": "127.0.0.1"} for number in range(12)})
    meet = 'touch "$0.$$"; until [ "$(ls "$0".* | wc -l)" -ge 12 ]; do sleep 0.1; done'
    project.ssh.write_text(project.ssh.read_text().replace('echo "$@" >>"$0.calls"; env >"$0.env"', meet))
    ps = [project.tools / "python", "-m", "muster_train", "ps", "--timeout=100"]

    said = project.run("sh", "-c", 'ulimit -Sn 32 && exec "$@"', "sh", *ps)

    assert said.strip() == "No job runs or waits. --all shows those that have ended."
