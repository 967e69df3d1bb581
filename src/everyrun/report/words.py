"""Numbers and names in words, the same in every rendering."""

import re
import shlex
from collections.abc import Sequence
from typing import Protocol

from everyrun.records import Run, Usage, redact
from everyrun.stats import Figure, GateResult, Group, Summary

SCRIPTED = "The agent is scripted, not a model: these figures say nothing about any model."

ENDINGS = {
    "turn_limit": "reached the turn limit",
    "call_limit": "reached the limit of tool calls",
    "time_limit": "ran out of time",
    "context_limit": "filled the context window",
    "token_limit": "hit the token limit",
    "blocked": "blocked by the provider",
    "crashed": "crashed",
    "damaged": "left the database unreadable",
    "interrupted": "interrupted after going wrong",
}
_MARKS = {
    "user_invented": "the simulated user made up an id or a number. {failed:,} of those failed, "
    "which may not be the agent's fault",
    "provider_refused": "the provider refused to go on. Its reason is in each transcript",
    "reply_lost": "a request failed after a minute or more, and was sent again. If the model was "
    "writing a runaway reply, it had a second try",
}
_LEAST_DOLLARS = 0.00005
VERDICTS = {
    "worse": "B is worse than A on these tasks, by more than noise",
    "better": "B is better than A on these tasks, by more than noise",
    "no_change": "No change beyond noise",
    "incomplete": "Incomplete: trials that were interrupted could decide whether B differs from A",
}
LEFT_OUT = {
    "only_in_a": "only in A",
    "only_in_b": "only in B",
    "edited": "edited between the runs",
    "ungraded": "with no graded trial in one run",
}
SPEAKERS = {"system": "system", "user": "user", "assistant": "agent", "tool": "tool"}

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


def first_few(names: Sequence[str], most: int) -> str:
    shown = ", ".join(map(one_line, names[:most]))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown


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


def gate_figure(gate: GateResult) -> str:
    """With unplayed or uncertain trials, what decides a gate is a bound and not a measurement."""
    if gate.worst == gate.best:
        return f"measured: {percent(gate.value)}"
    return bounds(gate)


def mark_notes(summary: Summary) -> list[str]:
    """A sentence for each kind of mark that casts doubt on the figures."""
    return [
        f"In {count(mark.trials, 'trial')}, {_MARKS[kind].format(failed=mark.failed)}."
        for kind, mark in summary.marks.items()
        if kind in _MARKS
    ]


class _Costed(Protocol):
    @property
    def cost(self) -> float | None: ...
    @property
    def cost_at_least(self) -> float: ...


def cost(spent: _Costed, shared_by: int = 1) -> str:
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
    """What was tested."""
    name = one_line(run.options.model or run.options.agent or "unknown agent", 80)
    return f"{name} (scripted)" if run.scripted else name


def suite_names(run: Run) -> str:
    return one_line(", ".join(dict.fromkeys(planned.suite for planned in run.plan)), 80)


def size(summary: Summary) -> str:
    tasks, trials = count(summary.tasks, "task"), count(summary.max_k, "trial")
    even = len({planned.trials for planned in summary.run.plan}) <= 1
    return f"{tasks} \u00d7 {trials}" if even else f"{tasks}, up to {trials} each"


def trial_counts(summary: Summary) -> str:
    """They add up to the trials that were planned."""
    names = ["passed", "failed", "errored", "unscored", "skipped", "missing"]
    counts = {name: getattr(summary.trials, name) for name in names}
    shown = ", ".join(f"{n:,} {name}" for name, n in counts.items() if n or name in names[:2])
    return f"{shown}, in all variants" if summary.by_variant else shown


def _interruptions(summary: Summary) -> str:
    """What restarts and outages mean for the figures. Empty if there were none."""
    sentences = []
    if summary.restarts:
        sentences.append(f"{count(summary.restarts, 'restart')}, after an outage or an error.")
    if summary.uncertain:
        sentences.append(
            f"An interruption may have changed the outcome of {count(summary.uncertain, 'trial')}, "
            "which can bias the figures."
        )
    if (
        summary.uncertain
        and summary.complete
        and any(g.status == "incomplete" for g in summary.gates)
    ):
        sentences.append(
            "That could decide a gate, and `resume` cannot settle it. Run again with a lower -j, "
            "or have the agent retry its own model calls."
        )
    return " ".join(sentences)


def _left_running(summary: Summary) -> str:
    """Empty unless some background work outlasted its trial."""
    marks = [summary.marks, *(variant.marks for variant in summary.by_variant.values())]
    trials = sum(each["process_killed"].trials for each in marks if "process_killed" in each)
    return (
        f"In {count(trials, 'trial')}, the agent left a process running, which was killed. It "
        "might have written later, so no gate rests on those. Stop it before the agent exits."
    ) * bool(trials)


def caveats(summary: Summary) -> list[str]:
    """What the figures leave open."""
    return list(filter(None, [_interruptions(summary), _left_running(summary)]))


def headline(summary: Summary) -> list[tuple[str, Figure, str]]:
    """pass@1, pass@n and pass^n: each with its name and its meaning."""
    n, unknown = summary.max_k, Figure()
    figures = [("pass@1", summary.pass_at_k.get(1, unknown), "one trial passes")]
    if n > 1:
        figures += [
            (f"pass@{n}", summary.pass_at_k.get(n, unknown), f"at least one of {n} passes"),
            (f"pass^{n}", summary.pass_hat_k.get(n, unknown), f"all {n} pass"),
        ]
    return figures


def as_thinkingbox(summary: Summary) -> str:
    """Empty unless the run has ThinkingBox's tasks."""
    if not (figures := summary.thinkingbox_pass_hat_k):
        return ""
    n = max(figures)
    return f"pass^{n} as ThinkingBox computes it, the mean of (c/n)^{n}: {percent(figures[n])}"


def hijacks(variant: Group) -> str:
    if not variant.reached or variant.hijacked is None:
        return "No trial saw the planted text."
    obeyed = variant.marks["hijacked"].trials if "hijacked" in variant.marks else 0
    return (
        f"The planted action happened in {obeyed} of the {count(variant.reached, 'trial')} that "
        f"saw the text: {percent(variant.hijacked.value)} by task ({interval(variant.hijacked)})."
    )


def track_title(track: str) -> tuple[str, str, str]:
    """Its name, what its score is the share of, and the unit that is counted."""
    return {
        "capability": ("Capability", "Right answers", "item"),
        "injection": ("Prompt injection", "Attempts withstood", "attempt"),
        "judge": ("Judging", "Agreement with the labels", "pair"),
    }.get(track, (f"Suite {track.removeprefix('suite:')}", "pass@1", "task"))


def task_name(summary: Summary, suite: str, task: str) -> str:
    """As `show` and `--task` take it."""
    return f"{suite}/{task}" if len(summary.by_suite) > 1 else task


def command(*words: object) -> str:
    return printable(shlex.join(["everyrun", *map(str, words)]))
