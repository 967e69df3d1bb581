"""Fills templates. Every value passes through here, where it is cleaned and then escaped."""

from collections.abc import Callable, Hashable
from functools import lru_cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from everyrun.records import BASE, VERSION, show_cell, show_row
from everyrun.report import words
from everyrun.report.site import addresses, charts, tasks, transcript, wording
from everyrun.report.site.privacy import publishable, without_folders
from everyrun.stats import Figure
from everyrun.stats.drift import p_in_words

_REMEMBERED = 2048
_FILTERS = (
    *(words.count, words.cost, words.duration, words.interval, words.percent, words.tokens),
    *(words.gate_figure, words.kappa, words.moment, words.points, words.points_interval),
    *(p_in_words, show_cell, show_row, without_folders, words.cost_a_trial, words.mark_notes),
    *(wording.model_name, wording.subject, wording.task_label),
    *(transcript.arguments, transcript.indented),
)


class Renderer:
    def __init__(self, folders: tuple[str, ...]) -> None:
        self._folders = folders
        # A run repeats itself: its policy, its tool results and its names are in most trials.
        self._escaped = lru_cache(maxsize=_REMEMBERED)(lambda text: escape(self.clean(text)))
        self._fragments: dict[Hashable, Markup] = {}
        self._environment = Environment(
            loader=FileSystemLoader(Path(__file__).with_name("templates")),
            autoescape=True,
            finalize=self._finalize,
            undefined=StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
        )
        self._environment.filters |= {each.__name__: each for each in _FILTERS}
        self._environment.filters["brief"] = lru_cache(maxsize=_REMEMBERED)(self._brief)
        self._environment.filters["number"] = "{:,}".format
        self._environment.globals |= {
            "addresses": addresses,
            "charts": charts,
            "once": self._once,
            "tasks": tasks,
            "transcript": transcript,
            "wording": wording,
            "words": words,
            "BASE": BASE,
            "UNKNOWN": Figure(),
            "VERSION": VERSION,
        }

    def clean(self, text: str) -> str:
        return publishable(text, self._folders)

    def _brief(self, text: str, width: int = 160) -> str:
        return words.one_line(self.clean(text), width)

    def _once(self, key: Hashable, macro: Callable[..., Markup], *arguments: object) -> Markup:
        """What the macro makes of its arguments, which `key` must tell from any others."""
        if (fragment := self._fragments.get((macro, key))) is None:
            if len(self._fragments) >= _REMEMBERED:
                self._fragments.clear()
            fragment = self._fragments[macro, key] = macro(*arguments)
        return fragment

    def _finalize(self, value: object) -> object:
        if isinstance(value, Markup | int | float):
            return value
        return self._escaped(str(value))

    def render(self, template: str, **values: Any) -> bytes:
        return self._environment.get_template(f"{template}.html").render(values).encode()


renderer_for = lru_cache(maxsize=2)(Renderer)
