"""The screens of `diagnose` and `profile`, and a new profile as the YAML that its user edits."""

import json
import sys
from collections import Counter
from collections.abc import Iterator, Sequence, Sized
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import yaml
from rich.console import Console, Group, RenderableType
from rich.text import Text

from everyrun.diagnosis import (
    Diagnoses,
    Diagnosis,
    Digest,
    Profile,
    ProfileResult,
    ProofProgress,
    Rate,
)
from everyrun.records import BASE, Usage
from everyrun.report import formatting
from everyrun.report.formatting import command, count, one_line, percent
from everyrun.report.terminal.layout import grid, in_sections, indented, live
from everyrun.report.terminal.proof import (
    passing_fork_hint,
    proof_in_short,
    proof_lines,
    proving_line,
)
from everyrun.report.views.trial import judge_scores

_CAUSES_SHOWN = 12
_TRIALS_SHOWN = 3
_FAILURES_SHOWN = 10
_QUESTIONS = {
    "detection": "Failed runs flagged",
    "false_alarms": "False alarms on passed runs",
    "root_cause_exact": "Root cause, exact",
    "root_cause_within_1": "  within 1 step",
    "root_cause_within_3": "  within 3 steps",
    "regions": "Failure regions hit",
    "regions_exact": "  at the exact step",
    "category": "Category",
    "evidence_kept": "Evidence kept",
}


def diagnosis_screen(result: Diagnoses, store_flag: Sequence[str] = ()) -> Group:
    proved = _with_proofs(result)
    return in_sections(
        _title(result),
        _causes(result) if len(result.diagnoses) > _TRIALS_SHOWN else _trials(result),
        *(_proof(each, store_flag) for each in proved[:_TRIALS_SHOWN]),
        _more_proofs(proved[_TRIALS_SHOWN:]),
        _scores(result),
        _full(result),
        _costs(result),
        _next_steps(result, store_flag),
    )


def showing_diagnosis(
    judged: Sized | None, proving: Sequence[ProofProgress], console: Console
) -> AbstractContextManager[None]:
    """`judged` is None without a judge, and `proving` is empty until the forks begin."""

    def line() -> Text:
        if proving:
            return proving_line(proving[0])
        if judged is None:
            return Text("Getting ready…")
        return Text(f"Waiting for the judge: {count(len(judged), 'trial')} done")

    return live(console, line)


def _spending(usage: Usage) -> str:
    if not usage.calls:
        return "no model calls"
    spent = f"tokens {formatting.tokens(usage)}, cost {formatting.cost(usage)}"
    return f"{count(usage.calls, 'model call')} ({spent})"


def _title(result: Diagnoses) -> Iterator[RenderableType]:
    causes = result.causes
    failures = count(sum(cause.count for cause in causes), "failure")
    yield Text(f"{one_line(result.source, 80)}: {failures}, {count(len(causes), 'cause')}", "bold")
    diagnosed = Counter(each.outcome for each in result.diagnoses)
    flagged = Counter(each.outcome for each in result.diagnoses if each.flagged)
    parts = [f"{flagged[outcome]:,} of {n:,} {outcome}" for outcome, n in diagnosed.items()]
    if parts:
        yield Text(f"Trials flagged: {', '.join(parts)}.")
    else:
        yield Text("No trial is failed or unscored. --all looks at those that passed.")
    if errored := result.trials["errored"]:
        yield Text(f"{count(errored, 'errored trial')} left out: there the test broke.", "yellow")
    if result.run.scripted:
        yield Text(formatting.SCRIPTED, "yellow")


def _name(diagnosis: Diagnosis) -> str:
    variant = "" if diagnosis.variant == BASE else f" ({one_line(diagnosis.variant, 30)})"
    return f"{one_line(diagnosis.task, 40)}{variant} trial {diagnosis.number}"


def _causes(result: Diagnoses) -> Iterator[RenderableType]:
    causes, table = result.causes, grid("right", "wrap")
    for cause in causes[:_CAUSES_SHOWN]:
        title = Text.assemble((one_line(cause.title), "bold"), (f"  {cause.category}", "dim"))
        table.add_row(Text(f"{cause.count:,}", "red"), title)
        example = cause.example
        step = f", step {example.answer.step}" if example.suspects else ""
        table.add_row(Text(), Text(f"{_name(example)}{step}: {one_line(example.root_cause)}"))
    if rest := causes[_CAUSES_SHOWN:]:
        failures = sum(cause.count for cause in rest)
        table.add_row(Text(f"{failures:,}", "red"), Text(f"in {count(len(rest), 'rarer cause')}"))
    if causes:
        yield indented(table)


def _trials(result: Diagnoses) -> Iterator[RenderableType]:
    for each in result.diagnoses:
        state = "flagged" if each.flagged else "not flagged"
        yield Text.assemble((_name(each), "bold"), f"  {each.outcome}, {state}")
        table = grid("right", "wrap")
        if each.method == "judge" and each.judgement:
            table.add_row(Text("judge", "dim"), Text(one_line(each.root_cause, 400)))
            table.add_row(Text("scores", "dim"), Text(one_line(judge_scores(each))))
        for suspect in each.suspects:
            found = Text.assemble(one_line(suspect.evidence, 300), (f"  {suspect.category}", "dim"))
            table.add_row(Text(f"step {suspect.step}", "red"), found)
        for label, text in _other_failures(each):
            table.add_row(Text(label, "dim"), text)
        if each.expected_calls is not None:
            calls = "\n".join(one_line(call, 300) for call in each.expected_calls)
            table.add_row(Text("expected", "dim"), Text(calls or "no calls"))
        if each.digest and each.digest.dropped:
            table.add_row(Text("unread", "dim"), Text(_unread([each.digest])))
        yield indented(table)


def _with_proofs(result: Diagnoses) -> list[Diagnosis]:
    """Those that name a step first, and otherwise in the order of their causes."""
    proved = {each.key: each for each in result.diagnoses if each.proof}
    ordered = [proved[key] for cause in result.causes for key in cause.trials if key in proved]
    return sorted(ordered, key=lambda each: not (each.proof and each.proof.step))


def _proof(diagnosis: Diagnosis, store_flag: Sequence[str]) -> Iterator[RenderableType]:
    assert diagnosis.proof
    forks = f"  {count(n, 'fork')}" if (n := diagnosis.proof.forks) else ""
    yield Text.assemble((f"Proof for {_name(diagnosis)}", "bold"), (forks, "dim"))
    yield indented(Group(*proof_lines(diagnosis.proof, len(diagnosis.marks))))
    yield from passing_fork_hint(diagnosis, store_flag)


def _more_proofs(diagnoses: Sequence[Diagnosis]) -> Iterator[RenderableType]:
    table = grid("left", "wrap")
    for each in diagnoses:
        assert each.proof
        table.add_row(Text(_name(each)), proof_in_short(each.proof))
    if diagnoses:
        title = count(len(diagnoses), "more proof"), "bold"
        yield Text.assemble(title, ("  `everyrun show` has each under its trial", "dim"))
        yield indented(table)


def _other_failures(diagnosis: Diagnosis) -> Iterator[tuple[str, Text]]:
    """The failures that are no suspects, as labelled rows."""
    others = diagnosis.other_failures
    for failure in others[:_FAILURES_SHOWN]:
        quoted = diagnosis.method == "judge"
        words = f'{failure.problem} "{failure.evidence}"' if quoted else failure.evidence
        yield (
            f"also {failure.step}",
            Text.assemble(one_line(words, 300), (f"  {failure.category}", "dim")),
        )
    if rest := others[_FAILURES_SHOWN:]:
        yield "also", Text(one_line(", ".join(str(failure.step) for failure in rest), 200))


def _unread(digests: Sequence[Digest]) -> str:
    by_reason: Counter[str] = Counter()
    for gap in (gap for digest in digests for gap in digest.dropped):
        by_reason[gap.reason.replace("_", " ")] += gap.end - gap.start
    return ", ".join(f"{size:,} {reason}" for reason, size in by_reason.most_common())


def _scores(result: Diagnoses) -> Iterator[RenderableType]:
    if result.scores is None:
        return
    table = grid("left", "right", "right", "left", "wrap")
    for name, rate in result.scores.rates.items():
        table.add_row(Text(_QUESTIONS[name]), *_cells(rate))
    yield Text("Against the labels, with 95% intervals and trivial baselines", "bold")
    yield indented(table)
    guesses = f"{result.scores.guesses:,}"
    yield indented(Text(f"Regions are those of flagged runs. Guesses used: {guesses}.", "dim"))
    if not result.scores.blind:
        note = "The verdicts were not hidden. Add --all to test detection and false alarms."
        yield indented(Text(note, "yellow"))


def _cells(rate: Rate) -> list[Text]:
    figure = rate.figure
    trivial = (f"{name.replace('_', ' ')} {value:.0%}" for name, value in rate.baselines.items())
    return [
        Text(f"{rate.count}/{rate.total}"),
        Text(percent(figure.value), "bold"),
        Text(formatting.interval(figure)),
        Text(", ".join(trivial), "dim"),
    ]


def _full(result: Diagnoses) -> Iterator[RenderableType]:
    if (full := result.full) is None:
        return
    shortened = count(full.compared, "shortened trial")
    yield Text(f"The digest changed the answer in {len(full.changed)} of {shortened}", "bold")
    for short, whole in full.changed:
        line = f"{_name(short)}: {_answer(short)} from the digest; {_answer(whole)} from the whole"
        yield indented(Text(line))
    if full.unanswered:
        yield indented(Text(f"{full.unanswered} more could not be compared.", "yellow"))


def _answer(diagnosis: Diagnosis) -> str:
    flagged, step, category = diagnosis.answer
    return f"step {step}, {category}" if flagged else "no failure"


def _costs(result: Diagnoses) -> Iterator[RenderableType]:
    if not result.diagnoses:
        return
    sizes, digests = result.characters, [each.digest for each in result.diagnoses if each.digest]
    unread = f" Left out: {dropped}." if (dropped := _unread(digests)) else ""
    if result.model or unread:
        yield Text(f"Digests keep {sizes['kept']:,} of {sizes['traces']:,} characters.{unread}")
    if cut := sum(digest.cut for digest in digests):
        yield Text(f"{count(cut, 'digest')} had to lose whole steps. Raise --budget.", "yellow")
    judge = f"Judged by {one_line(result.model)}" if result.model else "Ranked by signals"
    if result.forks_played is not None:
        judge += f", with {count(result.forks_played, 'new fork')},"
    reused = f", {result.reused:,} from the store" if result.reused else ""
    yield Text(
        f"{judge} in {formatting.duration(result.seconds)}: {_spending(result.usage)}{reused}."
    )
    judgements = [each.judgement for each in result.diagnoses if each.judgement]
    for problem, n in Counter(each.problem for each in judgements if each.problem).most_common(3):
        fell_back = f"{count(n, 'trial')} fell back to the signals' ranking"
        yield Text(f"{fell_back}: {one_line(problem)}", "yellow")
    if rejected := sum(len(each.rejected) for each in judgements):
        yield Text(
            f"Steps or quotes from the judge that are not in the digest: {rejected}", "yellow"
        )


def _next_steps(result: Diagnoses, store_flag: Sequence[str]) -> Iterator[RenderableType]:
    if not (causes := result.causes):
        return
    example = causes[0].example
    several = len({planned.suite for planned in result.run.plan}) > 1
    task = f"{example.suite}/{example.task}" if several else example.task
    variant = formatting.variant_flag(example.variant)
    if result.run.id:
        show = command("show", result.source, task, example.number, *variant, *store_flag)
        yield Text(f"Read the first example: {show}", "dim")
    if any(each.proof and each.proof.result == "stopped" for each in result.diagnoses):
        yield Text("--prove goes on from there, and pays for no fork twice.", "dim")
    elif result.run.id and result.run.suites and not any(d.proof for d in result.diagnoses):
        prove = command("diagnose", result.source, "--prove", *store_flag)
        yield Text(f"Test the causes by experiment: {prove}", "dim")
    yield Text("--json has every trial's suspects, failures, step marks, digest and ledger.", "dim")


def profile_yaml(made: ProfileResult) -> str:
    return "\n".join(_profile_lines(made)) + "\n"


def _profile_lines(made: ProfileResult) -> Iterator[str]:
    yield f"# Made by `everyrun profile` from {count(made.trials, 'trial')}. Edit it freely."
    yield "# Patterns are regular expressions, and match in any letter case."
    fired = {(each.key, each.rule): each for each in made.rules}
    for key, value in made.profile.model_dump(exclude_none=True).items():
        if about := Profile.model_fields[key].description:
            yield f"\n# {about}"
        if isinstance(value, list) and value:
            yield f"{key}:"
            for rule in value:
                each = fired.get((key, rule))
                note = f"  # {each.fired:,} of {each.total:,} {each.unit}" if each else ""
                yield f"  - {_scalar(rule)}{note}"
        elif isinstance(value, dict):
            yield f"{key}:"
            yield from (f"  {_scalar(name)}: {_scalar(ask)}" for name, ask in value.items())
        else:
            yield f"{key}: {_scalar(value)}"


def _scalar(value: Any) -> str:
    """Single quotes where they will do, since a pattern's backslashes then stay as they are."""
    if not isinstance(value, str):
        return json.dumps(value)
    if value.isprintable():
        return "'" + value.replace("'", "''") + "'"
    value = value.encode(errors="replace").decode()
    return yaml.safe_dump(value, default_style='"', width=sys.maxsize).strip()


def profile_screen(made: ProfileResult, path: Path) -> Group:
    table = grid("left", "right", "wrap")
    for each in (each for each in made.rules if each.fired):
        share = f"{each.fired:,} of {each.total:,} {each.unit}"
        table.add_row(Text(each.key, "dim"), Text(share), Text(one_line(each.rule, 70)))
    idle = sum(not each.fired for each in made.rules)
    return Group(
        Text(f"Wrote {one_line(str(path))}, from {count(made.trials, 'trial')}", "bold"),
        Text(),
        indented(table),
        Text(),
        Text(f"{count(idle, 'more rule')} never fired. Making it took {_spending(made.usage)}."),
        Text(f"Next: {command('diagnose', made.source, '--profile', path)}", "dim"),
    )
