"""What the pages of a watch history show: each track's series, and their points."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple

from everyrun.report.site import addresses, charts
from everyrun.report.views.watch import new_flags
from everyrun.stats import Agreement, Figure, HistoryEntry, Kappa, Measurement

POINTS_DRAWN = 90
_DATE_TICKS = 4


class SeriesPoint(NamedTuple):
    """One measurement of a series, and its place on the chart."""

    number: int
    """Of its point in the history, from 1."""
    point: HistoryEntry
    result: Measurement
    x: float | None
    """None if it is too old to be drawn."""
    new_flag: bool
    """It is flagged, and not just because an earlier fall has lasted."""


@dataclass(frozen=True, slots=True)
class SeriesView:
    """One model on one track, over time."""

    track: str
    model: str
    points: list[SeriesPoint]
    chart: charts.Chart
    current: bool
    """It is in the last point."""

    @property
    def address(self) -> str:
        return addresses.series_page(self.track, self.model)

    @property
    def latest(self) -> Measurement:
        return self.points[-1].result

    @property
    def events(self) -> list[SeriesPoint]:
        """The flags and gaps that are drawn."""
        drawn = [night for night in self.points if night.x is not None]
        return [night for night in drawn if night.result.gap or night.new_flag]

    @property
    def flagged(self) -> SeriesPoint | None:
        """The last measurement, if the series is still watched and that one has a flag."""
        last = next((night for night in reversed(self.points) if not night.result.gap), None)
        return last if self.current and last and last.result.drift.flagged else None

    @property
    def explained(self) -> list[SeriesPoint]:
        """The gaps and flags that the series' page has a section for, latest first."""
        flagged = self.flagged
        return [e for e in reversed(self.points) if e.result.gap or e.new_flag or e is flagged]


@dataclass(frozen=True, slots=True)
class TrackView:
    name: str
    series: list[SeriesView]
    """Best first, by the last point."""

    @property
    def measured(self) -> list[SeriesView]:
        return [each for each in self.series if each.current and not each.latest.gap]

    @property
    def categories(self) -> list[str]:
        return sorted({name for each in self.measured for name in each.latest.by_category})

    def rank(self, series: SeriesView) -> int:
        score = series.latest.score.value or 0
        return 1 + sum((each.latest.score.value or 0) > score for each in self.measured)


def tracks(history: Sequence[HistoryEntry]) -> list[TrackView]:
    first = max(len(history) - POINTS_DRAWN, 0)
    found: dict[str, dict[str, list[SeriesPoint]]] = {}
    flags = {(n, result.series) for n, result in new_flags(history)}
    for n, point in enumerate(history):
        x = charts.across(n - first, len(history) - first - 1) if n >= first else None
        for result in point.results:
            models = found.setdefault(result.track, {})
            night = SeriesPoint(n + 1, point, result, x, (n, result.series) in flags)
            models.setdefault(result.model, []).append(night)
    return [_track(name, models, history, first) for name, models in found.items()]


def _track(
    name: str, models: dict[str, list[SeriesPoint]], history: Sequence[HistoryEntry], first: int
) -> TrackView:
    scores = [night.result.score for own in models.values() for night in own]
    lowest = min((s.low or 0 for s in scores if s.value is not None), default=0)
    # Where the axis starts. All of a track's charts share it.
    floor = 0.5 if lowest >= 0.5 else 0.25 if lowest >= 0.25 else 0
    drawn, series = history[first:], []
    ticks = _date_ticks(drawn)
    for model, nights in models.items():
        known = {night.number - 1 - first: night.result.score for night in nights}
        points = [
            (charts.across(n, len(drawn) - 1), point.created_at[:10], known.get(n, Figure()))
            for n, point in enumerate(drawn)
        ]
        chart = charts.Chart([charts.line(model, points, floor)], ticks, charts.rate_ticks(floor))
        series.append(SeriesView(name, model, nights, chart, nights[-1].number == len(history)))
    series.sort(key=lambda s: (not s.current, bool(s.latest.gap), -(s.latest.score.value or 0)))
    return TrackView(name, series)


def _date_ticks(points: Sequence[HistoryEntry]) -> list[charts.Tick]:
    last = len(points) - 1
    chosen = sorted({round(last * n / (_DATE_TICKS - 1)) for n in range(_DATE_TICKS)})
    return [charts.Tick(charts.across(n, last), _day(points[n].created_at)) for n in chosen]


def _day(timestamp: str) -> str:
    try:
        day = datetime.fromisoformat(timestamp)
    except ValueError:
        return timestamp[:10]
    return f"{day.day} {day:%b}"


def kappa_matrix(agreement: Agreement | None) -> dict[str, dict[str, Kappa]]:
    matrix: dict[str, dict[str, Kappa]] = {}
    for each in agreement.cohen_kappa if agreement else ():
        matrix.setdefault(each.a, {})[each.b] = matrix.setdefault(each.b, {})[each.a] = each
    return dict(sorted(matrix.items()))
