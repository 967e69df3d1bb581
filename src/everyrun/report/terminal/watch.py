"""The screens of `watch` and `judges`."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager

from rich.console import Console, Group, RenderableType
from rich.table import Table
from rich.text import Text

from everyrun.engine import Progress
from everyrun.records import first_few
from everyrun.report import formatting
from everyrun.report.formatting import count, kappa, one_line, percent
from everyrun.report.terminal.layout import (
    grid,
    in_sections,
    indented,
    labelled,
    live,
    progress_line,
)
from everyrun.report.views import watch
from everyrun.stats import Agreement, HistoryEntry, JudgeScores, Measurement
from everyrun.stats.judging import Audit

_IDS_SHOWN = 12
_RUNS_SHOWN = 30
MODEL_LABELLED = (
    "These pairs are model-labelled. Use your own human labels before trusting a judge."
)


def showing_jobs(
    jobs: Sequence[tuple[str, Progress]], console: Console
) -> AbstractContextManager[None]:
    def under_way() -> Text:
        going = [(n, p) for n, p in jobs if p.run and not p.run.stopped and p.done < p.planned]
        return Text("\n".join(f"{one_line(name)}: {progress_line(each)}" for name, each in going))

    return live(console, under_way)


def watch_screen(
    history: Sequence[HistoryEntry], store_flag: Sequence[str] = (), config: Sequence[str] = ()
) -> Group:
    """The last point, and the flags and gaps of the month before it.

    `store_flag` and `config` are the words that the commands which it suggests need.
    """
    point = history[-1]
    tracks = dict.fromkeys(each.track for each in point.results)
    return in_sections(
        _title(point, len(history)),
        *(_track(point, [each for each in point.results if each.track == name]) for name in tracks),
        *(_flag(each, store_flag, None if point.demo else config) for each in point.results),
        _earlier(history[:-1]),
        [Text(watch.false_alarms(point), "dim")],
    )


def _title(point: HistoryEntry, number: int) -> Iterator[RenderableType]:
    flagged = any(each.drift.flagged for each in point.results)
    gaps = sum(each.gap is not None for each in point.results)
    yield Text.assemble(
        ("watch", "bold"),
        f" · {one_line(formatting.moment(point.created_at))} · run {number} · ",
        (watch.drift_status(point), "bold red" if flagged else ""),
        (f" · {count(gaps, 'gap')}" if gaps else "", "yellow"),
    )
    if point.demo:
        yield Text(watch.DEMO, "yellow")


def _track(point: HistoryEntry, results: Sequence[Measurement]) -> Iterator[RenderableType]:
    track = results[0].track
    _, meaning, _ = watch.track_title(track)
    yield Text.assemble((one_line(track), "bold"), (f"  {meaning.lower()}", "dim"))
    if measured := [each for each in results if not each.gap]:
        heads = "", "", "95% interval", "bootstrap", "n", "against the baseline"
        table = grid("wrap", "right", "left", "left", "right", "left", heads=heads)
        for each in measured:
            cells = (
                formatting.interval(each.score),
                formatting.interval(each.bootstrap),
                str(each.score.n),
            )
            score = Text(percent(each.score.value), "bold")
            moved = watch.against_baseline(each.drift)
            drift = Text(f"{moved}, DRIFT", "bold red") if each.drift.flagged else Text(moved)
            table.add_row(Text(one_line(each.model)), score, *map(Text, cells), drift)
        yield indented(table)
        yield from _details(point, measured)
    for each in results:
        for note in [f"a gap. {each.gap}"] if each.gap else each.notes:
            yield indented(Text(one_line(f"{each.model}: {note}", 400), "yellow"))


def _details(point: HistoryEntry, results: Sequence[Measurement]) -> Iterator[RenderableType]:
    if judges := [each.judge for each in results if each.judge]:
        yield Text()
        yield indented(_judge_table(judges))
        yield from map(indented, _agreement_lines(point.agreement) if point.agreement else ())
        return
    table = grid("wrap", "wrap")
    for each in results:
        figures = [
            *each.by_category.items(),
            *((f"pass^{k}", f) for k, f in each.pass_hat_k.items()),
        ]
        figures += [("benign controls answered", each.controls)] if each.controls else []
        if parts := [f"{one_line(name, 40)} {percent(figure.value)}" for name, figure in figures]:
            table.add_row(Text(one_line(each.model), "dim"), Text(", ".join(parts), "dim"))
    if table.row_count:
        yield indented(table)


def _flag(
    each: Measurement, store_flag: Sequence[str], config: Sequence[str] | None
) -> Iterator[RenderableType]:
    drift = each.drift
    if not drift.flagged:
        return
    accept = ""
    if config is not None:
        accept = formatting.command("watch", *config, "--new-baseline", each.name, *store_flag)
    yield Text(f"Drift: {one_line(each.name)}", "bold red")
    yield labelled(
        *((flag, one_line(reason, 1000)) for flag, reason in watch.reasons(drift).items()),
        *(
            (way, first_few(ids, _IDS_SHOWN, one_line))
            for way, ids in watch.changed_items(drift).items()
        ),
        ("See", formatting.command("show", each.run, *store_flag) if each.run else ""),
        ("To accept it", accept),
    )


def _earlier(points: Sequence[HistoryEntry]) -> Iterator[RenderableType]:
    table, flags = grid("left", "wrap"), list(watch.new_flags(points))
    shown = list(enumerate(points))[-_RUNS_SHOWN:]
    for index, point in shown:
        drifts = [
            f"Drift: {each.name}. {next(iter(watch.reasons(each.drift).values()))}"
            for at, each in flags
            if at == index
        ]
        gaps = dict.fromkeys(f"Gap: {e.model}. {e.gap}" for e in point.results if e.gap)
        for event in (*drifts, *gaps):
            table.add_row(Text(one_line(point.created_at[:10]), "dim"), Text(one_line(event, 500)))
    if table.row_count:
        yield Text(f"In the {count(len(shown), 'run')} before", "bold")
        yield indented(table)


def audit_screen(audit: Audit) -> Group:
    ties = f", of which {audit.ties:,} labelled a tie" if audit.ties else ""
    title = Text.assemble(("judges", "bold"), f" · {count(audit.pairs, 'pair')}{ties}")
    gaps = [f"{name} was not measured. {why}" for name, why in audit.gaps.items()]
    return in_sections(
        [title, *([Text(MODEL_LABELLED, "yellow")] if audit.model_labelled else [])],
        *map(_judge, audit.judges),
        _between("Between the judges", audit.between_judges, watch.KAPPA_RULE),
        _between("Between the annotators", audit.annotators or Agreement()),
        [Text(one_line(line, 900), "yellow") for line in (*audit.notes, *gaps)],
    )


def _judge(judge: JudgeScores) -> Iterator[RenderableType]:
    yield Text(one_line(judge.name), "bold")
    table = grid("left", "right", "left", "wrap")
    for row in watch.judge_rows(judge):
        cells = map(Text, (row.label, row.value, row.interval))
        table.add_row(*cells, Text(f"{row.basis}: {row.meaning}", "dim"))
    yield indented(table)


def _judge_table(judges: Sequence[JudgeScores]) -> Table:
    """A line for each judge, without its agreement, which is its score, and without intervals."""
    heads = [row.label.lower() for row in watch.judge_rows(judges[0])[1:]]
    table = grid("wrap", *["right"] * len(heads), heads=("", *heads))
    for judge in judges:
        values = (row.value for row in watch.judge_rows(judge)[1:])
        table.add_row(*map(Text, (one_line(judge.name), *values)))
    return table


def _agreement_lines(agreement: Agreement) -> Iterator[RenderableType]:
    table = grid("left", "right", "left", "wrap")
    for each in agreement.cohen_kappa:
        cells = "Cohen's kappa", kappa(each.kappa), watch.kappa_interval(each.low, each.high)
        between = f"{each.a} and {each.b}, on {count(each.n, agreement.unit)}"
        table.add_row(*map(Text, cells), Text(one_line(between), "dim"))
    interval = watch.kappa_interval(agreement.fleiss_kappa_low, agreement.fleiss_kappa_high)
    table.add_row(*map(Text, ("Fleiss' kappa", kappa(agreement.fleiss_kappa), interval, "")))
    yield table


def _between(title: str, agreement: Agreement, *notes: str) -> Iterator[RenderableType]:
    if agreement.cohen_kappa:
        yield Text(title, "bold")
        yield from map(indented, _agreement_lines(agreement))
        yield from (indented(Text(note, "dim")) for note in notes)
