"""Groups a run's failures by what their top suspects have in common."""

from collections import defaultdict
from collections.abc import Iterable

from everyrun.diagnosis.results import NO_CAUSE, Cause, Diagnosis


def group_causes(diagnoses: Iterable[Diagnosis]) -> list[Cause]:
    """The commonest first. Passed trials are left out, and so are unflagged unscored ones."""
    groups: defaultdict[str, list[Diagnosis]] = defaultdict(list)
    for diagnosis in diagnoses:
        if diagnosis.outcome == "failed" or (diagnosis.outcome == "unscored" and diagnosis.flagged):
            title = diagnosis.suspects[0].cause if diagnosis.suspects else NO_CAUSE
            groups[title].append(diagnosis)
    causes = []
    for title, members in groups.items():
        example = min(members, key=lambda diagnosis: len(diagnosis.marks))  # The quickest to read.
        causes.append(Cause(title, example.category, [member.key for member in members], example))
    return sorted(causes, key=lambda cause: -cause.count)
