"""Scores the signals and the digest on published labels, with no model.

    python benchmarks/diagnosis_labels.py FOLDER

FOLDER holds agentrx/{tau_runs.json,tau_labels.json,magentic/,magentic_labels.json},
who-and-when/ and tau-bench/{gpt-4o-airline.json,first-wrong-write.csv}.
"""

import sys
from pathlib import Path

from everyrun.diagnosis import diagnose

SETS = {
    "agentrx/tau_runs.json": "agentrx/tau_labels.json",
    "agentrx/magentic": "agentrx/magentic_labels.json",
    "who-and-when": "who-and-when",
}
AIRLINE, WRONG_WRITES = "tau-bench/gpt-4o-airline.json", "tau-bench/first-wrong-write.csv"


def main(folder: Path) -> None:
    for runs, labels in SETS.items():
        print(runs)
        for budget in (50_000, 12_000):
            scores = diagnose(folder / runs, labels=folder / labels, budget=budget, all=True).scores
            assert scores is not None
            for name, rate in scores.rates.items():
                if rate.total and (budget == 50_000 or name == "evidence_kept"):
                    trivial = {key: round(v * rate.total, 1) for key, v in rate.baselines.items()}
                    print(f"  {budget} {name:20} {rate.count:3}/{rate.total:<3} {trivial}")
            print(f"  {budget} guesses used for regions: {scores.guesses}")
    print(AIRLINE)
    diagnoses = diagnose(folder / AIRLINE, all=True).diagnoses
    for outcome in ("failed", "passed"):
        flags = [each.flagged for each in diagnoses if each.outcome == outcome]
        print(f"  {outcome} runs flagged {sum(flags)}/{len(flags)}")
    retail = "agentrx/tau_runs.json"
    for runs, labels in ((AIRLINE, WRONG_WRITES), (retail, SETS[retail])):
        scores = diagnose(folder / runs, labels=folder / labels).scores
        assert scores is not None
        print(f"{runs}, with its expected calls")
        for name in ("detection", "root_cause_exact", "root_cause_within_3"):
            print(f"  {name:20} {scores.rates[name].count:3}/{scores.rates[name].total}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]))
