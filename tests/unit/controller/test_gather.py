"""What all hosts have registered is read in a time and a space that grow as their number does."""

from dataclasses import replace

import pytest

from ansible_collections.muster.train.plugins.module_utils._job.model import Launch, Member, NodeStatus
from ansible_collections.muster.train.plugins.module_utils._job.record import Machine, NodeView, Record
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings
from ansible_collections.muster.train.plugins.plugin_utils._launch.answers import KEY, Answer, gather, seal


def test_hosts_of_one_launch_share_one_copy_of_its_members():
    members = tuple(Member(f"n{rank}", f"10.0.0.{rank}", "eth0", 8) for rank in range(4))
    settings = Settings("job", env={"launch": "the user's", "members": "too"})

    def answer(host, launch_id):
        launch = Launch(launch_id, "first", "ada", 1, members, 1, 2)
        record = Record(1, 1, launch, settings, Machine(host, "boot"), NodeStatus(host, 0), 0)
        return Answer(host, view=NodeView(host, record=record))

    answers = [answer("n0", "first"), answer("n1", "first"), answer("n2", "first"), answer("n3", "second")]
    hostvars = {each.host: {"seen": {KEY: seal(each)}} for each in answers}
    gathered = gather({"hostvars": hostvars, "ansible_play_hosts_all": list(hostvars)}, ["seen"])

    assert gathered == answers
    assert len({id(each.view.record.launch) for each in gathered}) == 2


@pytest.mark.parametrize("earlier", [{"name": "other"}, {"launch": "old"}])
def test_a_skipped_hosts_answer_from_an_earlier_launch_is_left_out(earlier):
    answers = [Answer(host, "job", launch="new") for host in "ab"]
    hostvars = {each.host: {"seen": {KEY: seal(each)}} for each in (*answers, replace(answers[0], host="c", **earlier))}
    variables = {"hostvars": hostvars, "ansible_play_hosts_all": list(hostvars), "inventory_hostname": "a"}

    assert gather(variables, ["seen"]) == answers
