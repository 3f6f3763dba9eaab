"""Which failed logins are tried again, and how many go through a jump host at once."""

import threading

import pytest

from ansible_collections.muster.train.plugins.plugin_utils._ansible import logins, ssh
from tools.lab.waiting import until

DROPPED = "kex_exchange_identification: read: Connection reset by peer"


@pytest.mark.parametrize(
    ("said", "times", "calls", "status"),
    [
        (DROPPED, 2, 3, 0),
        ("Connection closed by UNKNOWN port 65535", 1, 2, 0),
        (DROPPED, 9, 4, 2),
        ("ada@a: Permission denied (publickey).", 1, 1, 2),
        ("Connection to a closed by remote host.", 1, 1, 2),
    ],
)
def test_only_a_login_that_was_dropped_before_the_command_ran_is_tried_again(project, said, times, calls, status):
    failure = f'[ "$(wc -l <"$0.calls")" -gt {times} ] || {{ cat >/dev/null; echo "{said}" >&2; exit 255; }}\n'
    project.ssh.write_text(project.ssh.read_text().replace("for last", f"{failure}for last"))
    project.inventory(a={})

    project.muster("ps", "--timeout=60", status=status)
    assert len((project.folder / "ssh.calls").read_text().splitlines()) == calls


def test_a_ninth_login_waits_until_another_is_done_but_not_for_its_command(monkeypatch):
    monkeypatch.setattr(logins, "_MOST_SECONDS_IN_A_PLACE", 600)
    begun, opened, end, before = [], set(), threading.Event(), logins.LINE.latest

    def log_in(host):
        logins.log_in(lambda: (begun.append(host), end.wait(60)), is_proxied=True, is_open=lambda: host in opened)

    threads = [threading.Thread(target=log_in, args=[host], daemon=True) for host in range(9)]
    for thread in threads:
        thread.start()
    until(lambda: len(begun) >= 8 and logins.LINE.latest > before)
    assert len(begun) == 8

    opened.add(begun[0])
    until(lambda: len(begun) == 9)
    end.set()
    for thread in threads:
        thread.join()


@pytest.mark.parametrize("mode", [0o700, 0o777, None])
def test_a_socket_goes_to_tmp_only_if_its_folder_there_is_private(monkeypatch, tmp_path, mode):
    monkeypatch.setattr(ssh, "_SHORT_FOLDER", tmp_path / "short")
    if mode:
        (tmp_path / "short").mkdir()
        (tmp_path / "short").chmod(mode)
    else:
        (tmp_path / "short").symlink_to(tmp_path)

    assert bool(ssh._socket_in("/long" * 20, "a")) == (mode == 0o700)
