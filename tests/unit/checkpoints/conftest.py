"""The real director and caretakers, with a folder for each node's disk. Copies go over loopback."""

import json
from dataclasses import replace

import pytest

from ansible_collections.muster.train.plugins.module_utils._checkpoints.caretaker import Caretaker
from ansible_collections.muster.train.plugins.module_utils._checkpoints.director import Director
from ansible_collections.muster.train.plugins.module_utils._checkpoints.model import Shelf
from ansible_collections.muster.train.plugins.module_utils._checkpoints.roots import Election, roots_of
from ansible_collections.muster.train.plugins.module_utils._checkpoints.scene import Moment
from ansible_collections.muster.train.plugins.module_utils._job.codec import decode, encode
from ansible_collections.muster.train.plugins.module_utils._job.model import Launch, Member
from ansible_collections.muster.train.plugins.module_utils._job.plan import Site, plan_node
from ansible_collections.muster.train.plugins.module_utils._job.settings import Settings


def over_the_link(value):
    return decode(type(value), json.loads(json.dumps(encode(value))))


class Job:
    def __init__(self, disks):
        self._disks, self._caretakers, self.attempt, self._launches = disks, {}, 0, 0
        self.before_errand = lambda _errand: None
        self.before_answer = lambda _host: None
        self.shared = self.has_source = False

    def output(self, host):
        return self._disks / ("shared" if self.shared else host) / "out"

    def source(self, host):
        return self._disks / host / "source"

    def vault(self, host):
        return self.output(host).with_name(".out.muster")

    @property
    def outputs(self):
        return [self.output(host) for host in self.hosts]

    @property
    def status(self):
        return self.director.status

    def launch(self, hosts="abc", name="job", **options):
        """As a user does. Returns the name of the checkpoint that the ranks get."""
        self._origin, self._options, self._name = f"origin{self._launches}", options, name
        return self._start(hosts, heals=0)

    def heal(self, hosts):
        return self._start(hosts, heals=1)

    def restart(self, moment=Moment.CUT):
        self.attempt += 1
        self.director.begin_attempt()
        self._drive(lambda: self.director.prepare(self.attempt, moment, self._shelves, 0))
        resumed = self.status and self.status.resumed
        return resumed and resumed.name.removeprefix("output/")

    def look(self):
        """What the nodes do while the ranks run. Returns the step of the newest checkpoint."""
        for caretaker in self._caretakers.values():
            caretaker.tend()
        self._drive(lambda: self.director.watch(self._shelves, 0))
        self._shelves = {host: replace(shelf, changes=shelf.changes + 1) for host, shelf in self._shelves.items()}
        self._drive(lambda: self.director.watch(self._shelves, 0))
        return self.status.newest and self.status.newest.step

    def finish(self, moment=Moment.SUCCEEDED):
        self._drive(lambda: self.director.finish(moment, self._shelves, 0))
        self.close()

    def close(self):
        while self._caretakers:
            self._caretakers.popitem()[1].leave()

    def _start(self, hosts, heals):
        self.close()
        self._launches += 1
        self.hosts, members = hosts, tuple(Member(host, "127.0.0.1", "lo", 1) for host in hosts)
        launch = Launch(f"l{self._launches}", self._origin, "ada", self.attempt + 1, members, 1, 2, heals)
        options = {f"job_{name}": value for name, value in self._options.items()}
        self._plans, elections = {}, {}
        for host in hosts:
            settings = Settings(self._name, command=("true",), output_dir=str(self.output(host)), options=options)
            site = Site(host, str(self._disks / host), 0, {}, source_dir=str(self.source(host)) * self.has_source)
            self._plans[host] = plan = plan_node(settings, launch, site, self.attempt + 1)
            elections[host] = Election(roots_of(plan), launch.id)
            elections[host].run()
        for host, election in elections.items():
            election.tidy()
            self._caretakers[host] = Caretaker(self._plans[host], election.won, f"{self._disks}/{host}/links", "key")
        self.director, self._shelves = Director(settings, launch), dict.fromkeys(hosts, Shelf(is_ready=True))
        return self.restart()

    def _drive(self, turn):
        turn()
        while errand := self.director.errand:
            self.before_errand(errand)
            for host, caretaker in self._caretakers.items():
                self.before_answer(host)
                plan = replace(self._plans[host], attempt=self.attempt)
                answer = over_the_link(caretaker.perform(over_the_link(errand), plan, int))
                self._shelves[host] = replace(self._shelves[host], answered=errand.number, answer=answer)
            turn()


@pytest.fixture
def job(tmp_path):
    job = Job(tmp_path)
    yield job
    job.close()


@pytest.fixture
def other_job(tmp_path):
    job = Job(tmp_path)
    yield job
    job.close()
