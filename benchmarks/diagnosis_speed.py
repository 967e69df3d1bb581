"""CPU time to diagnose and digest a long trial, and to diagnose a run's worth of short ones.

    python benchmarks/diagnosis_speed.py

The trials are generated from a seed. Each time is the best of three.
"""

import json
import time
from collections.abc import Sequence
from random import Random

from everyrun.diagnosis import diagnose_trials
from everyrun.records import Step, ToolCall, Trial

_chance = Random(0)
_WORDS = [
    "".join(_chance.choices("etaoinshrdlucmfw", k=_chance.randint(2, 9))) for _ in range(5000)
]


def prose(characters: int) -> str:
    return " ".join(_chance.choices(_WORDS, k=characters // 5))[:characters]


def trial(task: str, rounds: int, output: int) -> Trial:
    """Four steps a round, of which one is a tool's output."""
    steps = [Step("system", prose(4000))]
    for number in range(rounds):
        name = "update_order" if number % 5 == 4 else "get_order"
        call = ToolCall(name, {"order": f"A-{1000 + number}"}, str(number))
        steps += [
            Step("user", f"A-{1000 + number}: {prose(100)}"),
            Step("assistant", tool_calls=[call]),
            Step("tool", json.dumps({"notes": prose(output)}), name=name, call_id=call.id),
            Step("assistant", prose(250)),
        ]
    return Trial(suite="generated", task=task, outcome="failed", steps=steps)


def report(label: str, trials: Sequence[Trial], digests: bool) -> None:
    times = []
    for _ in range(3):
        started = time.process_time()
        list(diagnose_trials(trials, digests=digests))
        times.append(time.process_time() - started)
    steps = [step for each in trials for step in each.steps]
    size = sum(len(step.body) for step in steps)
    print(f"{label:28} {len(steps):7,} steps {size:11,} characters {min(times):7.3f} s")


if __name__ == "__main__":
    report("one trial, digested", [trial("a", 32, 8900)], True)
    report("ten times the steps", [trial("a", 320, 8900)], True)
    report("ten times as long a step", [trial("a", 32, 93_000)], True)
    report("3,500 trials, no digests", [trial(str(n), 7, 700) for n in range(3500)], False)
