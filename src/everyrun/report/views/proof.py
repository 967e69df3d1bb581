"""The view model of a proof: its finding in words, and its curve."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from everyrun.diagnosis import PassCount, Proof
from everyrun.report.formatting import count, interval
from everyrun.stats import Figure


class ChancePoint(NamedTuple):
    """The chance of passing if a trial is played anew from one step."""

    step: int
    """One more than the trial's last step stands for its end."""
    passed: int
    n: int
    chance: Figure
    side: Literal["before", "after"] | None
    """Set on the two points around the proved step."""
    run: str
    """The stored run of these forks, which `everyrun show` opens."""


@dataclass(frozen=True, slots=True)
class ProofView:
    """A proof as it is shown. Its `evidence` can hold raw text from a trial."""

    proof: Proof

    @property
    def headline(self) -> str:
        proof = self.proof
        return {
            "agent_step": f"Lost at step {proof.step}",
            "user_step": f"Lost at step {proof.step}, by the simulated user",
            "fails_from_start": "No step is to blame: it fails from the start",
            "never_lost": "No step is to blame: forks from its very end often pass",
            "too_thin": "No step was shown: the evidence is too thin",
            "stopped": "The proof is unfinished",
            "no_forks": "It cannot be proved",
        }[proof.result]

    @property
    def evidence(self) -> list[str]:
        """The sentences that back the headline. Those about a step count only the fresh forks."""
        proof = self.proof
        if proof.before and proof.after:
            return [
                f"From just before it, {_passed(proof.before, 'fresh fork')}.",
                f"From just after it, {_passed(proof.after, 'fresh fork')}.",
            ]
        if proof.after:
            return [
                f"From the start, {_passed(proof.after)}.",
                "Look at the task, the prompt and the tools, and at its fault if it has one.",
            ]
        if proof.before:
            return [
                f"With every step kept, {_passed(proof.before)}.",
                "Look for a user who left early, a time limit, or a check that varies or changed.",
            ]
        if proof.reason:
            return [proof.reason[0].upper() + proof.reason[1:]]
        return [f"In {count(proof.forks, 'fork')}, no one step took passing from often to seldom."]

    @property
    def curve(self) -> list[ChancePoint]:
        """At each step that was tried, in order, from all the forks there."""
        points, step = self.proof.points, self.proof.step
        sides: dict[int, Literal["before", "after"]] = {}
        if step is not None:
            sides = {step: "before", min(p.step for p in points if p.step > step): "after"}
        return [
            ChancePoint(p.step, p.count.passed, p.count.n, p.count.chance, sides.get(p.step), p.run)
            for p in points
        ]

    @property
    def before(self) -> ChancePoint | None:
        """The point just before the proved step, whose forks made the proof's `passing` moves."""
        return next((point for point in self.curve if point.side == "before"), None)


def _passed(forks: PassCount, noun: str = "fork") -> str:
    return f"{forks.passed} of {count(forks.n, noun)} passed ({interval(forks.chance)})"
