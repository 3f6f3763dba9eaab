"""Dropping the page cache between trials, on a kernel that may be disturbed. The guest has no Docker, so the series'
driver and the host's server run side by side without a container."""

import re
import shlex

from tools.lab.lab import ROOT

CODE = "/opt/code"
NEEDED = "_trials/*.py _job/*.py _node/__init__.py _node/processes.py"
# It leaves its file in the cache, so the next trial has to read the disk only if that was dropped.
TRIAL = "import resource; open('data', 'rb').read(); print('blocks read:', resource.getrusage(0).ru_inblock)"


def python(statement):
    return f"PYTHONPATH={CODE} python3 -c {shlex.quote(statement)}"


def series(guest, user):
    server = python("from muster_node._trials.caches import main; main()")
    driver = python("from muster_node._trials.driver import main; main()")
    script = f"""cd "$(mktemp -d -p ~)" && head -c 16M /dev/urandom >data
        {server} . >/dev/null 2>&1 & server=$!
        {driver} --count=2 --benchmark=b --system=s --logs=log --results=r --caches=. -- \\
            python3 -c {shlex.quote(TRIAL)} >out
        kill $server; cat log_*"""
    return guest.run(script, user)


def test_the_cache_is_dropped_before_each_trial_and_no_clearing_is_logged_that_did_not_happen(guest):
    package = ROOT / "plugins/module_utils"
    for path in (path for pattern in NEEDED.split() for path in package.glob(pattern)):
        guest.write(f"{CODE}/muster_node/{path.relative_to(package)}", path.read_text())
    permission = python("import os, muster_node._trials.caches as c; c.require_permission(os.environ)")

    guest.run(permission, "admin")
    logs = series(guest, "admin")
    assert logs.count('"key": "cache_clear"') == 2
    assert [int(blocks) * 512 >= 16 << 20 for blocks in re.findall(r"blocks read: (\d+)", logs)] == [True, True]

    assert "may not drop the page cache" in guest.ssh(permission, "plain").stderr
    logs = series(guest, "plain")
    assert (logs.count("cache_clear"), logs.count("the page cache was not dropped: sudo")) == (0, 2)
