"""One trial as a readable conversation, and one task as a list of its trials."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from everyrun.credentials import redact
from everyrun.diagnosis import Proof
from everyrun.records import BASE, Check, Diff, Run, Step, Trial
from everyrun.report import formatting
from everyrun.report.formatting import one_line, printable
from everyrun.report.terminal.layout import OUTCOME_STYLES, grid, indented
from everyrun.report.terminal.proof import proof_lines
from everyrun.report.views.model_calls import model_calls
from everyrun.report.views.replay import trial_origin
from everyrun.report.views.task import TaskView
from everyrun.report.views.trial import (
    DiffRow,
    diffs_with_steps,
    failure_label,
    step_views,
    trial_notes,
    trial_spending,
)

_STYLES = {"system": "dim", "user": "bold blue", "assistant": "bold magenta", "tool": "dim"}
_FOLD_AT = {"system": 240, "tool": 600}
_MOST_ROWS = 20
_LOG_CHARACTERS = 4000


def trial_screen(
    run: Run, trial: Trial, *, full: bool = False, proof: Proof | None = None
) -> Group:
    """Long system messages, tool results, logs and lists of rows are folded unless `full`."""
    variant = "" if trial.variant == BASE else f" ({trial.variant})"
    title = Text.assemble(
        (one_line(f"{trial.suite}/{trial.task}"), "bold"),
        f" · trial {trial.number}{one_line(variant)} · {formatting.subject(run)} · ",
        f"{one_line(trial.persona, 40)} user · " if trial.persona else "",
        _outcome(trial),
    )
    conversation = grid("right", "left", "wrap")
    for view in step_views(trial, calls=model_calls(run, trial), parent=run.parent):
        marks = [Text(f"! {one_line(mark.message)}", "yellow") for mark in view.marks]
        speaker = Text(one_line(view.name or view.role, 20), _STYLES[view.step.role])
        calls = [Text(f"model call: {call.spending}", "dim") for _, call in view.calls if full]
        lines = Group(*_step_lines(view.step, full), *marks, *calls)
        if view.starts_fork:
            conversation.add_row(Text(), Text(), Text("The fork starts here.", "bold cyan"))
        conversation.add_row(Text(str(view.number), "dim"), speaker, lines)
    ending = [*_logs(trial, full), *_verdict(trial, full)]
    if proof:
        ending += [Text(), *proof_lines(proof, len(trial.steps))]
    heading = [title, Text(came.text, "dim")] if (came := trial_origin(run, trial)) else [title]
    return Group(*heading, Text(), conversation, Text(), *ending)


def task_screen(run: Run, trials: Sequence[Trial], name: str, store_flag: Sequence[str]) -> Group:
    table = grid("right", "left", "left", "wrap")
    for trial in sorted(trials, key=lambda trial: not trial.harmful):
        variant = Text("" if trial.variant == BASE else one_line(trial.variant))
        table.add_row(
            Text(str(trial.number)), variant, _outcome(trial), Text(one_line(trial.problem or ""))
        )
    task = TaskView(trials)
    lines: list[RenderableType] = [
        Text.assemble(
            (one_line(name), "bold"),
            f" · {formatting.subject(run)} · {task.passed}/{task.graded} passed",
        ),
        Text(),
        indented(table) if trials else Text("None of its trials has been played."),
    ]
    for example in sorted(trials, key=lambda t: (not t.harmful, t.outcome == "passed"))[:1]:
        flag = formatting.variant_flag(example.variant)
        suggested = formatting.command("show", run.id, name, example.number, *flag, *store_flag)
        lines += [Text(), Text.assemble("Look closer: ", (suggested, "cyan"))]
    return Group(*lines)


def _outcome(trial: Trial) -> Text:
    detail = f" ({label})" if (label := failure_label(trial)) else ""
    return Text.assemble((trial.outcome, OUTCOME_STYLES.get(trial.outcome, "")), detail)


def _step_lines(step: Step, full: bool) -> Iterator[Text]:
    if full and step.reasoning:
        yield Text(printable(step.reasoning), "dim italic")
    for made in step.user_calls:
        yield Text(f"→ {printable(str(made.call))} (the user's own call)", "blue")
        result = Step("tool", made.result, failed=made.failed, changes=made.changes)
        yield from _step_lines(result, full)
    if step.text or not (step.tool_calls or step.user_calls):
        style = "red" if step.failed else "dim" if step.role in _FOLD_AT else ""
        limit = None if full else _FOLD_AT.get(step.role)
        text = redact(step.text)  # Before it is cut, since half of a key would not be recognised.
        yield Text(printable(text[:limit]), style) if text else Text("(nothing)", "dim")
        if limit and text[limit:]:
            yield Text(f"… {len(text) - limit:,} more characters (--full)", "dim italic")
    if step.consents:
        yield Text("(consents)", "dim")
    yield from (Text(f"→ {printable(str(call))}", "cyan") for call in step.tool_calls)
    shown = step.changes if full else step.changes[:_MOST_ROWS]
    yield from (Text(f"Δ {one_line(str(c), 10**6 if full else 400)}", "green") for c in shown)
    if len(shown) < len(step.changes):
        yield Text(f"… {len(step.changes) - len(shown):,} more rows (--full)", "dim italic")


def _logs(trial: Trial, full: bool) -> Iterator[RenderableType]:
    if not (text := printable(trial.logs).rstrip()):
        return
    if not full and (more := len(text) - _LOG_CHARACTERS) > 0:
        half = _LOG_CHARACTERS // 2
        text = f"{text[:half]}\n… {more:,} more characters (--full)\n{text[-half:]}"
    yield from (Text("Logs", "bold"), indented(Text(text)), Text())


def _verdict(trial: Trial, full: bool) -> Iterator[RenderableType]:
    yield from (Text(one_line(note, 240), "yellow") for note in trial_notes(trial))
    if error := trial.error or (not trial.checks and trial.problem):
        yield Text(printable(error.rstrip()), "yellow")
    for check in trial.checks:
        yield _check_line(check)
        if check.diffs:
            shown = check.diffs if full else check.diffs[:_MOST_ROWS]
            yield indented(_diff_table(shown, trial.steps), 4)
        if not full and check.diffs[_MOST_ROWS:]:
            yield Text(f"    … {len(check.diffs) - _MOST_ROWS:,} more (--full)", "dim italic")
    yield Text(" · ".join(trial_spending(trial)), "dim")


def _check_line(check: Check) -> Text:
    sign, style = {True: ("✓", "green"), False: ("✗", "red"), None: ("?", "yellow")}[check.passed]
    message = check.message
    if check.diffs:  # The table says the rest.
        before, found, _ = message.partition(f": {check.diffs[0]}")
        message = before if found else ""
    detail = f": {printable(message)}" if message else ""
    return Text.assemble((f"{sign} {one_line(check.name)}", style), detail)


def _diff_table(diffs: Sequence[Diff], steps: Sequence[Step]) -> RenderableType:
    rows = diffs_with_steps(diffs, steps)
    has_steps = any(step for _, step in rows)
    heads = (*DiffRow._fields, *["written at"] * has_steps)
    table = grid(*["wrap"] * len(heads), heads=heads)
    for (*place, expected, actual), step in rows:
        table.add_row(
            *(Text(one_line(part)) for part in place),
            Text(one_line(expected, 1000), "green"),
            Text(one_line(actual, 1000), "red"),
            *[Text(step)] * has_steps,
        )
    return table
