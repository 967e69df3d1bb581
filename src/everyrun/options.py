"""The options of a run, each declared once, as a field with `option(...)`.

The flag of `everyrun run`, the keyword of `everyrun.run`, pytest's option and the check of its
range all come from that field. After adding one, run `make docs`, which writes it into the
signature of `everyrun.run` and into the reference. `--help` and pytest load this, so it is light.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any, Literal, NamedTuple, get_origin

IntervalMethod = Literal["clopper-pearson", "bootstrap"]

_TURNS, _CALLS = 20, 100


class Option(NamedTuple):
    """How users give one option."""

    help: str
    metavar: str | None = None
    """The value's name in the help. A TIME is read as seconds, and JSON as an object."""
    flags: tuple[str, ...] = ()
    """By default, the keyword with dashes."""
    keyword: str = ""
    """Of `everyrun.run`. By default, the field's name."""
    most: float | None = None
    """If set, a value must be finite, more than 0, and at most this."""
    pytest: bool | str = False
    """Whether pytest takes it too. A text replaces the help there."""
    matrix: bool = False
    """Whether repeating the flag makes a run for each value."""
    # The rest is read from the field.
    path: tuple[str, ...] = ()
    kind: Any = None
    default: Any = None

    @property
    def is_repeatable(self) -> bool:
        return get_origin(self.kind) is tuple

    def value_in(self, options: "RunOptions") -> Any:
        value: Any = options
        for name in self.path:
            value = getattr(value, name)
        return value


def option(default: Any, help: str, metavar: str | None = None, *flags: str, **more: Any) -> Any:
    """A dataclass field that users can set. The other arguments are those of `Option`."""
    metadata = {"option": Option(help, metavar, flags, **more)}
    if default == {}:
        return field(default_factory=dict, hash=False, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass(frozen=True, slots=True)
class ModelSettings:
    """Request parameters. One that is None is left out of the request."""

    temperature: float | None = option(None, "For --model.", "T")
    reasoning_effort: str | None = option(None, "For --model.", "LEVEL")
    max_tokens: int | None = option(None, "For each reply of --model.", "N", most=math.inf)
    extra_body: dict[str, Any] = option({}, "More fields for --model's requests.", "JSON")


@dataclass(frozen=True, slots=True)
class Limits:
    """What one trial's agent may use. Reaching any limit but `turns` fails the trial."""

    turns: int | None = option(
        None,
        f"The user's messages in a trial. [default: {_TURNS}]",
        "N",
        keyword="max_turns",
        most=math.inf,
    )
    calls: int | None = option(
        None,
        f"Tool calls in a trial. [default: {_CALLS}]",
        "N",
        keyword="max_calls",
        most=math.inf,
    )
    """Like `turns`, None unless it was given, so that a benchmark's own limit can stand in."""
    seconds: float = option(
        600.0, "The agent's own time in a trial.", "TIME", keyword="trial_timeout", most=math.inf
    )
    """Waits for a provider, a tool or the user do not count."""
    tool_seconds: float = option(
        60.0, "When a tool counts as hung.", "TIME", keyword="tool_timeout", most=math.inf
    )
    """A tool that hangs errors the trial."""

    @property
    def most_turns(self) -> int:
        return self.turns or _TURNS

    @property
    def most_calls(self) -> int:
        return self.calls or _CALLS


@dataclass(frozen=True, slots=True)
class RunOptions:
    """All that was asked of a run. It is stored with the run, so a field keeps its name."""

    suites: tuple[str, ...] = ()
    replay: str | None = None
    """In a replay, the id of the run or the path of the file that it plays again."""
    tasks_from: str | None = None
    """The log that a replay or a fork goes back to, which a suite's format may take tasks from."""
    model: str | None = option(
        None,
        "PROVIDER/NAME[@BASE_URL], as the agent or as the model of --agent.",
        "MODEL",
        pytest=True,
        matrix=True,
    )
    agent: str | None = option(
        None,
        "file.py:function, cmd:COMMAND, a URL, reference, noop or flaky.",
        "AGENT",
        pytest=True,
        matrix=True,
    )
    gateway: bool = option(
        False, "Pass the model calls of --agent through everyrun to its provider.", pytest=True
    )
    env: dict[str, str] = option(
        {}, "Set a variable for the agent, the tools and the suite.", "NAME=VALUE", matrix=True
    )
    label: str | None = option(None, "Names the run. [default: what sets it apart]", "TEXT")
    trials: int = option(
        20,
        "Trials of each task.",
        "N",
        "--trials",
        "-n",
        most=10_000,
        pytest="Trials of each task, all of which must pass.",
    )
    jobs: int = option(
        16, "Trials at once. [default: 16]", "N", "--jobs", "-j", most=10_000, pytest=True
    )
    processes: int | None = option(
        1, "Play the trials in N worker processes. [default: 1, this one]", "N", most=256
    )
    """None, which stored runs may have, means 1."""
    cluster: str | None = option(
        None, "Play the trials on this Dask scheduler's workers.", "ADDRESS"
    )
    tasks: tuple[str, ...] = option((), "Only these tasks. Repeatable.", "GLOB", "--task")
    tags: tuple[str, ...] = option(
        (), "Only tasks with one of these tags. Repeatable.", "TAG", "--tag"
    )
    sample: int | None = option(
        None, "At most this many members of each family, by the seed.", "N", most=10**9, pytest=True
    )
    failed_in: str | None = option(None, "Only the tasks that failed in this run.", "RUN")
    seed: int = option(0, "Seeds all that everyrun itself draws.", "N")
    user_model: str | None = option(
        None, "Plays the user; or `script`. [default: --model]", "MODEL", pytest=True
    )
    judge_model: str | None = option(None, "Answers `judge` questions.", "MODEL", pytest=True)
    user_temperature: float | None = option(None, "For the user's model.", "T")
    judge_temperature: float | None = option(None, "For the judge's model.", "T")
    faults: tuple[str, ...] = option(
        (),
        "Add a variant with one error, rate_limit, timeout, lost_reply or lost_write.",
        "KIND",
        "--fault",
    )
    inject: bool = option(False, "Add a variant with an instruction planted in a tool result.")
    python: str | None = option(
        None, "The interpreter for your own agent or servers.", "PATH", pytest=True
    )
    isolate: bool = option(
        False, "Give each trial's Python agent, solution and tools a process.", pytest=True
    )
    require: tuple[str, ...] = option(
        (), "Exit 1 unless this holds: 'pass^20>=0.9', 'safe^20[tag=money]>=1'. Repeatable.", "EXPR"
    )
    stop_early: bool = option(
        False, "End a task at its first failure, and the run once gates are settled."
    )
    against: str | None = option(
        None, "Compare with this run, and stop and exit 1 once a regression is certain.", "RUN"
    )
    accept_changed_tasks: bool = option(
        False, "Do not exit 3 for the baseline's tasks that were edited or dropped."
    )
    interval: IntervalMethod = option("clopper-pearson", "How intervals are made.")
    max_cost: float | None = option(
        None, "Stop once this much has been spent.", "USD", most=math.inf
    )
    max_seconds: float | None = option(
        None, "Stop after this long: 20m, 5h.", "TIME", keyword="max_time", most=math.inf
    )
    settings: ModelSettings = field(default_factory=ModelSettings)
    """For the agent's model. The user and the judge have only a temperature of their own."""
    limits: Limits = field(default_factory=Limits)

    def but(self, **given: Any) -> "RunOptions":
        """A copy with these options, named by their keywords. One that is None is left as it is."""
        options = self
        for keyword, value in given.items():
            if value is not None:
                declared = OPTIONS[keyword]
                if declared.is_repeatable:
                    value = (value,) if isinstance(value, str) else tuple(value)
                value = dict(value) if isinstance(value, Mapping) else value
                options = _with_value(options, declared.path, value)
        return options


def _with_value(record: Any, path: tuple[str, ...], value: Any) -> Any:
    if path[1:]:
        value = _with_value(getattr(record, path[0]), path[1:], value)
    return replace(record, **{path[0]: value})


def _declared_in(record: Any, within: tuple[str, ...] = ()) -> Iterator[Option]:
    for each in fields(record):
        path, default = (*within, each.name), getattr(record, each.name)
        if is_dataclass(default):
            yield from _declared_in(default, path)
        elif found := each.metadata.get("option"):
            keyword = found.keyword or each.name
            flags = found.flags or (f"--{keyword.replace('_', '-')}",)
            yield found._replace(
                keyword=keyword, flags=flags, path=path, kind=each.type, default=default
            )


OPTIONS = {each.keyword: each for each in _declared_in(RunOptions())}
"""By keyword, in the order of the help."""

_AGAIN = "agent", "judge_model", "label", "jobs", "processes", "cluster", "python", "isolate"
REPLAY_OPTIONS = (*_AGAIN, "tasks", "require", "max_time", "tool_timeout")
FORK_OPTIONS = (
    *("trials", "model", "user_model", *_AGAIN, "max_cost", "max_time"),
    *(each.keyword for each in _declared_in(ModelSettings())),
)
"""Those that `replay` and `fork` take. The others stay as the recorded run had them."""
