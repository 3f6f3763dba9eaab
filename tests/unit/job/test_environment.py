"""Which source wins where several set the same environment variable."""

from dataclasses import replace
from itertools import pairwise

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.addressing import Address
from ansible_collections.muster.train.plugins.module_utils._job.environment import SOURCES, environment
from ansible_collections.muster.train.plugins.module_utils._job.image import Image
from ansible_collections.muster.train.plugins.module_utils._job.model import Launch, Member, Refusal
from ansible_collections.muster.train.plugins.module_utils._job.plan import Site, plan_node
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._launchers.registry import engine_for
from ansible_collections.muster.train.plugins.module_utils._node import nccl, network

LAUNCH = Launch("l", "l", "ada", 1, (Member("n", "10.0.0.1", "eth0", 1),), 1, 2)
SITE = Site("n", "/home/ada", 1000, {})


def rank_environ(site=SITE, launcher=None, **fields):
    plan = plan_node(Settings("run", command=("x",), **fields), LAUNCH, site, 1)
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


def test_job_env_adds_to_the_clusters_variables_and_may_use_them():
    options = {"job_cluster_env": {"A": "cluster", "DATA": "/data"}}
    environ = rank_environ(options=options, env={"A": "job", "SET": "@{DATA}/set"})
    assert (environ["A"], environ["DATA"], environ["SET"]) == ("job", "/data", "/data/set")


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (None, None),
        ("mlx5_1", "=mlx5_1"),
        ("mlx5_0:1,mlx5_1", "=mlx5_0:1,mlx5_1"),
        ("mlx5", "mlx5"),
        ("^mlx5_2", "^mlx5_2"),
    ],
)
def test_the_infiniband_profile_pins_no_adapter_and_takes_a_whole_name_as_whole(given, wanted):
    environ = rank_environ(env_profiles=("infiniband", "efa"), options={"infiniband_adapter": given} if given else {})
    assert (environ.get("NCCL_IB_HCA"), environ.get("FI_EFA_USE_DEVICE_RDMA")) == (wanted, None)


def test_nccls_own_file_and_ip_over_infiniband_beat_the_jobs_network(tmp_path, monkeypatch):
    monkeypatch.setattr(network, "addresses", lambda: (Address("ibp1s0", "10.1.0.1", 16),))
    assert nccl.site_choice({}, str(tmp_path)) == {"NCCL_SOCKET_IFNAME": "ib"}
    (tmp_path / ".nccl.conf").write_bytes(b"# ours\r\nNCCL_SOCKET_IFNAME=bond1\r\n")
    site = replace(SITE, environ=nccl.site_choice({}, str(tmp_path)))
    assert rank_environ(site, site.environ)["NCCL_SOCKET_IFNAME"] == "bond1"
    assert rank_environ(site, site.environ, network="eth0")["NCCL_SOCKET_IFNAME"] == "=eth0"


def test_nccl_prints_its_warnings_unless_its_own_file_sets_a_level(tmp_path):
    assert nccl.log_level({}, str(tmp_path)) == {"NCCL_DEBUG": "WARN"}
    (tmp_path / ".nccl.conf").write_text("NCCL_DEBUG_SUBSYS=NET\nNCCL_DEBUG=INFO\n")
    assert nccl.log_level({}, str(tmp_path)) == {"NCCL_DEBUG": "INFO"}


def torchrun(*args, **options):
    settings = Settings("run", command=("x",), options={"torchrun_args": list(args), **options})
    plan = plan_node(settings, LAUNCH, SITE, 1)
    engine = engine_for(plan, plan.folder)
    engine.launcher = ("torchrun",)
    return engine


def test_the_users_torchrun_options_join_ours():
    argv = torchrun("--rdzv-conf", "join_timeout=9", torchrun_rendezvous="c10d").starters()[0].argv
    assert [word for word in argv if "conf" in word][-1] == "--rdzv_conf=join_timeout=9,is_host=1"
    given = {"RANK": "1", "CUDA_VISIBLE_DEVICES": "5"}
    assert torchrun("--virtual-local-rank").rank_environ(given)["CUDA_VISIBLE_DEVICES"] == "5"
    with pytest.raises(Refusal, match="not an address of this node"):
        torchrun("--local_addr=192.0.2.1").check(check_mode=True)
