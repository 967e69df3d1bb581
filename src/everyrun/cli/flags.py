"""The arguments that several commands take, and a run's options as flags."""

import functools
import inspect
import json
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option
from typer.core import TyperCommand, TyperOption

from everyrun.options import OPTIONS

Command = Callable[..., None]
Given = dict[str, Any]
"""The run options that were given, by keyword."""

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_AMOUNT = r"(\d+\.?\d*|\.\d+) ?(ms|[dhms]) ?"


class StrictCommand(TyperCommand):
    """A command that refuses two values for an option that takes one. Typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        options = (each for each in self.params if isinstance(each, TyperOption))
        single = [each for each in options if not (each.multiple or each.is_flag)]
        for option in single:
            option.multiple = True
        parser = self.make_parser(ctx)
        for option in single:
            option.multiple = False
        given = parser.parse_args(list(args))[0]
        for option in single:
            if len(set(given.get(option.name or "", ()))) > 1:
                problem = "it takes one value, and was given several. Keep the one that you mean."
                raise BadParameter(problem, ctx, option)
        return super().parse_args(ctx, args)


def run_options(
    *keywords: str, defaults: bool = True, matrix: bool = False, **helps: str
) -> Callable[[Command], Command]:
    """Give a command these options' flags, in the place of its parameter `given`, which gets them.

    Without `defaults`, one that is left out stays out. `helps` replaces an option's help.
    With `matrix`, an option that can make one is a list.
    """

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_flags(**arguments: Any) -> None:
            values = {keyword: arguments.pop(keyword) for keyword in keywords}
            command(given={k: v for k, v in values.items() if v is not None}, **arguments)

        added = [_flag(keyword, defaults, matrix, helps.get(keyword)) for keyword in keywords]
        parameters = [
            parameter.replace(kind=parameter.KEYWORD_ONLY)
            for own in inspect.signature(command).parameters.values()
            for parameter in (added if own.name == "given" else [own])
        ]
        with_flags.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_flags.__annotations__ = {each.name: each.annotation for each in parameters}
        return with_flags

    return decorate


def _flag(
    keyword: str, with_default: bool, matrix: bool, help_text: str | None
) -> inspect.Parameter:
    """The option as a parameter that Typer reads."""
    declared = OPTIONS[keyword]
    parser = {"TIME": _seconds, "JSON": _json_object}.get(declared.metavar or "")
    varies = matrix and declared.matrix
    kind = list[str] if declared.is_repeatable or varies else str if parser else declared.kind
    shown = with_default and type(declared.default) in (int, float)
    default = f"{declared.default:g}" if shown and "[default" not in declared.help else None
    text = (help_text or declared.help) + " Repeat it for a run of each." * varies
    info = Option(*declared.flags, metavar=declared.metavar, help=text, parser=parser)
    return inspect.Parameter(
        keyword, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, info]
    )


def _json_object(text: str) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(fields := json.loads(text), dict):
            return fields
    raise BadParameter("""give a JSON object, such as '{"top_p": 0.9}'.""")


def _seconds(text: str) -> float:
    written = text.strip().lower()
    written += "s" if written.replace(".", "", 1).isdecimal() else ""
    if not re.fullmatch(f"({_AMOUNT})+", written):
        raise BadParameter(f"{text!r} is not a length of time, such as 90s, 20m or 1h30m.")
    return sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(_AMOUNT, written))


Suites = Annotated[
    list[str],
    Argument(metavar="SUITE", help="A folder, a bundled name, or a benchmark's checkout."),
]
RunName = Annotated[
    str,
    Argument(metavar="RUN", help="An id, a prefix of one, a label, an exported file, or `latest`."),
]
StoreFolder = Annotated[
    Path | None,
    Option(
        "--store",
        metavar="DIR",
        help="Where results are kept. [default: $EVERYRUN_STORE or .everyrun]",
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON document.")]
SourceName = Annotated[
    str, Argument(metavar="SOURCE", help="A run, or a file or folder that `import` reads.")
]
Mask = Annotated[
    list[str] | None,
    Option("--mask", metavar="REGEX", help="Never send this to a model. Repeatable."),
]
History = Annotated[
    Path | None,
    Option("--history", metavar="DIR", help="A `watch` history, to show its trends too."),
]
Variant = Annotated[str, Option(metavar="NAME", help="The fault or injection of TRIAL.")]
TASK = Argument(metavar="TASK", help="Its id, or suite/id.")
TRIAL = Argument(metavar="TRIAL", help="Counted from 0.")


# Options that several commands take, each with a help of its own.
env = functools.partial(Option, "--env", metavar="NAME=VALUE")
model = functools.partial(Option, "--model", metavar="MODEL")
output = functools.partial(Option, "--output", "-o")
suite = functools.partial(Option, "--suite", metavar="SUITE")
