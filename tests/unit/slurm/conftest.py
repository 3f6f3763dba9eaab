import pytest

from ansible_collections.muster.train.plugins.module_utils._backends.slurm.submission import Submission
from ansible_collections.muster.train.plugins.module_utils._job.folder import JobFolder
from ansible_collections.muster.train.plugins.module_utils._job.model import Launch, Member
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings


@pytest.fixture(scope="session")
def submission():
    def make(root="/home/ada/.local/state/muster/jobs/run1/login", command=("train.py", "--lr", "3e-4"), **options):
        settings = Settings("run1", backend="slurm", command=command, options=options)
        launch = Launch("0123456789ab", "0123456789ab", "ada", 1, (Member("login", "", "", 1),), 0, 0)
        return Submission(settings, launch, JobFolder(root, root), f"{root}/code-00c0ffee", "/usr/bin/python3")

    return make
