"""The command that Docker gets, for hardware that the lab lacks."""

import sys

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.image import Image, Lookup
from ansible_collections.muster.train.plugins.module_utils._job.model import Launch, Member, Refusal
from ansible_collections.muster.train.plugins.module_utils._job.plan import Site, plan_node
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.module_utils._runtimes import docker
from ansible_collections.muster.train.plugins.module_utils._runtimes.base import Starter


@pytest.fixture
def make_plan(tmp_path, monkeypatch):
    (tmp_path / "docker").symlink_to(sys.executable)
    monkeypatch.setattr(docker, "_RDMA_DEVICES", str(tmp_path / "infiniband"))

    def make(*, has_gpus=True, **fields):
        image = Image("sha256:1", has_gpus=has_gpus, lookups={"python3": Lookup("/bin/python3")})
        site = Site("n", "/home/ada", 1000, {"PATH": str(tmp_path)}, image=image)
        settings = Settings("job", command=("x",), image="i", runtime="docker", **fields)
        return plan_node(settings, Launch("l", "l", "ada", 1, (Member("n", "127.0.0.1", "lo", 1),), 1, 2), site, 1)

    return make


def argv(plan):
    return docker.Docker().wrap([Starter("s", ("/bin/x",))], plan, plan.folder)[0].argv


def test_the_defaults_are_those_for_training(make_plan, tmp_path):
    expected = {"--gpus=all", "--ulimit=stack=67108864", "--ulimit=memlock=-1", "--security-opt=seccomp=unconfined"}
    assert expected <= set(argv(make_plan()))
    assert not [
        word for word in argv(make_plan(has_gpus=False, ulimits={})) if word.startswith(("--gp", "--ul", "--dev"))
    ]
    (tmp_path / "infiniband").mkdir()
    assert f"--device={tmp_path}/infiniband" in argv(make_plan())


def test_listed_gpus_are_quoted_for_docker_and_numbered_anew_inside(make_plan):
    plan = make_plan(gpus=("2", "5"))
    assert '--gpus="device=2,5"' in argv(plan)
    assert docker.Docker().environ(plan)["CUDA_VISIBLE_DEVICES"] == "0,1"


@pytest.mark.parametrize(
    ("given", "replaced"),
    [
        ("--net bridge", "--network=host"),
        ("--init=false", "--init"),
        ("--security-opt seccomp:/p.json", "--security-opt=seccomp=unconfined"),
        ("--ulimit memlock=1", "--ulimit=memlock=-1"),
        ("--device nvidia.com/gpu=all", "--gpus=all"),
        ("--security-opt label=disable", None),
        ("--shm-size=1g", None),
    ],
)
def test_an_option_replaces_its_like_and_no_other(make_plan, given, replaced):
    dropped = set(argv(make_plan())) - set(argv(make_plan(runtime_args=tuple(given.split()))))
    assert {word for word in dropped if not word.startswith("--name=")} == {replaced} - {None}


def test_no_variable_is_on_the_command_line(make_plan):
    assert "sesame" not in " ".join(argv(make_plan(env={"WORD": "sesame"})))


def test_a_done_file_that_only_the_container_sees_is_refused(make_plan):
    plan = make_plan(done_file="/data/sub/done", mounts=("/raid/a b:/data",))
    assert plan.done_file == "/raid/a b/sub/done"
    plan = make_plan(done_file="/database/done", mounts=("/raid:/data",))
    with pytest.raises(Refusal, match="job_done_file"):
        docker.Docker().check(plan, plan.folder, check_mode=True)
