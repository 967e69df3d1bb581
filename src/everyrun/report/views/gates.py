"""The view model of a gate's result."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from everyrun.records import BASE
from everyrun.report import formatting
from everyrun.report.formatting import count, percent
from everyrun.stats import Figure, GateResult, parse_gate


class GateLine(NamedTuple):
    gate: GateResult
    decided_by: str
    """The figure, or its bounds while trials are unplayed or uncertain, and where it is from."""
    details: str
    """Its interval, its number of tasks, and the variants that it covers and leaves out."""

    @classmethod
    def of(cls, gate: GateResult, quote: Callable[[str], str]) -> "GateLine":
        """`quote` is applied to the names of tasks and variants."""
        is_count = parse_gate(gate.text).metric == "tasks"
        place = f" for {quote(gate.task)}" if gate.task else ""
        if gate.variant not in (None, BASE):
            place += f" under {quote(gate.variant or '')}"
        details = _details(gate, is_count, quote)
        return cls(gate, _measured(gate, is_count) + place, "; ".join(details))


def _measured(gate: GateResult, is_count: bool) -> str:
    if is_count and gate.value is not None:
        open_ended = f"{gate.worst or 0:,.0f} so far, of {gate.best or 0:,.0f}"
        return f"counted: {gate.value:,.0f}" if gate.worst is None else open_ended
    return (
        f"measured: {percent(gate.value)}" if gate.worst == gate.best else formatting.bounds(gate)
    )


def _details(gate: GateResult, is_count: bool, quote: Callable[[str], str]) -> Iterator[str]:
    if gate.reason:
        yield gate.reason
    if gate.low is not None:
        yield f"95% interval {formatting.interval(Figure(None, gate.low, gate.high))}"
    if gate.tasks_not_passed is not None:
        missed, tasks = gate.tasks_not_passed, count(gate.tasks, "task")
        yield f"{missed:,} of {tasks} not passing" if missed else f"the worst of {tasks}"
    elif is_count and gate.tasks > (gate.best or gate.value or 0):
        yield f"{count(gate.tasks, 'task')}, with a family counted once"
    elif gate.tasks and not is_count:
        yield count(gate.tasks, "task")
    if gate.variants[1:]:
        yield f"covers {', '.join(map(quote, gate.variants))}"
    if gate.variants_left_out:
        yield f"leaves out {', '.join(map(quote, gate.variants_left_out))}"
    if gate.drafts_left_out:
        yield f"leaves out {count(gate.drafts_left_out, 'draft')}"
