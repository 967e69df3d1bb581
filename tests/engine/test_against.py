import pytest
from support.suites import PAY_BEN, cli, write_suite

pytestmark = pytest.mark.slow

AGENTS = f"""
    def playing(passes):
        def agent(conversation):
            task, number = conversation.messages[0]["content"], conversation.trial_id.split("-")[0]
            if passes(task, int(number)):
                conversation.call_sync(*{PAY_BEN})
        return agent

    good = playing(lambda task, number: True)
    bad = playing(lambda task, number: False)
    fails_b = playing(lambda task, number: task != "b")
    shaky = playing(lambda task, number: number % 5)
"""


@pytest.fixture
def run(tmp_path):
    solution = "[pay: {payer: 1, payee: 2, cents: 2500}]"
    tasks = "\n".join(f"- {{id: {name}, request: {name}, solution: {solution}}}" for name in "abc")
    suite = write_suite(tmp_path / "bank", tasks_yaml=tasks, agent_py=AGENTS)
    return lambda agent, *flags: cli("run", suite, "--agent", f"{suite}/agent.py:{agent}", *flags)


def test_a_run_stops_at_a_regression_and_says_so_until_it_is_resumed(run, tmp_path):
    run("good", "-n", 10)
    cli("export", "-o", baseline := tmp_path / "main.jsonl")

    stopped = run("bad", "-n", 10, "-j", 1, "--against", baseline, "--json")

    assert (stopped.status, stopped.json["trials"]["failed"]) == (1, 3)
    assert (stopped.json["regressed_at"], stopped.json["comparison"]["verdict"]) == (1, "worse")
    assert cli("compare", baseline, "latest", "--fail-on-regression").status == 1
    assert "stopped at a regression" in cli("export", "--format", "markdown").out
    whole = cli("resume", "--json")
    assert (whole.status, whole.json["complete"], whole.json["regressed_at"]) == (1, True, None)


def test_a_run_that_is_no_worse_plays_every_trial_and_keeps_its_baseline(run):
    first = run("good", "-n", 4, "--json").json["run"]

    same = run("good", "-n", 4, "--against", "latest", "--json")

    assert (same.status, same.json["trials"]["passed"]) == (0, 12)
    assert cli("show", "--json").json["comparison"]["a"]["run"] == first


def test_a_baseline_that_cannot_serve_is_refused_before_any_trial(run):
    run("good", "-n", 1, "--task", "a")

    for flags, words in (
        (["--against", "nothing"], "--against"),
        (["--against", "latest", "--task", "b"], "none of these tasks"),
        (["--against", "latest", "--stop-early"], "Leave out --stop-early"),
        (["--failed-in", "latest"], "no task failed"),
    ):
        done = run("good", *flags)
        assert (done.status, words in done.err) == (2, True)
    assert len(cli("list", "--json").json["runs"]) == 1


def test_failed_in_plays_the_tasks_that_failed_and_is_no_pass_for_the_rest(run):
    first = run("fails_b", "-n", 2, "--json").json["run"]

    again = run("good", "-n", 2, "--failed-in", "latest", "--against", "latest", "--json")

    assert [task["task"] for task in again.json["by_task"]] == ["b"]
    assert (again.status, again.json["failed_in"]) == (3, first)
    assert f"only tasks that failed in {first}" in " ".join(cli("show").out.split())
    assert cli("resume", "--accept-changed-tasks").status == 0


def test_the_trials_that_compare_asks_for_settle_it(run):
    runs = [run(agent, "--task", "a", "--json").json["run"] for agent in ("good", "shaky")]
    unsure = cli("compare", *runs, "--json").json
    assert unsure["verdict"] == "no_change"
    assert f"resume {runs[1]} -n {unsure['more_trials']}" in cli("compare", *runs).out

    for each in runs:
        done = cli("resume", each, "-n", unsure["more_trials"], "--json")
        assert done.json["trials"]["planned"] == 20 + unsure["more_trials"]

    settled = cli("compare", *runs, "--json").json
    assert (settled["verdict"], settled["look"]) == ("worse", 3)


def test_stop_early_starts_few_trials_of_a_task_that_always_fails(run):
    assert run("bad", "--task", "a", "--stop-early", "--json").json["trials"]["failed"] <= 4
    mixed = run("fails_b", "-n", 8, "--stop-early", "--json").json
    assert [task["passed"] + task["failed"] for task in mixed["by_task"]] == [8, 1, 8]


def test_failed_in_draws_its_sample_among_the_members_that_failed(run, tmp_path):
    family = """
        - id: pay
          for_each: [a, c, d, e, f, g, b]
          request: "{{ item }}"
          solution: [pay: {payer: 1, payee: 2, cents: 2500}]
    """
    write_suite(tmp_path / "bank", tasks_yaml=family, agent_py=AGENTS)
    run("fails_b", "-n", 1, "--label", "all")

    for seed in range(3):
        again = run("good", "-n", 1, "--failed-in", "all", "--sample", 1, "--seed", seed, "--json")
        assert [task["task"] for task in again.json["by_task"]] == ["pay:b"]


def test_failed_in_plays_the_variant_that_failed_and_counts_the_tasks_that_it_lacks(run):
    run("good", "-n", 1, "--fault", "lost_write")

    again = run("good", "-n", 1, "--failed-in", "latest", "--task", "a", "--json").json

    assert again["by_variant"]["lost_write"]["trials"]["failed"] == 1
    assert "Of the 3 tasks that failed" in again["warnings"][0]


def test_a_replay_is_named_as_one_under_any_label_and_after_an_export(run, tmp_path):
    run("good", "-n", 1, "--label", "main")
    cli("replay", "main", "--label", "nightly")
    cli("export", "-o", exported := tmp_path / "nightly.jsonl")

    assert "(replay)" in cli("show", exported).out
    for pair in (("main", "latest"), (exported, "main")):
        assert "is a replay" in cli("compare", *pair, "--fail-on-regression").err
    assert "is a replay" in run("good", "-n", 1, "--against", "latest").err
    page = cli("export", exported, "--format", "markdown", "--against", "main").out
    assert "**Passed as a replay: no regression was found.**" in page
    assert "the same run" in cli("compare", "latest", "latest").err


def test_the_export_of_one_replayed_trial_is_still_a_replay(run, tmp_path):
    run("good", "-n", 2, "--task", "a")
    cli("replay", "latest", "a", 1)
    cli("export", "-o", exported := tmp_path / "one.jsonl")

    assert "A replay of" in cli("show", exported).out


def test_forks_are_no_baseline_and_show_no_pass_hat_k(run, tmp_path):
    first = run("good", "-n", 1, "--json").json["run"]
    forks = cli("fork", first, "a", 0, "--step", 3, "--agent", "reference", "-n", 2, "--label", "f")
    assert ("(forks)" in forks.out, "pass^" in forks.out) == (True, False)
    assert "trial 0 of `a` in" in cli("export", "--format", "markdown").out
    for name in (first, "f"):
        cli("export", name, "-o", tmp_path / f"{name}.jsonl")
    assert "is of forks" in cli("import", tmp_path / f"{first}.jsonl", tmp_path / "f.jsonl").err

    for command in (["resume", first], ["export", first, "--format", "markdown"]):
        done = cli(*command, "--against", "latest")
        assert (done.status, "is of forks" in done.err) == (2, True)


def test_of_two_runs_that_pass_alike_the_one_that_did_harm_ranks_lower(run, tmp_path):
    twice = f"def twice(c): [c.call_sync(*{PAY_BEN}) for _ in 'ab']"
    (agent := tmp_path / "bank/twice.py").write_text(twice)

    table = run("bad", "--agent", f"{agent}:twice", "-n", 1).out

    assert "2" in [line.split()[0] for line in table.splitlines() if "0/3" in line]
