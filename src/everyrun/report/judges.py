"""The screen of `everyrun judges`."""

from collections.abc import Callable, Iterator, Sequence

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from everyrun.report.screen import grid, in_sections, indented
from everyrun.report.words import count, interval, kappa, one_line, percent, points, points_interval
from everyrun.stats import Agreement, JudgeScores
from everyrun.stats.judging import Audit

MODEL_LABELLED = (
    "These pairs are model-labelled. Use your own human labels before trusting a judge."
)


def audit_screen(audit: Audit) -> Group:
    ties = f", of which {audit.ties:,} labelled a tie" if audit.ties else ""
    title = Text.assemble(("judges", "bold"), f" · {count(audit.pairs, 'pair')}{ties}")
    gaps = [f"{name} was not measured. {why}" for name, why in audit.gaps.items()]
    return in_sections(
        [title, *([Text(MODEL_LABELLED, "yellow")] if audit.model_labelled else [])],
        *map(_judge, audit.judges),
        _between("Between the judges", audit.between_judges),
        _between("Between the annotators", audit.annotators or Agreement()),
        [Text(one_line(line, 900), "yellow") for line in (*audit.notes, *gaps)],
    )


def _judge(judge: JudgeScores) -> Iterator[RenderableType]:
    yield Text(one_line(judge.name), "bold")
    table = grid("left", "right", "left", "wrap")
    for label, figure, meaning in (
        ("Agreement", judge.agreement, "of verdicts match the label"),
        ("Flip rate", judge.flip_rate, f"of {count(judge.flip_rate.n, 'pair')} change with order"),
        ("First position", judge.first_position_rate, "go to the one shown first; 50% is fair"),
    ):
        cells = label, percent(figure.value), interval(figure)
        table.add_row(*map(Text, cells), Text(meaning, "dim"))
    bias = judge.verbosity_bias
    lean = (
        f"points: it picks the longer {percent(judge.prefers_longer.value)} of the time, and the "
        f"labels {percent(judge.longer_is_better.value)}"
    )
    for *row, meaning in (
        ("Verbosity bias", points(bias.value), points_interval(bias), lean if bias.n else ""),
        ("Cohen's kappa", kappa(judge.cohen_kappa), "", "with the labels"),
        ("Unparsed", f"{judge.unparsed:,}", "", f"of {2 * judge.agreement.n:,} replies"),
    ):
        table.add_row(*map(Text, row), Text(meaning, "dim"))
    yield indented(table)


_COLUMNS: dict[str, Callable[[JudgeScores], str]] = {
    "flip rate": lambda judge: percent(judge.flip_rate.value),
    "first position": lambda judge: percent(judge.first_position_rate.value),
    "verbosity bias": lambda judge: points(judge.verbosity_bias.value),
    "kappa": lambda judge: kappa(judge.cohen_kappa),
    "unparsed": lambda judge: f"{judge.unparsed:,}",
}


def judge_table(judges: Sequence[JudgeScores]) -> Table:
    """A line for each judge, without intervals."""
    table = grid("wrap", *["right"] * len(_COLUMNS))
    table.add_row(Text(), *(Text(head, "dim") for head in _COLUMNS))
    for judge in judges:
        table.add_row(Text(one_line(judge.name)), *(Text(of(judge)) for of in _COLUMNS.values()))
    return table


def agreement_lines(agreement: Agreement) -> Iterator[RenderableType]:
    table = grid("left", "right", "wrap")
    for each in agreement.cohen_kappa:
        between = Text(one_line(f"{each.a} and {each.b}, on {count(each.n, 'rating')}"), "dim")
        table.add_row(Text("Cohen's kappa"), Text(kappa(each.kappa)), between)
    table.add_row(Text("Fleiss' kappa"), Text(kappa(agreement.fleiss_kappa)), Text())
    yield table


def _between(title: str, agreement: Agreement) -> Iterator[RenderableType]:
    if agreement.cohen_kappa:
        yield Text(title, "bold")
        yield from map(indented, agreement_lines(agreement))
