"""One name must mean one image on all nodes."""

from dataclasses import replace

import pytest

from ansible_collections.muster.train.plugins.module_utils._agent.admission import admit
from ansible_collections.muster.train.plugins.module_utils._agent.model import Probe, Request
from ansible_collections.muster.train.plugins.module_utils._job.addressing import Address, Candidate
from ansible_collections.muster.train.plugins.module_utils._job.image import Image
from ansible_collections.muster.train.plugins.module_utils._job.model import Refusal
from ansible_collections.muster.train.plugins.module_utils._job.record import NodeView
from ansible_collections.muster.train.plugins.module_utils._job.roster import Hello
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings


def launch(*images, spares=()):
    """Each image is a name and what a node has under it."""
    base = Settings("run", "torchrun", command=("train.py",), options={"job_self_heal": bool(spares)})
    probes = []
    for number, (name, identity) in enumerate(images, 1):
        host = f"node{number}"
        hello = Hello(Candidate(host, (Address("eth0", f"10.0.0.{number}", 24),), host))
        probes.append(Probe(NodeView(host), replace(base, image=name), hello=hello, image=Image(name, identity)))
    return admit(probes, Request("new", "ada", spares=spares))


def test_nodes_with_different_images_under_one_name_are_refused():
    with pytest.raises(Refusal, match="the image app:latest is not the same there as on node1") as refusal:
        launch(("app:latest", "old"), ("app:latest", "new"))
    assert refusal.value.cause.host == "node2"


@pytest.mark.parametrize("names", [("app:x86", "app:arm"), ("app@sha256:1", "app@sha256:1")])
def test_images_may_differ_under_names_of_their_own_or_under_a_digest(names):
    assert launch(*zip(names, ("x86", "arm"), strict=True)).starts


def test_a_spare_with_another_image_is_left_out():
    plan = launch(("app", "new"), ("app", "new"), ("app", "old"), ("app", "new"), spares=("node3", "node4"))
    assert [peer.host for peer in plan.launch.standbys] == ["node1", "node2", "node4"]
