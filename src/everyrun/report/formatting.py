"""Single values as text, the same in every rendering: rates, costs, durations and names."""

import re
import shlex
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from everyrun.credentials import redact
from everyrun.records import BASE, Run, Usage
from everyrun.stats import Figure, GateResult, Summary

if TYPE_CHECKING:
    from everyrun.engine import Forecast

SCRIPTED = "The agent is scripted, not a model: these figures say nothing about any model."

_LEAST_DOLLARS = 0.00005

# Control characters, which drive a terminal; those that reorder text; and halves of characters.
_UNSAFE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """Text from a user or a model, with nothing left in it that acts, and no key."""
    text = redact(text).replace("\r\n", "\n")
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str, width: int = 200) -> str:
    line = " ".join(printable(text).split())
    return line if len(line) <= width else f"{line[: width - 1]}…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def percent(rate: float | None) -> str:
    """Never rounds to 0% or to 100% what is neither."""
    if rate is None:
        return "unknown"
    if 0 < rate < 0.0005:
        return "<0.1%"
    return ">99.9%" if 0.9995 <= rate < 1 else f"{rate:.1%}"


def interval(figure: Figure) -> str:
    return "" if figure.low is None else f"{percent(figure.low)} to {percent(figure.high)}"


def points(difference: float | None) -> str:
    return "unknown" if difference is None else f"{difference * 100:+.1f}"


def points_interval(figure: Figure) -> str:
    return "" if figure.low is None else f"{points(figure.low)} to {points(figure.high)}"


def kappa(value: float | None) -> str:
    return "undefined" if value is None else f"{value:.3f}"


def bounds(figure: Figure | GateResult) -> str:
    return f"{percent(figure.worst)} at worst, {percent(figure.best)} at best"


def cost(spent: "Usage | Summary | Forecast", shared_by: int = 1) -> str:
    """In dollars. One that is known only in part is "at least" that part."""
    amount = spent.cost_at_least if spent.cost is None else spent.cost
    if not shared_by or (spent.cost is None and amount / shared_by < _LEAST_DOLLARS):
        return "unknown"
    amount /= shared_by
    if 0 < amount < _LEAST_DOLLARS:
        return "<$0.0001"
    text = f"${amount:,.2f}" if amount >= 0.1 or not amount else f"${amount:.4f}"
    return f"at least {text}" if spent.cost is None else text


def cost_a_trial(summary: Summary) -> str:
    return cost(summary, summary.played)


def tokens(usage: Usage) -> str:
    number = usage.tokens_at_least
    if usage.tokens is None and not number:
        return "unknown"
    text = f"{number / 1e3:.0f}k" if number >= 10_000 else f"{number:,}"
    text = f"{number / 1e6:.1f}M" if number >= 999_500 else text
    return f"at least {text}" if usage.tokens is None else text


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.0f}s" if seconds >= 10 else f"{seconds:.2g}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02d}s" if minutes < 60 else f"{minutes // 60}h{minutes % 60:02d}m"


def moment(timestamp: str) -> str:
    return f"{timestamp[:16].replace('T', ' ')} UTC" if timestamp else ""


def subject(run: Run) -> str:
    """The run's label, and the agent or model that was tested if the label does not name it.

    It also says what makes the run's figures unlike those of a whole run of a real agent.
    """
    label = run.label or "unknown agent"
    tested = [each for each in (run.options.agent, run.options.model) if each and each not in label]
    name = one_line(label, 120) + "".join(f" · {one_line(each, 80)}" for each in tested)
    failed_in = one_line(Path(run.options.failed_in or "").name, 60)
    marks = {
        "scripted": run.scripted,
        "replay": run.options.replay and not label.startswith("replay of "),
        "forks": run.parent and not label.startswith("fork of "),
        f"only tasks that failed in {failed_in}": failed_in,
        "stopped at a regression": run.regressed_at,
    }
    return name + "".join(f" ({mark})" for mark, applies in marks.items() if applies)


def model_name(model: str) -> str:
    """Without the address of its server, for a page that may be published."""
    return re.sub(r"@https?://\S*", "", model)


def public_subject(run: Run) -> str:
    model, label = (text and model_name(text) for text in (run.options.model, run.label))
    return subject(replace(run, options=replace(run.options, model=model, label=label)))


def task_label(name: str) -> str:
    """A bare number would not be read as a name."""
    return f"Task {name}" if name.isdecimal() else name


def suite_names(run: Run) -> str:
    return one_line(", ".join(dict.fromkeys(planned.suite for planned in run.plan)), 80)


def task_name(summary: Summary, suite: str, task: str) -> str:
    """As `show` and `--task` take it."""
    return f"{suite}/{task}" if len(summary.by_suite) > 1 else task


def command(*words: object) -> str:
    return printable(shlex.join(["everyrun", *map(str, words)]))


def variant_flag(variant: str) -> list[str]:
    """What a command needs to name a trial of this variant."""
    return [] if variant == BASE else ["--variant", variant]
