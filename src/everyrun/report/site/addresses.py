"""Where each page is, from the site's root. No name reaches a path or a link as it was written."""

import re
from functools import lru_cache

from everyrun.files import stable_hash
from everyrun.records import BASE
from everyrun.report.site.privacy import publishable

HOME, RUNS = "index.html", "runs/index.html"
TWO_TRIALS = "runs/trials.html"
FOLDERS = ("runs", "compare", "watch", "static")

_SLUG = r"[a-z0-9-]*[0-9a-f]{8}"
PATTERN = re.compile(
    rf"""index\.html | runs/(?:index|trials)\.html | static/[a-z_]+\.(?:css|js)
    | runs/(?P<run>{_SLUG})/(?:
        index\.html | tasks\.(?:csv|js)
        | (?P<task>{_SLUG})/(?: (?:search|steps|requests)\.js | (?:index|(?:{_SLUG}-)?-?\d+)\.html )
    )
    | compare/(?P<a>[0-9a-f]{{8}})-(?P<b>[0-9a-f]{{8}})\.html
    | watch/{_SLUG}\.html""",
    re.VERBOSE,
)


def _hash(*names: str) -> str:
    return stable_hash(names, 8)


@lru_cache(maxsize=4096)
def slug(name: str, *scope: str) -> str:
    """Readable, and by its hash distinct even where a file system ignores case."""
    readable = re.sub("[^a-z0-9]+", "-", publishable(name, ()).lower())[:24].strip("-")
    digest = _hash(name, *scope)
    whole = f"{readable}-{digest}".lstrip("-")
    # What looks like a key would be masked in a link.
    return whole if publishable(whole, ()) == whole else digest


def run_slug(run_id: str) -> str:
    """The id of an exported file is its path, which stays out of the site."""
    return run_id if re.fullmatch("[0-9a-f]{8}", run_id) else _hash(run_id)


def run_page(run: str) -> str:
    return f"runs/{run}/index.html"


def tasks_file(run: str) -> str:
    return f"runs/{run}/tasks.csv"


def task_list(run: str) -> str:
    return f"runs/{run}/tasks.js"


def task_folder(run: str, suite: str, task: str) -> str:
    return f"runs/{run}/{slug(task, suite)}/"


def trial_file(variant: str, number: int) -> str:
    """In its task's folder."""
    return f"{number}.html" if variant == BASE else f"{slug(variant)}-{number}.html"


def cause_filter(title: str) -> str:
    """The value of a grid's filter for a cause, which stays the same whatever its rank."""
    return f"cause-{_hash(title)}"


def side_by_side(
    a: str, b: str | None = None, step: int | None = None, beside: int | None = None
) -> str:
    """Of two trials' pages. Without `b`, the page picks one. The two steps are set in one row."""
    named = {"a": a, "b": b, "at": f"{step},{beside}" if step and beside else None}
    parts = (
        f"{name}={value.removeprefix('runs/').removesuffix('.html')}"
        for name, value in named.items()
        if value
    )
    return f"{TWO_TRIALS}?{'&'.join(parts)}"


def compare_page(a: str, b: str) -> str:
    return f"compare/{a}-{b}.html"


def series_page(track: str, model: str) -> str:
    return f"watch/{slug(track, model)}.html"
