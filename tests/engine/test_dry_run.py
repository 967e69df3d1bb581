import pytest
from support.scripted import Say, ScriptedServer
from support.suites import MORE_TASKS, cli, write_suite

import everyrun


def test_a_dry_run_counts_trials_and_plays_none(tmp_path):
    suite = write_suite(tmp_path / "bank", tasks_yaml=MORE_TASKS)
    with ScriptedServer(lambda body: "No.") as server:
        arguments = "run", suite, "--model", server.model, "-n", 5, "-j", 4, "--fault", "error"
        plan = cli(*arguments, "--dry-run", "--json", "--store", tmp_path / "store").json

    assert (plan["tasks"], plan["trials"], plan["at_once"]) == (3, {"planned": 30}, 4)
    assert plan["database_bytes"] % (5 * 4096) == 0 < plan["database_bytes"]
    assert (plan["cost"], plan["basis"], server.requests) == (None, None, [])
    assert not (tmp_path / "store").exists()


@pytest.mark.slow
def test_the_cost_comes_from_an_earlier_run_of_the_same_model_task_by_task(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    suite = write_suite(tmp_path, tasks_yaml=MORE_TASKS)

    def respond(body):
        dear = "wallet 3" in body["messages"][1]["content"]
        return Say("No.", input_tokens=9000 if dear else 100)

    with ScriptedServer(respond) as server:
        model = f"openai/gpt-4o@{server.url}"
        basis = everyrun.run(suite, model=model, user_model="script", trials=1)
        everyrun.run(suite, agent="noop", trials=1)
        arguments = "run", suite, "--model", model, "--user-model", "script", "--task", "pay-*"
        plan, screen = cli(*arguments, "--dry-run", "--json").json, cli(*arguments, "--dry-run").out
        real = cli(*arguments, "--json").json

    assert (plan["basis"], basis.id in screen) == (basis.id, True)
    assert plan["cost"] == pytest.approx(real["cost"])


def test_a_run_of_over_a_million_trials_is_refused(tmp_path):
    faults = [word for kind in ("error", "timeout", "lost_reply") for word in ("--fault", kind)]
    done = cli("run", "retail", "--agent", "noop", "-n", 10_000, *faults)

    assert (done.status, "1,320,000 trials" in done.err) == (2, True)
