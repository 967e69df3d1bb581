import pytest
from support.suites import PAY_BEN, cli, write_suite

import everyrun

pytestmark = pytest.mark.slow

SOLUTION = "solution: [pay: {payer: 1, payee: 2, cents: 2500}]"
TASKS = f"""
    - {{id: rent, request: Pay., tags: [money, home], {SOLUTION}}}
    - {{id: gift, request: Pay., tags: money, {SOLUTION}}}
    - {{id: tip, request: Pay., {SOLUTION}}}
"""


def playing(letters):
    """An agent that by trial passes, fails by doing nothing, or does harm by paying twice."""

    def agent(conversation):
        for _ in range("FPH".index(letters[int(conversation.trial_id.split("-")[0])])):
            conversation.call_sync(*PAY_BEN)
        return "25"

    return agent


def test_tags_choose_the_tasks_to_play_and_to_gate(tmp_path):
    run = ["run", write_suite(tmp_path, tasks_yaml=TASKS), "--agent", "reference", "-n", 1]

    done = cli(*run, "--tag", "money", "--require", "safe^1[tag=home]>=1", "--json")

    assert [task["task"] for task in done.json["by_task"]] == ["rent", "gift"]
    assert (done.status, done.json["gates"][0]["tasks"]) == (0, 1)
    for wrong in (["--tag", "mony"], ["--require", "pass@1[tag=mony]>=1"]):
        refused = cli(*run, *wrong)
        assert (refused.status, 'Did you mean "money"' in refused.err) == (2, True)
    assert cli("show", "--require", "pass@1[task=tip]>=1").status == 2
    assert len(cli("list", "--json").json["runs"]) == 1


@pytest.mark.parametrize(
    ("letters", "gate", "status", "played"),
    [
        ("PFFFPPPPPP", "pass@1>=0.8", 1, 4),
        ("FPPPPPPPPP", "pass@1>=0.8", 0, 9),
        ("PFPHPPPPPP", "safe^10>=1", 1, 4),
        ("PFPPPPPPPP", "safe^10>=1", 0, 10),
    ],
)
def test_stopping_early_plays_on_until_the_rest_cannot_change_the_gate(
    tmp_path, letters, gate, status, played
):
    options = {"trials": 10, "jobs": 1, "stop_early": True, "require": gate}

    result = everyrun.run(write_suite(tmp_path), agent=playing(letters), **options)

    assert (result.exit_status, result.summary.trials.graded) == (status, played)
