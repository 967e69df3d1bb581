"""The CPU that an isolated trial of the Django example costs, forked and cold. Linux only.

    python benchmarks/warm_isolation.py [--gateway]

The model is the example's script. CPU covers everyrun and every process that it starts, and not
the model. A trial's share is the difference between a short and a long run, divided by the added
trials, so the setup and a slot's one import are shown apart. Exits with 1 above a tenth.
"""

import argparse
import json
import os
import runpy
import sys
import tempfile
import threading
from collections.abc import Sequence
from http.server import ThreadingHTTPServer
from pathlib import Path

from speed.measure import measure

EXAMPLE = Path(__file__).parents[1] / "examples" / "django-shop"
SHORT = 2
LONG = {"cold": 8, "warm": 42}


def cpu_of_run(trials: int, env: dict[str, str], flags: Sequence[str]) -> float:
    """Of one task's trials, one at a time. Every one of them must pass."""
    command = [sys.executable, "-m", "everyrun", "run", ".", "--agent", "agent.py:agent", *flags]
    command += ["--task", "refund-the-kettle", "-n", str(trials), "-j", "1", "--json"]
    cost, output = measure([*command, "--require", "pass@1>=1"], EXAMPLE, env)
    for warning in json.loads(output)["warnings"]:
        print(f"warning: {warning}")
    return cost.cpu


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gateway", action="store_true", help="pass the model's calls through it")
    flags = ["--gateway"] * parser.parse_args().gateway
    handler = runpy.run_path(str(EXAMPLE / "scripted_model.py"))["Handler"]
    each = {}
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), handler) as model,
        tempfile.TemporaryDirectory() as store,
    ):
        threading.Thread(target=model.serve_forever, daemon=True).start()
        for start, trials in LONG.items():
            env = os.environ | {
                "EVERYRUN_COLD_TRIALS": str(int(start == "cold")),
                "EVERYRUN_STORE": store,
                "OPENAI_BASE_URL": f"http://127.0.0.1:{model.server_port}/v1",
                "OPENAI_API_KEY": "unused",
                "OPENAI_MODEL": "careful",
            }
            short, long = (cpu_of_run(count, env, flags) for count in (SHORT, trials))
            each[start] = (long - short) / (trials - SHORT)
            once = short - SHORT * each[start]
            print(f"{start}: {each[start] * 1000:.0f} ms a trial, and {once:.1f} s once")
        model.shutdown()
    print(f"A warm trial costs 1/{each['cold'] / each['warm']:.1f} of a cold one's CPU.")
    sys.exit(each["warm"] > each["cold"] / 10)


if __name__ == "__main__":
    main()
