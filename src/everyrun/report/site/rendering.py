"""Fills templates. Every value passes through here, where it is cleaned and then escaped."""

from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from everyrun.records import BASE, VERSION, Run, show_row
from everyrun.report import formatting
from everyrun.report.site import addresses, charts
from everyrun.report.site.messages import message_html
from everyrun.report.site.privacy import publishable, without_folders
from everyrun.report.views import replay, trial, watch
from everyrun.report.views.proof import ProofView
from everyrun.report.views.run import FAILURE_KINDS, RunView
from everyrun.stats import Figure
from everyrun.stats.drift import p_in_words

_REMEMBERED = 2048
_SAFE = (Markup, int, float)
_one_line = lru_cache(maxsize=_REMEMBERED)(formatting.one_line)
_FILTERS = (
    *(formatting.count, formatting.cost, formatting.cost_a_trial, formatting.duration),
    *(formatting.percent, formatting.interval, formatting.points, formatting.points_interval),
    *(formatting.kappa, formatting.moment, formatting.model_name),
    *(formatting.task_label, p_in_words, show_row, without_folders),
    *(trial.arguments, trial.indented, watch.judge_rows),
)


class Renderer:
    """The site's templates, for pages that must not show these local folders."""

    def __init__(self, folders: tuple[str, ...]) -> None:
        self._folders = folders
        # A run repeats itself: its policy, its tool results and its names are in most trials.
        self._cleaned = lru_cache(maxsize=_REMEMBERED)(publishable)
        self._escaped = lru_cache(maxsize=_REMEMBERED)(lambda text: escape(self.clean(text)))
        self._credentials: Collection[str] = ()
        self._fragments: dict[Hashable, Markup] = {}
        self._subject: tuple[Run | None, str] = None, ""
        self._environment = Environment(
            loader=FileSystemLoader(Path(__file__).with_name("templates")),
            autoescape=True,
            finalize=self._finalize,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._environment.filters |= {each.__name__: each for each in _FILTERS} | {
            "brief": self.brief,
            "clean": self.clean,
            "markdown": lambda text: message_html(self.clean(text)),
            "number": "{:,}".format,
            "public_subject": self._public_subject,
        }
        self._environment.globals |= {
            "addresses": addresses,
            "charts": charts,
            "once": self._once,
            "formatting": formatting,
            "replays": replay,
            "ProofView": ProofView,
            "RunView": RunView,
            "trials": trial,
            "watch": watch,
            "FAILURE_KINDS": FAILURE_KINDS,
            "BASE": BASE,
            "UNKNOWN": Figure(),
            "VERSION": VERSION,
        }

    def clean(self, text: str) -> str:
        if not self._credentials:
            return self._cleaned(text, self._folders, ())
        held = tuple(each for each in self._credentials if each[:6] in text)
        return self._cleaned(text, self._folders, held)

    @contextmanager
    def masking(self, credentials: Collection[str]) -> Iterator[None]:
        """Mask these values too, in all that is cleaned or rendered meanwhile."""
        self._credentials = credentials
        try:
            yield
        finally:
            self._credentials = ()

    def brief(self, text: str, width: int = 160) -> str:
        return _one_line(self.clean(text), width)

    def _public_subject(self, run: Run) -> str:
        """Remembered, since thousands of pages in a row are of one run."""
        if self._subject[0] is not run:
            self._subject = run, formatting.public_subject(run)
        return self._subject[1]

    def step(self, view: trial.StepView) -> Markup:
        """One step of a conversation. Those that look the same are rendered once."""
        message, model_call = self._macros["message"], self._macros["model_call"]
        key = view.cache_key
        markup = self._once(key, message, view) if key else message(view)
        if not view.calls:
            return markup
        # Their times and tokens are never alike, so they are put into the step afterwards.
        calls = "".join(model_call(call, index) for index, call in view.calls)
        start, end, rest = str(markup).rpartition("</div>")
        return Markup(f"{start}{calls}{end}{rest}")

    @cached_property
    def _macros(self) -> dict[str, Callable[..., Markup]]:
        return vars(self._environment.get_template("steps.html").module)

    def _once(self, key: Hashable, macro: Callable[..., Markup], *arguments: object) -> Markup:
        """What the macro makes of its arguments, which `key` must tell from any others."""
        if self._credentials:
            return macro(*arguments)
        if (fragment := self._fragments.get((macro, key))) is None:
            if len(self._fragments) >= _REMEMBERED:
                self._fragments.clear()
            fragment = self._fragments[macro, key] = macro(*arguments)
        return fragment

    def _finalize(self, value: object) -> object:
        if isinstance(value, _SAFE):
            return value
        return escape(self.clean(str(value))) if self._credentials else self._escaped(str(value))

    def render(self, template: str, **values: Any) -> bytes:
        return self._environment.get_template(f"{template}.html").render(values).encode()


renderer_for = lru_cache(maxsize=2)(Renderer)
