"""Gives every imported trial a key of its own, and builds the run and the plan that they fill."""

import unicodedata
from collections import Counter, defaultdict
from dataclasses import replace
from itertools import takewhile

from everyrun.records import InputError, Planned, Run, RunOptions, Trial, Usage, add_by_role
from everyrun.traces.format import ImportedTrial

_SUITE = "imported"
"""For sources that do not name theirs."""

_Task = tuple[str, str, str]


def name_tasks(found: list[ImportedTrial], stems: list[str]) -> None:
    """Name each trial that has no task after its file, with a number if they open differently.

    Unrelated conversations must not count as repeats of one task, or pass^k would be wrong.
    """
    openings: defaultdict[str, dict[tuple[str, ...], int]] = defaultdict(dict)
    unnamed = []
    for entry, stem in zip(found, stems, strict=True):
        if not entry.trial.task:
            position = openings[stem].setdefault(_opening(entry.trial), len(openings[stem]) + 1)
            unnamed.append((entry.trial, stem, position))
    for trial, stem, position in unnamed:
        trial.task = stem if len(openings[stem]) == 1 else f"{stem}-{position}"
    for entry in found:
        trial = entry.trial
        trial.suite, trial.task = _storable(trial.suite or _SUITE), _storable(trial.task)


def _opening(trial: Trial) -> tuple[str, ...]:
    """Everything up to the agent's first answer to the user."""
    asked = next((i for i, step in enumerate(trial.steps) if step.role == "user"), len(trial.steps))
    request = takewhile(lambda step: step.role != "assistant", trial.steps[asked:])
    return tuple(step.text for step in [*trial.steps[:asked], *request])


def _storable(name: str) -> str:
    """With its accents composed, since a file name from macOS has them apart."""
    return unicodedata.normalize("NFC", name).encode(errors="backslashreplace").decode()


def number_trials(found: list[ImportedTrial], intended: list[Planned]) -> list[Planned]:
    """Sets each trial's number. Trials of one task from several sources follow one another.

    The plan also has room for the trials that the sources `intended`.
    """
    wanted: Counter[_Task] = Counter()
    for row in intended:
        wanted[_storable(row.suite or _SUITE), _storable(row.task), row.variant] += row.trials
    plan: dict[_Task, Planned] = {}
    by_task: defaultdict[_Task, list[ImportedTrial]] = defaultdict(list)
    for entry in _place_exported(found, plan):
        by_task[entry.trial.key[:3]].append(entry)
    most = max([*map(len, by_task.values()), *wanted.values()], default=0)
    for (suite, task, variant), entries in by_task.items():
        numbers = _numbers(entries, most)
        count = max(max(numbers) + 1, wanted.pop((suite, task, variant), 0))
        first = _reserve(plan, Planned(suite, task, count, variant))
        for entry, number in zip(entries, numbers, strict=True):
            entry.trial.number = first + number
            if entry.number not in (None, entry.trial.number):
                entry.trial.metadata["source_trial"] = entry.number
    for (suite, task, variant), count in wanted.items():
        _reserve(plan, Planned(suite, task, count, variant))
    return list(plan.values())


def _reserve(plan: dict[_Task, Planned], wanted: Planned) -> int:
    """Adds trials to the plan, and returns the number of the first."""
    key = (wanted.suite, wanted.task, wanted.variant)
    before = plan.get(key, replace(wanted, trials=0))
    digest = wanted.digest if wanted.digest == before.digest else None
    plan[key] = replace(wanted, trials=before.trials + wanted.trials, digest=digest)
    return before.trials


def _place_exported(found: list[ImportedTrial], plan: dict[_Task, Planned]) -> list[ImportedTrial]:
    """An exported run keeps its own plan, missing trials included. Returns the other trials."""
    slots: dict[str | None, dict[_Task, range]] = {}
    taken: set[tuple[_Task, int]] = set()
    others = []
    for entry in found:
        if entry.run is not None:
            slots[entry.run_id] = {}
            for planned in entry.run.plan:
                first = _reserve(plan, planned)
                key = (planned.suite, planned.task, planned.variant)
                slots[entry.run_id][key] = range(first, first + planned.trials)
        task, number = entry.trial.key[:3], entry.number
        free = slots.get(entry.run_id, {}).get(task, range(0))
        if number is None or number >= len(free) or (task, free[number]) in taken:
            others.append(entry)
        else:
            entry.trial.number = free[number]
            taken.add((task, free[number]))
    return others


def _numbers(entries: list[ImportedTrial], most: int) -> list[int]:
    """The source's numbers if they are distinct and could be trial numbers, else 0, 1, 2...

    A gap is a missing trial only if some task has that many: AgentRx numbers runs across tasks.
    """
    stated = {entry.number for entry in entries if entry.number is not None}
    numbers = [entry.number or 0 for entry in entries]
    if len(stated) == len(entries) and max(stated) < most:
        return numbers
    files: dict[str, int] = {}
    order = [
        (files.setdefault(str(entry.trial.metadata.get("file")), len(files)), number, index)
        for index, (entry, number) in enumerate(zip(entries, numbers, strict=True))
    ]
    for rank, (_, _, index) in enumerate(sorted(order)):
        numbers[index] = rank
    return numbers


def describe_run(found: list[ImportedTrial], plan: list[Planned], source: str) -> Run:
    """The run that the imported trials belong to."""
    exported = [entry.run for entry in found if entry.run is not None]
    if len(exported) == 1 and exported[0].plan == plan:
        run = exported[0]
    else:
        _refuse_repeats(found, exported)
        run = _combined(found, exported, plan)
    scripted = any(entry.scripted for entry in found) or any(run.scripted for run in exported)
    # One of everyrun's own trials that has no usage spent nothing, and not an unknown amount.
    ours = {each.id: each for each in exported if each.origin != "import"}
    for entry in found:
        if (own := ours.get(entry.run_id or "")) and not own.scripted and not entry.trial.usage:
            entry.trial.spend("agent", Usage())
        if own and entry.trial.outcome == "passed":  # Also from before harm was recorded.
            entry.trial.harmful = False
    return replace(
        run, id="", created_at="", origin="import", source=source, scripted=scripted, directory=None
    )


def _refuse_repeats(found: list[ImportedTrial], exported: list[Run]) -> None:
    """Forks and replays repeat other trials, so beside any they would count as new ones."""
    is_mixed = exported[1:] or len({entry.run_id for entry in found}) > 1
    for run in exported if is_mixed else ():
        if run.parent or run.options.replay:
            raise InputError(
                f"run {run.id} is {'of forks' if run.parent else 'a replay'}, whose trials cannot "
                "be counted together with others. Give its export by itself."
            )


def _combined(found: list[ImportedTrial], exported: list[Run], plan: list[Planned]) -> Run:
    models = sorted({entry.model for entry in found if entry.model})
    warnings = [warning for run in exported for warning in run.warnings]
    warnings += dict.fromkeys(entry.caveat for entry in found if entry.caveat)
    if len(models) > 1:
        warnings.append(f"The figures mix trials of several models: {', '.join(models)}.")
    shared = exported[0].options if exported else RunOptions()
    options = replace(
        shared if all(run.options == shared for run in exported) else RunOptions(),
        model=models[0] if len(models) == 1 else None,
        trials=max(planned.trials for planned in plan),
        # One run that stopped early biases the usual formulas for all of them.
        stop_early=any(run.options.stop_early for run in exported),
    )
    retried = [entry.trial for entry in found if entry.run_id is None]
    spent = [attempt.usage for trial in retried for attempt in trial.attempts]
    discarded = add_by_role([*(run.discarded_usage for run in exported), *spent])
    run = Run(options=options, plan=plan, discarded_usage=discarded, warnings=warnings)
    return replace(run, parent=exported[0].parent) if exported else run
