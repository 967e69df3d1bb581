from traces.samples import CHAT, lines, say, tau, tau2

from everyrun.traces import read_traces


def numbers(imported):
    return [(trial.task, trial.number) for trial in imported.trials]


def plan(imported):
    return {planned.task: planned.trials for planned in imported.run.plan}


def test_two_files_for_the_same_tasks_add_up(save):
    first = save([tau(0, 1, reward=0), tau(0, 0)], "a.json")
    imported = read_traces([first, save([tau(0.0, 0), tau("0", 1.0)], "b.json")])
    assert numbers(imported) == [("0", 1), ("0", 0), ("0", 2), ("0", 3)]
    assert (plan(imported), imported.run.options.trials) == ({"0": 4}, 4)
    assert imported.trials[3].metadata["source_trial"] == 1


def test_a_gap_in_the_numbers_is_a_missing_trial(read):
    imported = read([tau(0, 0), tau(0, 1), tau(0, 2), tau(1, 0), tau(1, 2)])
    assert numbers(imported)[-1] == ("1", 2)
    assert plan(imported) == {"0": 3, "1": 3}


def test_numbers_that_run_across_tasks_are_not_missing_trials(read):
    assert plan(read([tau(0, 0), tau(2, 2), tau(4, 4)])) == {"0": 1, "2": 1, "4": 1}


def test_tau_bench_domains_do_not_share_their_task_ids(save):
    paths = [
        save(
            [tau(traj=[say("system", f"# {name} agent policy")]), tau(1, traj=[], error="x")], name
        )
        for name in ("Airline", "Retail")
    ]
    suites = [trial.suite for trial in read_traces(paths).trials]
    assert suites == ["tau-bench-airline"] * 2 + ["tau-bench-retail"] * 2


def test_only_conversations_that_open_alike_are_trials_of_one_task(read):
    other = [CHAT[0], say("user", "Something else.")]
    imported = read(lines(CHAT, other, CHAT[:3]), "chats.jsonl")
    assert numbers(imported) == [("chats-1", 0), ("chats-2", 0), ("chats-1", 1)]


def test_mixing_models_is_a_warning(read):
    run = read([tau2(), {"model": "n", "messages": CHAT}]).run
    assert run.options.model is None
    assert "several models: m, n" in run.warnings[0]


def test_a_pass_in_an_export_from_before_harm_was_recorded_is_harmless(read):
    info = {"id": "r", "plan": [{"suite": "s", "task": "t", "trials": 2}]}
    trial = {"run": "r", "suite": "s", "task": "t"}
    passed = trial | {"trial": 0, "outcome": "passed", "run_info": info}

    imported = read(lines(passed, trial | {"trial": 1, "outcome": "failed"}))

    assert [each.harmful for each in imported.trials] == [False, None]
