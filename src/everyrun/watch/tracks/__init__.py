"""What is measured. A track is a suite for the engine, and a way to score its trials."""

from collections.abc import Callable
from pathlib import Path

from everyrun.watch.tracks.agents import AgentTrack
from everyrun.watch.tracks.capability import Capability
from everyrun.watch.tracks.injection import Injection
from everyrun.watch.tracks.judge import Judging
from everyrun.watch.tracks.track import Track

TRACKS: dict[str, Callable[[Path], Track]] = {
    "capability": Capability.read,
    "injection": Injection.read,
    "judge": Judging.read,
}

__all__ = ["TRACKS", "AgentTrack", "Judging", "Track"]
