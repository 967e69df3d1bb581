"""How often the search of `diagnose --prove` is right, on simulated forks with known pass rates.

    python benchmarks/proof_search.py [TRIALS]

No database or agent is involved. A trial has 5 to 20 choices, and the signals suspect the wrong
write, which is 1 to 3 choices after the mistake.
"""

import asyncio
import sys
from collections import Counter
from collections.abc import Callable
from random import Random
from statistics import median

from everyrun.diagnosis.bisection import Bisection

Rate = Callable[[int, int, int, int], float]
"""The chance of passing at a point, given the mistake, the write and the number of choices."""


def falls(before: float, between: float = 0.0) -> Rate:
    return lambda at, mistake, write, _: before if at <= mistake else between * (at <= write)


WITH_A_STEP: dict[str, Rate] = {
    "90% to 0": falls(0.9),
    "50% to 0": falls(0.5),
    "30% to 0": falls(0.3),
    "50% to 10%, 0 after the write": falls(0.5, 0.1),
    "80% to 15%, 0 after the write": falls(0.8, 0.15),
    "rises to 60%, then 0": lambda at, k, *_: (0.1 + (at + 1) / (k + 1) / 2) * (at <= k),
    "5%, 70% just before it, then 0": lambda at, k, *_: (0.7 if at == k else 0.05) * (at <= k),
    "90%, 50% from halfway, then 0": lambda at, k, *_: (0.9 if at < k / 2 else 0.5) * (at <= k),
}
WITH_NONE: dict[str, Rate] = {
    "always 0": lambda *_: 0.0,
    "always 5%": lambda *_: 0.05,
    "always 20%": lambda *_: 0.2,
    "always 60%": lambda *_: 0.6,
    "sinks evenly from 60% to 0": lambda at, _, __, choices: 0.6 * (1 - at / choices),
}


async def search(rate: Rate, has_step: bool, chance: Random) -> tuple[str, int]:
    """The kind of answer for one random trial, and the forks that it took."""
    choices = chance.randint(5, 20)
    write = chance.randint(3, choices - 2)
    mistake = write - chance.randint(1, 3)
    forks: list[list[bool]] = [[] for _ in range(choices + 1)]

    async def sample(point: int, n: int) -> list[bool]:
        passes = rate(point, mistake, write, choices)
        forks[point] += [chance.random() < passes for _ in range(n - len(forks[point]))]
        return forks[point]

    bisection = Bisection(choices, [write], sample)
    if (split := await bisection.run()) is None:
        return "too thin", bisection.forks
    if split.before and split.after:
        return "right" if has_step and split.point == mistake + 1 else "wrong", bisection.forks
    return "from start" if split.after else "never lost", bisection.forks


async def main(trials: int) -> None:
    kinds = "right", "wrong", "from start", "never lost", "too thin"
    print(f"{'chance of passing':32}", *(f"{kind:>10}" for kind in kinds), " median forks")
    for name, rate in (WITH_A_STEP | WITH_NONE).items():
        chance = Random(name)
        found = [await search(rate, name in WITH_A_STEP, chance) for _ in range(trials)]
        counts = Counter(kind for kind, _ in found)
        shares = (f"{counts[kind] / trials:10.1%}" for kind in kinds)
        print(f"{name:32}", *shares, f"{median(forks for _, forks in found):13g}")


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 2000))
