"""mpirun's files, when a restart finds that an address has changed."""

import os
from dataclasses import replace

from ansible_collections.muster.train.plugins.module_utils._job.folder import JobFolder
from ansible_collections.muster.train.plugins.module_utils._job.model import Launch, Member
from ansible_collections.muster.train.plugins.module_utils._job.plan import Site, plan_node
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._launchers.mpirun import Mpirun
from ansible_collections.muster.train.plugins.module_utils._runtimes.base import Runtime


def test_the_master_learns_the_new_address_and_keeps_the_key_that_the_workers_have(tmp_path):
    def equip(launch):
        plan = plan_node(Settings("job", "mpirun", ("true",)), launch, Site("n0", str(tmp_path), os.getuid(), {}), 1)
        return Mpirun(plan, JobFolder(str(tmp_path), str(tmp_path)), Runtime()).equip()

    master, worker = Member("n0", "127.0.0.1", "lo", 1), Member("n1", "127.0.0.2", "lo", 1)
    first = equip(Launch("l", "l", "ada", 1, (master, worker), 1, 2))
    second = equip(replace(first, members=(master, replace(worker, address="127.0.0.3"))))

    assert first.public_key.startswith("ssh-ed25519")
    assert second.public_key == first.public_key
    for name in ("config", "muster-agent"):
        text = (tmp_path / "mpi" / name).read_text()
        assert ("127.0.0.2" in text, "127.0.0.3" in text) == (False, True)
