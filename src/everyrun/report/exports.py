"""A run as JSON Lines, CSV, JUnit XML or Markdown."""

import csv
import io
import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from xml.etree import ElementTree

from everyrun.credentials import known_secrets
from everyrun.engine import Result
from everyrun.records import BASE, Planned, Trial, Usage
from everyrun.report import formatting
from everyrun.report.formatting import one_line, printable
from everyrun.report.markdown import markdown
from everyrun.store import encode, without_secrets
from everyrun.traces import export_lines

_CSV_COLUMNS = (
    *("run", "scripted", "suite", "task", "variant", "trial", "outcome", "failure_kind", "silent"),
    *("ended", "problem", "steps", "seconds", "input_tokens", "output_tokens", "cost", "restarts"),
    *("tokens_at_least", "cost_at_least", "label", "harmful", "failed_check"),
)


def _jsonl(result: Result) -> Iterator[bytes]:
    for line in export_lines(result.run, result.trials()):
        text = line.decode().rstrip("\n")
        if known_secrets().may_be_in(text):  # One that was not known when the trial was stored.
            text = encode(without_secrets(json.loads(text)))
        yield f"{text}\n".encode()


def csv_lines(rows: Iterable[Iterable[object]]) -> Iterator[bytes]:
    for row in rows:
        line = io.StringIO()
        csv.writer(line).writerow(map(_spreadsheet_cell, row))
        yield line.getvalue().encode()


def _csv(result: Result) -> Iterator[bytes]:
    return csv_lines(chain([_CSV_COLUMNS], (_csv_row(result, trial) for trial in result.trials())))


def _csv_row(result: Result, trial: Trial) -> tuple[object, ...]:
    unknown = not trial.usage and not result.run.scripted
    usage = Usage.unknown() if unknown else sum(trial.usage.values(), Usage())
    return (
        *(result.id, result.run.scripted, *trial.key, trial.outcome, trial.failure_kind),
        *(trial.silent, trial.ended, trial.problem, len(trial.steps), trial.seconds),
        *(usage.input_tokens, usage.output_tokens, usage.cost, trial.restarts),
        *(usage.tokens_at_least, usage.cost_at_least, result.run.label),
        *(trial.harmful, trial.failed_check),
    )


def _spreadsheet_cell(value: object) -> object:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    if isinstance(value, bool):
        return str(value).lower()
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _junit(result: Result) -> Iterator[bytes]:
    """A test case for each task and variant, which passes only if every trial did."""
    trials: dict[tuple[str, str, str], list[Trial]] = defaultdict(list)
    for trial in result.trials():
        trial.steps, trial.changes, trial.logs = [], [], ""
        trials[trial.suite, trial.task, trial.variant].append(trial)

    root = ElementTree.Element("testsuites", name=f"everyrun {formatting.subject(result.run)}")
    suites: dict[str, ElementTree.Element] = {}
    for planned in result.run.plan:
        if planned.suite not in suites:
            label = one_line(planned.suite) + (" (scripted)" if result.run.scripted else "")
            suites[planned.suite] = ElementTree.SubElement(root, "testsuite", name=label)
        played = trials[planned.suite, planned.task, planned.variant]
        suites[planned.suite].append(_test_case(planned, played, result.run.settled))
    for element in (root, *suites.values()):
        tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
        element.attrib |= {
            name: str(len(element.findall(f".//{tag}"))) for name, tag in tags.items()
        }
    ElementTree.indent(root)
    yield ElementTree.tostring(root, encoding="utf-8", xml_declaration=True) + b"\n"


def _test_case(planned: Planned, trials: list[Trial], settled: bool) -> ElementTree.Element:
    name = planned.task if planned.variant == BASE else f"{planned.task}[{planned.variant}]"
    case = ElementTree.Element("testcase", classname=one_line(planned.suite), name=one_line(name))
    case.set("time", f"{sum(trial.seconds or 0 for trial in trials):.3f}")
    outcomes = [trial.outcome for trial in trials]
    if outcomes.count("passed") == planned.trials:
        return case
    # Once --stop-early has settled the gates, the rest is left out on purpose.
    incomplete = "errored" in outcomes or (len(trials) < planned.trials and not settled)
    tag = "failure" if "failed" in outcomes else "error" if incomplete else "skipped"
    message = f"{outcomes.count('passed')}/{planned.trials} passed"
    message = "a draft, so it is unscored" if planned.draft else message
    if harmful := sum(bool(trial.harmful) for trial in trials):
        message += f", {harmful} harmful"
    ElementTree.SubElement(case, tag, message=message).text = "\n".join(
        f"trial {trial.number} {trial.outcome}{' (harmful)' * bool(trial.harmful)}: "
        + one_line(trial.problem or "", 1000)
        for trial in sorted(trials, key=lambda trial: not trial.harmful)
        if trial.outcome != "passed"
    )
    return case


EXPORTS: dict[str, Callable[[Result], Iterator[bytes]]] = {
    "jsonl": _jsonl,
    "csv": _csv,
    "junit": _junit,
    "markdown": markdown,
}
