"""What a run and its workers say to each other. Both ends are the same version of everyrun."""

from dataclasses import dataclass
from typing import Any, Literal

from everyrun.records import Fingerprint, RunOptions, Trial, TrialKey, Usage
from everyrun.store import decode, encode, encode_redacted

PULSE_SECONDS = 1


@dataclass(frozen=True, slots=True)
class Brief:
    """The first message to a worker, which answers Ready or Unfit."""

    version: str
    options: RunOptions
    directory: str
    fingerprints: list[Fingerprint]
    """Of the suites and the agent, as the run read them."""
    base_urls: dict[str, str | None]
    solution_writes: dict[str, list[str]]
    """By task, the tables that its solution changed when the run played it."""
    archive: str | None = None
    """For another machine: the files, as a zip in base64."""


@dataclass(frozen=True, slots=True)
class Ready:
    room: int
    """The most trials that the worker can have in flight."""


@dataclass(frozen=True, slots=True)
class Unfit:
    cause: str


@dataclass(frozen=True, slots=True)
class Play:
    job: int
    key: TrialKey


@dataclass(frozen=True, slots=True)
class Cancel:
    job: int


@dataclass(frozen=True, slots=True)
class Played:
    """The one answer to each Play, also after a Cancel."""

    job: int
    trial: Trial
    raised: Literal["Outage", "Refused", "StopRun"] | None = None
    cause: str = ""
    retry_after: float | None = None


@dataclass(frozen=True, slots=True)
class Pulse:
    """What trials in flight have spent so far, which would otherwise be lost with the worker."""

    usage: dict[int, dict[str, Usage]]


@dataclass(frozen=True, slots=True)
class Notes:
    warnings: list[str]
    models: dict[str, dict[str, Any]]


@dataclass(frozen=True, slots=True)
class Ask:
    """For leave to call a provider. Each is followed by a Release, even if it was not admitted."""

    call: int
    provider: str
    tokens: float


@dataclass(frozen=True, slots=True)
class Admit:
    call: int
    round: int
    admitted: dict[str, float]
    fruitless_rounds: int


@dataclass(frozen=True, slots=True)
class Release:
    call: int


@dataclass(frozen=True, slots=True)
class Observed:
    provider: str
    round: int
    admitted: dict[str, float]
    headers: dict[str, str]


@dataclass(frozen=True, slots=True)
class Succeeded:
    provider: str


@dataclass(frozen=True, slots=True)
class Throttled:
    provider: str
    round: int
    wait: float
    named: bool


@dataclass(frozen=True, slots=True)
class Charged:
    usage: Usage
    at_most: float | None


Metering = Ask | Release | Observed | Succeeded | Throttled | Charged
Message = Brief | Play | Cancel | Admit | Ready | Unfit | Played | Pulse | Notes | Metering

_KINDS = {kind.__name__.encode(): kind for kind in Message.__args__}


def pack(message: Message, *, masked: bool = False) -> bytes:
    text = encode_redacted(message) if masked else encode(message)
    return f"{type(message).__name__} {text}".encode()


def unpack(frame: bytes) -> Message:
    kind, _, text = frame.partition(b" ")
    message: Message = decode(_KINDS[kind], text)
    return message
