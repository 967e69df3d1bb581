"""What every kind of agent implements."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from everyrun.agents.episode import Episode
from everyrun.records import Fingerprint
from everyrun.sandbox import Environment

MAX_REPLY_BYTES = 32 * 2**20
TOO_LONG = f"its reply is over the limit of {MAX_REPLY_BYTES // 2**20} MiB."


class Agent(ABC):
    scripted = False
    """A script and not a model, which every result must say."""
    external = False
    """The user's own program, which may act through tools that we cannot see."""
    code: Fingerprint | None = None

    def load(self, environments: Sequence[Environment]) -> None:  # noqa: B027
        """Get ready to play in these. Raises InputError. It may be called again."""

    async def verify(self) -> None:  # noqa: B027
        """Before any trial, raise InputError or Refused if the agent cannot work."""

    @abstractmethod
    async def play(self, episode: Episode) -> None:
        """Act, and call `episode.end_turn` with each reply, until that returns False."""
