"""A profile: what one domain's tools and failures look like."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from everyrun.files import Form, OneOrMore, Text, read_yaml, validate
from everyrun.records import InputError

_GENERAL = Path(__file__).with_name("general.yaml")


def _check_pattern(pattern: str) -> str:
    try:
        matches_nothing = re.compile(pattern).match("")
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{pattern!r} is not a regular expression: {error}") from None
    if matches_nothing:
        raise ValueError(f"{pattern!r} matches empty text, so it would match everywhere")
    return pattern


Patterns = OneOrMore[Annotated[Text, AfterValidator(_check_pattern)]]


def _general(key: str) -> Any:
    return Field(default_factory=lambda: getattr(general_profile(), key))


class Profile(Form):
    """The patterns by which signals recognise one domain's tools, errors and boilerplate."""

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
        return _kind(tool, tuple(self.reads), tuple(self.writes)) == "write"

    def is_read(self, tool: str) -> bool:
        return _kind(tool, tuple(self.reads), tuple(self.writes)) == "read"


@lru_cache(maxsize=4096)
def _kind(tool: str, reads: tuple[str, ...], writes: tuple[str, ...]) -> str | None:
    if tool in reads or tool in writes:
        return "read" if tool in reads else "write"
    names = tool.lower(), re.split(r"__|[./]", tool.lower())[-1]  # Without its server's prefix.
    for kind, globs in (("read", reads), ("write", writes)):
        if any(fnmatchcase(name, glob.lower()) for glob in globs for name in names):
            return kind
    return None


@cache
def general_profile() -> Profile:
    return validate(Profile, read_yaml(_GENERAL))


def choose_profile(path: str | Path | None, mask: Sequence[str]) -> Profile:
    """The profile in that file, or the general one, with more patterns to mask."""
    profile = general_profile() if path is None else validate(Profile, read_yaml(Path(path)))
    try:
        patterns = [_check_pattern(each) for each in ([mask] if isinstance(mask, str) else mask)]
    except ValueError as error:
        raise InputError(f"{error}.", "--mask") from None
    return profile.model_copy(update={"mask": [*profile.mask, *patterns]})
