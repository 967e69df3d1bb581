"""What is measured. A track is a suite for the engine, and a way to score its trials."""

from collections.abc import Callable
from pathlib import Path

from everyrun.suites import LIBRARY
from everyrun.watch.tracks.agents import AgentTrack
from everyrun.watch.tracks.base import BaseTrack, QuestionTrack
from everyrun.watch.tracks.capability import CapabilityTrack
from everyrun.watch.tracks.injection import InjectionTrack
from everyrun.watch.tracks.judge import JudgeTrack

TRACKS: dict[str, Callable[[Path], QuestionTrack]] = {
    "capability": CapabilityTrack.read,
    "injection": InjectionTrack.read,
    "judge": JudgeTrack.read,
}
BUILTIN = "builtin"
"""What a user writes, in place of a file, for the items that come with everyrun."""


def builtin_file(track: str) -> Path:
    return LIBRARY / "tracks" / f"{track}.yaml"


def track_file(track: str, given: str, folder: Path) -> Path:
    """The file that a user named for a track, relative to `folder`."""
    return builtin_file(track) if given == BUILTIN else folder / Path(given).expanduser()
