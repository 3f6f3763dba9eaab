"""The tuned run of the shuffle benchmark, on a kernel that can be tuned."""

import json
import uuid

from tools.lab.waiting import until

# Its "time" is the limit that the rank itself finds. It waits while there is a file `hold` in the home.
RANK = """#!/bin/sh
if [ -e hold ]; then touch held; while [ -e hold ]; do sleep 1; done; fi
echo "means: $(cat /proc/sys/net/core/rmem_max) s | local throughput: 1 B/s | global throughput: 1 B/s"
"""
LIMITS = "sysctl -n net.core.rmem_max net.core.wmem_max"


def test_only_the_tuned_run_is_tuned_also_after_an_interrupted_one(guest, tmp_path):
    before, tuned = guest.run(LIMITS).split(), ["134217728"] * 2
    guest.write("rank.sh", RANK, "admin")
    guest.run("rm -f held; touch hold", "admin")
    job = {"job_name": f"job-{uuid.uuid4().hex[:8]}", "job_command": "./rank.sh", "binder_enabled": False}
    with guest.playing("shuffle_bench", shuffle_transports="tcp_tuned", **job):
        until(lambda: guest.ssh("test -e held", "admin").returncode == 0, 240)
    guest.run("rm hold", "admin")
    assert guest.run(LIMITS).split() == tuned != before

    result = tmp_path / "result.json"
    guest.play("shuffle_bench", shuffle_transports="tcp,tcp_tuned", job_result_file=str(result), **job)
    rows = json.loads(result.read_text())["comparison"]
    assert [list(row["limits"]["guest"].values()) for row in rows] == [before, tuned]
    assert [(row["seconds"], row["notes"]) for row in rows] == [(int(before[0]), []), (int(tuned[0]), [])]
    assert guest.run(LIMITS).split() == before
