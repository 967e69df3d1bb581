"""One invocation of `watch`: measure, add a point to the history, and write the site."""

from collections.abc import Sequence
from datetime import UTC, datetime

from everyrun.engine import Result
from everyrun.records import InputError
from everyrun.stats import HistoryEntry
from everyrun.stats.judging import between_judges
from everyrun.store import Store
from everyrun.watch.config import Config, missing_key
from everyrun.watch.history import add_point, verify_folder, verify_history
from everyrun.watch.measuring import Job


def verify(config: Config) -> None:
    """Raise InputError for what would make the calls a waste."""
    verify_history(config.history, config.demo)
    if config.site:
        verify_folder(config.site, "site")
    missing = [missing_key(model.options.model or "") for model in config.models]
    if None not in missing:
        names = " or ".join(dict.fromkeys(filter(None, missing)))
        raise InputError(f"no model has its key. Set the environment variable {names}.")


def record(config: Config, jobs: Sequence[Job], when: datetime | None = None) -> list[HistoryEntry]:
    """The history, with tonight's point at its end."""
    votes = {job.model.name: job.votes for job in jobs if job.votes}
    point = HistoryEntry(
        created_at=(when or datetime.now(UTC)).isoformat(timespec="seconds"),
        results=[job.measurement for job in jobs],
        demo=config.demo,
        agreement=between_judges(votes) if len(votes) > 1 else None,
    )
    return add_point(config.history, point, config.publish_text)


def publish(config: Config, history: list[HistoryEntry], store: Store) -> None:
    """A run's pages quote its items, so without `publish_text` the site is the history alone."""
    if config.site is None:
        return
    from everyrun.report.site import write_site

    runs = [each.run for each in history[-1].results if each.run and config.publish_text]
    results = [Result(store.find(run), store.folder) for run in runs]
    write_site(config.site, results=results, history=history, transcripts=config.publish_text)
