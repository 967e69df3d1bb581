"""A proof on the screen, and what `diagnose --prove` says while it plays forks."""

from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from everyrun.diagnosis import Diagnosis, Proof, ProofProgress
from everyrun.diagnosis.bisection import MOST_FORKS
from everyrun.records import Usage
from everyrun.report import formatting
from everyrun.report.formatting import count, one_line
from everyrun.report.terminal.layout import grid, indented, suggestion
from everyrun.report.views.proof import ProofView

_BAR = 10
_MOVES_SHOWN = 3


def proof_lines(proof: Proof, steps: int) -> Iterator[RenderableType]:
    """`steps` is how many its trial has."""
    view = ProofView(proof)
    yield Text(view.headline, "bold red" if proof.step else "bold yellow")
    yield from (Text(one_line(sentence, 400)) for sentence in view.evidence)
    if proof.failing and view.before:
        moves = grid("right", "wrap")
        moves.add_row(Text("this trial", "red"), _move(proof.failing.body))
        shown = proof.passing[:_MOVES_SHOWN]
        for move in shown:
            moves.add_row(Text(count(move.forks, "passing fork"), "green"), _move(move.body))
        if rest := view.before.passed - sum(move.forks for move in shown):
            moves.add_row(Text(f"{rest} more", "green"), Text("something else", "dim"))
        yield indented(moves)
    if view.curve:
        curve = grid("right", "right", "left", "left", heads=["from step", "passed", "", "95%"])
        for point in view.curve:
            filled = round(_BAR * point.passed / point.n)
            curve.add_row(
                Text("end" if point.step > steps else str(point.step), "bold" * bool(point.side)),
                Text(f"{point.passed}/{point.n}"),
                Text.assemble(("█" * filled, "green"), ("·" * (_BAR - filled), "dim")),
                Text(formatting.interval(point.chance), "dim"),
            )
        yield indented(curve)
    yield from (Text(one_line(warning, 400), "yellow") for warning in proof.warnings)


def proof_in_short(proof: Proof) -> Text:
    view = ProofView(proof)
    if not (proof.before and proof.after):
        return Text(one_line(f"{view.headline}. {view.evidence[0]}", 400))
    before, after = (f"{forks.passed}/{forks.n}" for forks in (proof.before, proof.after))
    return Text.assemble((view.headline, "red"), f": {before} pass before it, {after} after")


def passing_fork_hint(diagnosis: Diagnosis, store_flag: Sequence[str]) -> Iterator[Text]:
    """The command that shows a fork which passed from the proved step."""
    if (proof := diagnosis.proof) and (before := ProofView(proof).before):
        fork = before.run, diagnosis.task, proof.passing[0].example
        variant = formatting.variant_flag(diagnosis.variant)
        yield suggestion("  A fork that passed", "show", *fork, *variant, *store_flag)


def _move(body: str) -> Text:
    return Text(one_line(body, 400)) if body else Text("(nothing)", "dim")


def likely_cost(progress: ProofProgress) -> str:
    """The line that comes before the first fork."""
    proving = f"Proving {count(progress.trials, 'trial')}"
    if not progress.likely_forks:
        return f"{proving}."
    usage = progress.likely_usage
    cost = f"likely {_amounts(usage)}" if usage != Usage() else "with no model calls"
    forks = f"about {progress.likely_forks:,} forks"
    return f"{proving}: {forks}, {cost}. One trial takes at most {MOST_FORKS}."


def proving_line(progress: ProofProgress) -> Text:
    spent = f" · {_amounts(progress.spent)}" if progress.spent.calls else ""
    return Text(f"{progress.done}/{progress.trials} done · {count(progress.played, 'fork')}{spent}")


def _amounts(usage: Usage) -> str:
    cost = formatting.cost(usage)
    price = "an unknown cost" if cost == "unknown" else cost
    return price if not usage.tokens_at_least else f"{formatting.tokens(usage)} tokens and {price}"
