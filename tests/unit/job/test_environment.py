"""Which source wins where several set the same environment variable."""

from dataclasses import replace
from itertools import pairwise

import pytest

from ansible_collections.muster.train.plugins.module_utils._engines.registry import engine_for
from ansible_collections.muster.train.plugins.module_utils._job.environment import SOURCES, environment
from ansible_collections.muster.train.plugins.module_utils._job.image import Image
from ansible_collections.muster.train.plugins.module_utils._job.model import Launch, Member
from ansible_collections.muster.train.plugins.module_utils._job.plan import Site, plan_node
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings

LAUNCH = Launch("l", "l", "ada", 1, (Member("n", "10.0.0.1", "eth0", 1),), 1, 2)
SITE = Site("n", "/home/ada", 1000, {})


def rank_environ(site=SITE, launcher=None, **fields):
    plan = plan_node(Settings("run", "torchrun", command=("x",), **fields), LAUNCH, site, 1)
    return engine_for(plan, plan.folder).rank_environ({"RANK": "0", **(launcher or {})})


@pytest.mark.parametrize(("weak", "strong"), list(pairwise(SOURCES)))
def test_the_order_of_the_arguments_makes_no_difference(weak, strong):
    assert environment(**{strong: {"A": "strong"}, weak: {"A": "weak", "B": "kept"}}) == {"A": "strong", "B": "kept"}


def test_an_unknown_source_is_an_error():
    with pytest.raises(ValueError, match="not in"):
        environment(job_evn={})


def test_a_profile_beats_the_launcher_job_env_beats_that_and_the_engine_beats_job_env():
    given = {"launcher": {"NCCL_DEBUG": "launcher"}}
    assert rank_environ(**given)["NCCL_DEBUG"] == "launcher"
    given["env_profiles"] = ("debug",)
    assert rank_environ(**given)["NCCL_DEBUG"] == "INFO"
    given["env"] = {"NCCL_DEBUG": "mine"}
    assert rank_environ(**given)["NCCL_DEBUG"] == "mine"
    assert rank_environ(replace(SITE, engine_env={"NCCL_DEBUG": "config"}), **given)["NCCL_DEBUG"] == "config"


def test_the_job_keeps_its_name_and_the_launcher_its_rendezvous():
    environ = rank_environ(replace(SITE, engine_env={"MUSTER_JOB": "other"}), {"MASTER_PORT": "7"})
    assert (environ["MUSTER_JOB"], environ["MASTER_PORT"], environ["MASTER_ADDR"]) == ("run", "7", "10.0.0.1")


def test_in_a_container_the_images_venv_beats_job_setup_and_job_env_beats_both():
    exported = dict.fromkeys(("A", "B", "C", "PYTHONNOUSERSITE"), "setup")
    image = Image("i", environ={"B": "image", "C": "image"})
    site = replace(SITE, environ=exported, exported=tuple(exported), image=image)
    environ = rank_environ(site, image="i", runtime="apptainer", env={"C": "mine"})
    assert [environ[name] for name in exported] == ["setup", "image", "mine", "setup"]
