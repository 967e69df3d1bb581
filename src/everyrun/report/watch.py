"""The screens of `everyrun watch`."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager

from rich.console import Console, Group, RenderableType
from rich.text import Text

from everyrun.engine import Progress
from everyrun.report import words
from everyrun.report.judges import agreement_lines, judge_table
from everyrun.report.live import live, progress_line
from everyrun.report.screen import grid, in_sections, indented
from everyrun.report.words import count, one_line, percent, points
from everyrun.stats import Measurement, HistoryEntry

DEMO = "The models are scripts and the dates are made up: these figures say nothing of any model."

_IDS_SHOWN = 12


def showing_jobs(
    jobs: Sequence[tuple[str, Progress]], console: Console
) -> AbstractContextManager[None]:
    return live(console, lambda: _progress(jobs))


def _progress(jobs: Sequence[tuple[str, Progress]]) -> Text:
    """A line for each job that is under way."""
    going = [(name, each) for name, each in jobs if each.run and not each.run.stopped]
    shown = [(name, each) for name, each in going if each.done < each.planned]
    return Text("\n".join(f"{one_line(name)}: {progress_line(each)}" for name, each in shown))


def watch_screen(history: Sequence[HistoryEntry], store_flag: Sequence[str] = ()) -> Group:
    """The last point, and the flags and gaps of the month before it."""
    point = history[-1]
    tracks = dict.fromkeys(each.track for each in point.results)
    return in_sections(
        _title(point, len(history)),
        *(_track(point, [each for each in point.results if each.track == name]) for name in tracks),
        *(_flag(each, store_flag) for each in point.results),
        _earlier(history[-31:-1]),
        [Text(false_alarms(point), "dim")],
    )


def _title(point: HistoryEntry, number: int) -> Iterator[RenderableType]:
    flags = sum(each.drift.paired for each in point.results)
    gaps = sum(each.gap is not None for each in point.results)
    tested = any(each.drift.p_value is not None for each in point.results)
    calm = "no drift" if tested else "nothing to compare with"
    yield Text.assemble(
        ("watch", "bold"),
        f" · {one_line(words.moment(point.created_at))} · run {number} · ",
        (f"drift in {flags} of {len(point.results)} series", "bold red") if flags else calm,
        (f" · {count(gaps, 'gap')}" if gaps else "", "yellow"),
    )
    if point.demo:
        yield Text(DEMO, "yellow")


def _track(point: HistoryEntry, results: Sequence[Measurement]) -> Iterator[RenderableType]:
    track = results[0].track
    _, meaning, _ = words.track_title(track)
    yield Text.assemble((one_line(track), "bold"), (f"  {meaning.lower()}", "dim"))
    if measured := [each for each in results if not each.gap]:
        table = grid("wrap", "right", "left", "left", "right", "left")
        heads = "", "", "95% interval", "bootstrap", "n", "against the baseline"
        table.add_row(*(Text(head, "dim") for head in heads))
        for each in measured:
            cells = words.interval(each.score), words.interval(each.bootstrap), str(each.score.n)
            score = Text(percent(each.score.value), "bold")
            table.add_row(Text(one_line(each.model)), score, *map(Text, cells), _drift(each))
        yield indented(table)
        yield from _details(point, measured)
    for each in results:
        for note in [f"a gap. {each.gap}"] if each.gap else each.notes:
            yield indented(Text(one_line(f"{each.model}: {note}", 400), "yellow"))


def _drift(each: Measurement) -> Text:
    drift = each.drift
    if drift.difference is None:
        return Text("no baseline", "dim")
    moved = f"{points(drift.difference)} points"
    return Text(f"{moved}, DRIFT", "bold red") if drift.paired else Text(f"{moved}, within noise")


def _details(point: HistoryEntry, results: Sequence[Measurement]) -> Iterator[RenderableType]:
    if judges := [each.judge for each in results if each.judge]:
        yield Text()
        yield indented(judge_table(judges))
        yield from map(indented, agreement_lines(point.agreement) if point.agreement else ())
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


def _flag(each: Measurement, store_flag: Sequence[str]) -> Iterator[RenderableType]:
    drift = each.drift
    if not drift.paired and not drift.interval_rule:
        return
    title = "Drift" if drift.paired else "The interval rule alone fired"
    name = one_line(f"{each.model} on {each.track}")
    yield Text(f"{title}: {name}", "bold red" if drift.paired else "yellow")
    better = [item for item in drift.changed if item not in drift.worse]
    table = grid("left", "wrap")
    for label, fact in (
        ("Paired test", drift.paired_reason),
        ("Interval rule", drift.interval_rule_reason),
        ("Worse", words.first_few(drift.worse, _IDS_SHOWN)),
        ("Better", words.first_few(better, _IDS_SHOWN)),
        ("See", words.command("show", each.run, *store_flag) if each.run else ""),
    ):
        if fact:
            table.add_row(Text(label, "dim"), Text(one_line(fact, 1000)))
    yield indented(table)


def _earlier(points: Sequence[HistoryEntry]) -> Iterator[RenderableType]:
    table = grid("left", "wrap")
    for point in points:
        drifts = [
            f"Drift: {each.model} on {each.track}. {each.drift.paired_reason}"
            for each in point.results
            if each.drift.paired
        ]
        gaps = dict.fromkeys(f"Gap: {e.model}. {e.gap}" for e in point.results if e.gap)
        for event in (*drifts, *gaps):
            table.add_row(Text(one_line(point.created_at[:10]), "dim"), Text(one_line(event, 500)))
    if table.row_count:
        yield Text(f"In the {count(len(points), 'run')} before", "bold")
        yield indented(table)


def false_alarms(point: HistoryEntry) -> str:
    expected, most = point.false_alarms_a_month, point.most_false_alarms_a_month
    likely = "" if expected is None else f"about {expected:.1f}, and "
    return (
        f"False alarms to expect in a month of nightly runs, in {len(point.results)} "
        f"series: {likely}at most {most:.1f}."
    )
