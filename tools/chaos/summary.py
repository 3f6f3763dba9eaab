"""The counts of a whole run, and whether they pass."""

from collections import Counter
from collections.abc import Sequence

from tools.bench.table import Table
from tools.chaos.checker import Count
from tools.chaos.checkpoints.cases import Moment, SavingCase
from tools.chaos.checkpoints.checker import NOT_WHILE_SAVING, ONLY_WHILE_SAVING
from tools.chaos.checkpoints.layouts import Layout
from tools.chaos.seeds import Kind
from tools.chaos.trial import Trial

RIGHT_HOST = 0.95
HEALED = 0.99


def _counts(trials: Sequence[Trial]) -> Counter[Count]:
    return Counter(finding.count for trial in trials for finding in trial.findings)


def passes(trials: Sequence[Trial]) -> bool:
    counts, judged = _counts(trials), sum(trial.judged for trial in trials)
    wrong, unhealed = counts.pop(Count.WRONG_CAUSE, 0), counts.pop(Count.NOT_HEALED, 0)
    healable = sum(len(trial.injected) for trial in trials if trial.case.heals_itself)
    return judged - wrong >= RIGHT_HOST * judged and healable - unhealed >= HEALED * healable and not counts


def summarise(trials: Sequence[Trial]) -> str:
    counts, kinds = _counts(trials), Counter(kind for trial in trials for kind in trial.injected)
    title = (
        f"{kinds.total()} faults in {len(trials)} jobs: {sum(trial.attempts for trial in trials)} attempts, "
        f"{sum(trial.lines for trial in trials)} log lines and {sum(trial.judged for trial in trials)} causes checked"
    )
    injected = Table("Faults", ("Kind", "Injected"), [(kind, kinds[kind]) for kind in Kind if kinds[kind]])
    ways = Counter(trial.case.way for trial in trials for _kind in trial.injected)
    by_way = Table("Ways to run the job", ("Way", "Faults"), sorted(ways.items()))
    saving = [(trial.case, len(trial.injected)) for trial in trials if isinstance(trial.case, SavingCase)]
    moments = Counter((case.layout, moment) for case, faults in saving for moment in case.moments[:faults])
    rows = [(moment, *(moments[layout, moment] for layout in Layout)) for moment in Moment]
    by_moment = [Table("Moments", ("Moment", *Layout), rows)] if saving else []
    unchecked = NOT_WHILE_SAVING if saving else ONLY_WHILE_SAVING
    found = Table(title, ("Count", "Found"), [(count, counts[count]) for count in Count if count not in unchecked])
    return "\n\n".join(map(str, [injected, by_way, *by_moment, found]))
