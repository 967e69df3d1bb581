"""The arguments that several commands take."""

import re
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_AMOUNT = r"(\d+\.?\d*|\.\d+) ?(ms|[dhms]) ?"


class Interval(StrEnum):
    clopper_pearson = "clopper-pearson"
    bootstrap = "bootstrap"


def seconds(text: str | float) -> float:
    written = str(text).strip().lower()
    written += "s" if written.replace(".", "", 1).isdecimal() else ""
    if not re.fullmatch(f"({_AMOUNT})+", written):
        raise BadParameter(f"{text!r} is not a length of time, such as 90s, 20m or 1h30m.")
    return sum(float(amount) * _SECONDS[unit] for amount, unit in re.findall(_AMOUNT, written))


RunName = Annotated[
    str, Argument(metavar="RUN", help="An id, a prefix of one, an exported file, or `latest`.")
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
Require = Annotated[
    list[str] | None,
    Option(
        "--require", metavar="EXPR", help="Exit 1 unless this holds: 'pass^20>=0.9'. Repeatable."
    ),
]
IntervalChoice = Annotated[Interval | None, Option("--interval", help="How intervals are made.")]
Jobs = Annotated[
    int | None, Option("--jobs", "-j", metavar="N", help="Trials at once. [default: 16]")
]
Processes = Annotated[
    int | None,
    Option(
        "--processes",
        metavar="N",
        help="Play the trials in N worker processes. [default: 1, this one]",
    ),
]
Cluster = Annotated[
    str | None,
    Option(
        "--cluster", metavar="ADDRESS", help="Play the trials on this Dask scheduler's workers."
    ),
]
Seed = Annotated[int, Option("--seed", metavar="N", help="Seeds all that everyrun itself draws.")]
JudgeModel = Annotated[
    str | None, Option("--judge-model", metavar="MODEL", help="Answers `judge` questions.")
]
MaxCost = Annotated[
    float | None, Option("--max-cost", metavar="USD", help="Stop once this much has been spent.")
]
MaxTime = Annotated[
    float | None,
    Option("--max-time", metavar="TIME", parser=seconds, help="Stop after this long: 20m, 5h."),
]
StopEarly = Annotated[
    bool,
    Option(
        "--stop-early", help="End a task at its first failure, and the run once gates are settled."
    ),
]
Isolate = Annotated[
    bool,
    Option("--isolate", help="Give each trial's Python agent, solution and tools a process."),
]
Python = Annotated[
    str | None,
    Option("--python", metavar="PATH", help="The interpreter for your own agent or servers."),
]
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
Tasks = Annotated[
    list[str] | None, Option("--task", metavar="GLOB", help="Only these tasks. Repeatable.")
]
Temperature = Annotated[float | None, Option(metavar="T", help="For --model.")]
ReasoningEffort = Annotated[str | None, Option(metavar="LEVEL", help="For --model.")]
