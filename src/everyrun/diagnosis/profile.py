"""A profile: what one domain's tools and failures look like."""

import re
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from everyrun.files import Form, OneOrMore, Text, read_yaml, validate

_GENERAL = Path(__file__).with_name("general.yaml")


def check_pattern(pattern: str) -> str:
    try:
        matches_nothing = re.compile(pattern).match("")
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    if matches_nothing:
        raise ValueError(f"{pattern!r} matches empty text, so it would match everywhere")
    return pattern


Patterns = OneOrMore[Annotated[Text, AfterValidator(check_pattern)]]


def _general(key: str) -> Any:
    return Field(default_factory=lambda: getattr(general_profile(), key))


class Profile(Form):
    name: Text = "unnamed"
    errors: Patterns = _general("errors")
    """How the output of a failed tool call opens."""
    crashes: Patterns = _general("crashes")
    """A program that died, anywhere in an output."""
    blocks: Patterns = _general("blocks")
    """A filter, a bot check or a refusal of access, anywhere in an output."""
    partial: Patterns = _general("partial")
    """An output that says it is only a part of what there is."""
    stalls: Patterns = _general("stalls")
    """How an agent says that it is getting nowhere."""
    reads: OneOrMore[Text] = _general("reads")
    """Tools that change nothing, as names or globs."""
    writes: OneOrMore[Text] = _general("writes")
    """Tools that change something. An exact name beats a glob, and otherwise `reads` wins."""
    boilerplate: Patterns = _general("boilerplate")
    """Text to leave out of digests."""
    mask: Patterns = _general("mask")
    """Text that must never reach a judge. Keys are masked in any case."""
    rubric: dict[Text, Text] = _general("rubric")
    """The questions that a judge scores from 1 to 5, by name."""
    tools: OneOrMore[Text] | None = None
    """The tools and speakers of the profiled runs. Traces with many others get a warning."""
    error_rate: Annotated[float, Field(ge=0, le=1)] | None = None
    """The share of their tool calls that failed. Traces far from it get a warning."""

    def is_write(self, tool: str) -> bool:
        return _is_write(tool, tuple(self.reads), tuple(self.writes))


@lru_cache(maxsize=4096)
def _is_write(tool: str, reads: tuple[str, ...], writes: tuple[str, ...]) -> bool:
    if tool in reads or tool in writes:
        return tool not in reads
    names = tool.lower(), re.split(r"__|[./]", tool.lower())[-1]  # Without its server's prefix.

    def among(globs: tuple[str, ...]) -> bool:
        return any(fnmatchcase(name, glob.lower()) for glob in globs for name in names)

    return among(writes) and not among(reads)


@cache
def general_profile() -> Profile:
    return load_profile(_GENERAL)


def load_profile(path: Path) -> Profile:
    return validate(Profile, read_yaml(path))
