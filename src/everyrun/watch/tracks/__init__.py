"""What is measured. A track is a suite for the engine, and a way to score its trials."""

from collections.abc import Callable
from pathlib import Path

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
