"""The combinations that a launch refuses, from the table `refused` in `meta/variables.yml`. That file explains it."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ...module_utils._job.model import Refusal
from ...module_utils._job.settings import ENGINES, Settings
from .definitions import DEFINITIONS, REFUSED, read_by
from .reader import Variables

_FIELDS = ("launcher", "backend", "workload", "runtime")


@dataclass(frozen=True)
class Combination:
    given: Sequence[str]
    why: str
    remedy: str
    beside: Sequence[str] = ()
    needs: str = ""
    hides: Sequence[str] = ()

    def summary(self, given: str, quote: str = "") -> str:
        """Such as `job_preload does not go with the launcher mpirun`."""
        other = " and ".join(_in_words(term, quote) for term in self.beside or [self.needs])
        return f"{_in_words(given, quote)} {'needs' if self.needs else 'does not go with'} {other}"


COMBINATIONS = [Combination(**row) for row in REFUSED]


def require_compatible(settings: Settings, variables: Variables) -> None:
    """Variables that the job's engine does not read count as unset."""
    terms = {term for each in COMBINATIONS for term in (*each.given, *each.beside, each.needs)}
    given = variables.given(terms.intersection(read_by(settings.engine)))
    facts = {name: value for name, value in given.items() if value != DEFINITIONS[name].default_value}
    facts.update({name: getattr(settings, name) for name in _FIELDS})
    for each in COMBINATIONS:
        if all(_holds(term, facts) for term in each.beside) and not _holds(each.needs, facts):
            for term in (term for term in each.given if _holds(term, facts)):
                raise Refusal(f"{each.summary(term)}: {each.why}", each.remedy)


def refused_by(engine: str) -> set[str]:
    """The variables that no job of this engine can use. They are not options of its module."""
    rows = (each for each in COMBINATIONS if each.beside and all(_holds(it, ENGINES[engine]) for it in each.beside))
    return {name for each in rows for name in (*each.given, *each.hides)}


def _holds(term: str, facts: Mapping[str, Any]) -> bool:
    name, _sign, values = term.partition("=")
    return facts.get(name) in values.split("|") if values else bool(facts.get(name))


def _in_words(term: str, quote: str) -> str:
    name, _sign, values = term.partition("=")
    words = " or ".join(f"{quote}{word}{quote}" for word in (values or name).split("|"))
    return f"the {name} {words}" if values else words
