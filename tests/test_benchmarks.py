"""No test times anything, so only this one notices a benchmark that a rename has broken."""

import runpy
import sys
from pathlib import Path

import pytest

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
# They use other frameworks, from an environment of their own, and nothing of everyrun.
OTHER_FRAMEWORKS = {"with_inspect.py", "with_pydantic_evals.py"}
SCRIPTS = sorted(path for path in BENCHMARKS.rglob("*.py") if path.name not in OTHER_FRAMEWORKS)


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda path: str(path.relative_to(BENCHMARKS)))
def test_a_benchmark_imports_and_says_what_it_is_for(script, monkeypatch):
    monkeypatch.syspath_prepend(script.parent)
    before = set(sys.modules)
    try:
        assert runpy.run_path(str(script))["__doc__"]
    finally:
        for name in sys.modules.keys() - before:
            if script.with_name(f"{name}.py").exists():
                del sys.modules[name]
