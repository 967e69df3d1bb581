import inspect
import runpy
from pathlib import Path

import pytest
from support.suites import cli, write_suite

import everyrun
from everyrun.options import OPTIONS, Limits, ModelSettings, RunOptions


def test_the_signature_of_run_is_as_the_options_declare():
    generator = runpy.run_path(str(Path(__file__).parents[1] / "docs/generate_run_signature.py"))

    assert generator["SOURCE"].read_text() == generator["source"](), "Run `make docs`."
    assert set(inspect.signature(everyrun.run).parameters) == {"suite", "store", *OPTIONS}


def test_keywords_reach_their_fields():
    options = RunOptions(jobs=3).but(
        jobs=None, tasks="a*", faults=["error"], max_time=5, max_turns=2, temperature=0
    )

    assert options == RunOptions(
        jobs=3,
        tasks=("a*",),
        faults=("error",),
        max_seconds=5,
        limits=Limits(turns=2),
        settings=ModelSettings(temperature=0),
    )


@pytest.mark.parametrize(
    ("flags", "keywords"),
    [
        ("", {}),
        (
            "--task pay-* --fault error --seed 3 --trial-timeout 2m --interval bootstrap",
            {
                "tasks": "pay-*",
                "faults": "error",
                "seed": 3,
                "trial_timeout": 120,
                "interval": "bootstrap",
            },
        ),
    ],
)
def test_the_command_and_the_function_store_the_same_options(tmp_path, flags, keywords):
    suite = write_suite(tmp_path)
    cli("run", suite, "--agent", "reference", "-n", 1, *flags.split())
    by_command = everyrun.load_run().run.options

    assert everyrun.run(suite, agent="reference", trials=1, **keywords).run.options == by_command
