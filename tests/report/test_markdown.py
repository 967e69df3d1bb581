import pytest
from support.suites import PAY_BEN, cli, write_suite

import everyrun

pytestmark = pytest.mark.slow


def paying(times):
    def agent(conversation):
        for _ in range(times):
            conversation.call_sync(*PAY_BEN)
        return "25"

    return agent


def page_of(result):
    return cli("export", result.id, "--format", "markdown").out


@pytest.fixture
def baseline(tmp_path):
    return everyrun.run(write_suite(tmp_path), agent=paying(1), trials=8, label="main")


def test_the_page_gives_the_decision_and_its_grounds_before_the_figures(tmp_path, baseline):
    options = {"trials": 8, "against": "main", "require": "safe^8>=1"}

    page = page_of(everyrun.run(tmp_path, agent=paying(2), **options))

    parts = [
        "**Failed: 1 gate of 1 not met, and worse than the baseline.**",
        "**Gate failed:** `safe^8>=1`",
        "### Harm",
        "Trial 0: `",
        "### Change from the baseline",
        "harmful trials 0/8 →",
        "**Cost:**",
        "### Figures",
    ]
    assert sorted(parts, key=page.index) == parts


def test_the_page_does_not_pass_a_run_that_could_not_be_compared(tmp_path, baseline):
    cli("export", "main", "-o", file := tmp_path / "main.jsonl")
    result = everyrun.run(tmp_path, agent=paying(1), trials=8, against=str(file))

    assert "**No gate was set.**" in page_of(baseline)
    assert "**Passed: no regression was found.**" in page_of(result)
    file.unlink()
    assert "**Undecided: not all of the baseline was compared.**" in page_of(result)


def test_a_baseline_can_be_named_after_the_run(tmp_path, baseline):
    worse = everyrun.run(tmp_path, agent=paying(2), trials=8)

    page = cli("export", worse.id, "--format", "markdown", "--against", "main").out

    assert "**Failed: worse than the baseline.**" in page
    assert "harmful trials 0/8 → 8/8" in page
    assert "baseline" not in page_of(worse)
    assert cli("export", worse.id, "--against", "main").status == 2
