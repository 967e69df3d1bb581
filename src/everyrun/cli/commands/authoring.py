"""The commands that write tasks from what happened: `accept` and `draft`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from everyrun.cli import flags
from everyrun.cli.output import print_json, print_notice, print_screen, warn

if TYPE_CHECKING:
    from everyrun.authoring.outcomes import Candidates, TrialGroup

_TRIAL = Argument(metavar="TRIAL", min=0, help="Counted from 0.")


def accept(
    name: flags.RunName = "latest",
    task: Annotated[
        str | None, Argument(metavar="TASK", help="An id, family or glob. [default: every draft]")
    ] = None,
    number: Annotated[int | None, _TRIAL] = None,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    leave_out: Annotated[
        list[str] | None,
        Option("--leave-out", metavar="TABLE.COLUMN", help="Any value is right there. Repeatable."),
    ] = None,
    suites: Annotated[list[str] | None, flags.suite(help="If the run's own has moved.")] = None,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """Make the rows that a trial changed its task's expectation."""
    from everyrun.authoring.accept import Acceptance, Acceptor
    from everyrun.engine import load_run
    from everyrun.processes import run_sync
    from everyrun.records import InputError
    from everyrun.report.formatting import count
    from everyrun.report.terminal.authoring import candidates_screen

    if as_json and not yes:
        raise InputError("it cannot show the rows and ask. Add --yes.", "--json")
    acceptor = Acceptor(load_run(name, store=store), suites or ())
    found = run_sync(acceptor.candidates(task, number, leave_out or ()))
    accepted, left = [], {}
    for each in found:
        if not as_json:
            print_screen(candidates_screen(each, number))
        if isinstance(group := _choose(each, number, may_ask=not yes), str):
            left[each.fixture.task.id] = group
        else:
            accepted.append(Acceptance(each.fixture, group))
    warn(dict.fromkeys(text for each in accepted for text in each.warnings))
    if accepted and not yes:
        answer = _ask(f"Make these rows the expectation of {count(len(accepted), 'task')}? [y/N]")
        if answer.lower() not in ("y", "yes"):
            print_notice("Nothing is written. To accept without a question, add --yes.")
            raise Exit(1)
    if accepted:
        acceptor.write(accepted)
    if as_json:
        listed = [
            {"task": each.fixture.task.id, "trials": sorted(each.group.trials)}
            | {"changes": each.group.changes, "left_out": each.group.left_out}
            for each in accepted
        ]
        print_json({"accepted": listed, "not_accepted": left})
    elif accepted:
        print_screen(f"\nAccepted {count(len(accepted), 'task')}.")
    for task_id, why in left.items():
        print_notice(f"not accepted: {task_id}: {why}")
    raise Exit(1 if left else 0)


def _choose(found: "Candidates", number: int | None, *, may_ask: bool) -> "TrialGroup | str":
    """The group to accept, or why there is none. A majority is no evidence of being right."""
    groups = found.groups
    if number is None and groups[1:]:
        question = "Which trial is right? Give its number, or nothing to skip the task:"
        if not (answer := _ask(question) if may_ask else "").isdecimal():
            return (
                "its trials disagree. Name the one that is right, as TRIAL. If they differ in a "
                "column that does not matter, add --leave-out TABLE.COLUMN."
            )
        number = int(answer)
    for group in groups:
        if number is None or number in group.trials:
            return group
    number = min(found.refused, default=0) if number is None else number
    return f"trial {number}: {found.refused.get(number, 'it was not played')}."


def _ask(question: str) -> str:
    print_notice(f"\n{question}")
    return sys.stdin.readline().strip()


@flags.run_options(
    "model", "python", defaults=False, model="Words the user's goal. [default: no model]"
)
def draft(
    source: flags.SourceName,
    task: Annotated[
        str | None, Argument(metavar="TASK", help="A task or session of SOURCE. [default: all]")
    ] = None,
    number: Annotated[int | None, _TRIAL] = None,
    *,
    suite: Annotated[str, flags.suite(help="The suite that it is for.")],
    output: Annotated[Path, flags.output(metavar="FILE", help="A task file to make or add to.")],
    task_id: Annotated[str | None, Option("--id", metavar="ID", help="The new task's id.")] = None,
    mask: Annotated[
        list[str] | None,
        Option("--mask", metavar="REGEX", help="Never write this, nor send it. Repeatable."),
    ] = None,
    given: flags.Given,
    store: flags.StoreFolder = None,
    as_json: flags.AsJson = False,
) -> None:
    """Turn a logged conversation into a task, to be run and then accepted."""
    from everyrun.authoring.draft import draft_tasks, find_conversations
    from everyrun.diagnosis.masking import Masker, credentials_of
    from everyrun.diagnosis.profile import choose_profile
    from everyrun.engine import find_python, open_recorded
    from everyrun.processes import run_sync
    from everyrun.records import RunOptions
    from everyrun.report.terminal.authoring import drafts_screen

    masker = Masker(choose_profile(None, mask or ()).mask)
    recorded, skipped = open_recorded(source, store)
    warn(skipped=skipped)
    conversations = [
        (trial, masker.including(credentials_of(trial)).apply)
        for trial in find_conversations(recorded.trials(), task, number)
    ]
    options = RunOptions(model=given.get("model"), python=find_python(given.get("python")))
    name = Path(recorded.id).name
    result = run_sync(draft_tasks(conversations, name, suite, output, options, task_id))
    if as_json:
        tasks: Any = [{"task": each.id, "missing": each.missing} for each in result.tasks]
        print_json({"file": str(output), "in_suite": result.is_listed, "tasks": tasks})
    else:
        print_screen(drafts_screen(result, suite, output))
    warn(result.warnings)
