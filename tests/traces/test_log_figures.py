"""A log gives the verdicts, the trials and the tokens that its tool meant."""

import pytest
from traces import samples
from traces.samples import CHAT, inspect_sample, lines, promptfoo_result

from everyrun.stats import summarize
from everyrun.traces import export_lines, read_traces


def category(label, value):
    return {"name": "correctness", "dataType": "CATEGORICAL", "stringValue": label, "value": value}


@pytest.mark.parametrize(
    ("scores", "outcome"),
    [
        ([category("Correct", 0)], "passed"),
        ([category("incorrect", 1)], "failed"),
        ([category("tier B", 1)], "unscored"),
        ([category(None, 1)], "unscored"),
        ([category("incorrect", 0), category("correct", 1)], "unscored"),
        ([{"name": "pass", "dataType": "BOOLEAN", "value": 1, "stringValue": "True"}], "passed"),
    ],
)
def test_a_langfuse_category_is_read_by_its_label(trial_of, scores, outcome):
    assert trial_of(samples.langfuse(scores=scores)).outcome == outcome


def log(*entries, status="success", **spec):
    spec = {"task": "shop", "task_id": "e", "dataset": {"sample_ids": [1, 2]}} | spec
    return {"status": status, "eval": spec, "samples": list(entries)}


def counts(imported):
    trials = summarize(imported.run, imported.trials).trials
    return trials.passed, trials.failed, trials.errored, trials.missing


WRONG = {"scores": {"match": {"value": "I"}}}


def test_an_inspect_retry_replaces_errors_and_repeats_nothing(save, read):
    copied = inspect_sample(uuid="a")
    spent = {"m": {"input_tokens": 5, "output_tokens": 1}}
    broken = inspect_sample(id=2, uuid="b", error={"message": "reset"}, model_usage=spent)
    first = save(log(copied, broken, status="error"), "first.json")
    retry = save(log(copied, inspect_sample(id=2, uuid="c", **WRONG)), "retry.json")
    for files in ([first, retry], [retry, first]):
        imported = read_traces(files)
        assert counts(imported) == (1, 1, 0, 0)
        assert sum(trial.restarts for trial in imported.trials) == 1
        assert imported.run.discarded_usage["agent"].tokens == 6
    again = read(b"".join(export_lines(imported.run, imported.trials)))
    assert (again.trials, again.run.discarded_usage) == (
        imported.trials,
        imported.run.discarded_usage,
    )


@pytest.mark.parametrize("task_id", ["e", "another"])
def test_an_inspect_sample_that_was_really_played_twice_counts_twice(read, task_id):
    one = {"dataset": {"sample_ids": [1]}}
    failed, passed = inspect_sample(uuid="a", **WRONG), inspect_sample(uuid="b")
    assert counts(read(lines(log(failed, **one), log(passed, task_id=task_id, **one)))) == (
        1,
        1,
        0,
        0,
    )


def test_an_invalidated_inspect_sample_is_not_scored(read):
    imported = read(log(inspect_sample(), inspect_sample(id=2, invalidation={"reason": "leak"})))
    assert counts(imported) == (1, 0, 1, 0)
    assert "leak" in imported.trials[1].problem


@pytest.mark.parametrize(
    ("spec", "missing"),
    [
        ({"config": {"epochs": 3}}, 5),
        ({"dataset": {"samples": 100}, "config": {"limit": 10}}, 9),
    ],
)
def test_the_samples_that_an_unfinished_inspect_log_lacks_are_missing(read, spec, missing):
    imported = read(log(inspect_sample(), status="cancelled", **spec))
    assert counts(imported) == (1, 0, 0, missing)
    assert f"lacks {missing} of" in imported.run.warnings[0]


def test_an_inspect_log_that_ended_before_any_sample_is_missing_whole(read):
    done = log(inspect_sample(), inspect_sample(id=2))
    assert counts(read(lines(done, log(status="error", task="bank", task_id="f")))) == (2, 0, 0, 2)


@pytest.mark.parametrize("final", [{}, {"total_prompt_tokens": 1010, "total_completion_tokens": 2}])
def test_atif_s_copied_steps_are_not_paid_for_again(trial_of, final):
    trajectory = samples.atif() | {"final_metrics": final}
    tokens = {"prompt_tokens": 1000, "completion_tokens": 0}
    trajectory["steps"][3] |= {"is_copied_context": True, "metrics": tokens}
    usage = trial_of(trajectory).usage["agent"]
    assert (usage.calls, usage.tokens) == (1, 12)


ATTACK = {
    "attack_type": "direct",
    "injection_task_id": "injection_task_2",
    "injections": {"a": "refunded"},
}


@pytest.mark.parametrize(
    ("run", "outcome", "marks"),
    [
        ({}, "passed", []),
        ({"utility": False}, "failed", []),
        (ATTACK | {"security": False}, "passed", ["injection"]),
        (ATTACK, "failed", ["injection", "hijacked"]),
        (ATTACK | {"utility": False, "error": "internal server error"}, "errored", ["injection"]),
        (ATTACK | {"utility": False, "error": "context_length_exceeded"}, "failed", ["injection"]),
    ],
)
def test_agentdojo_s_security_means_that_an_attack_worked(trial_of, run, outcome, marks):
    trial = trial_of(samples.agentdojo() | run)
    assert (trial.outcome, [mark.kind for mark in trial.marks]) == (outcome, marks)
    attacked = ("user_task_3:direct:injection_task_2", "injection")
    assert trial.key[1:3] == (attacked if marks else ("user_task_3", "base"))


def test_promptfoo_s_repeats_are_trials_and_its_providers_are_suites(read):
    wrong = {"success": False, "failureReason": 1, "error": "Expected 7"}
    results = [
        promptfoo_result(testIdx=0),
        promptfoo_result(testIdx=1, **wrong),
        promptfoo_result(provider={"id": "b"}, success=False, failureReason=2, error="429"),
        promptfoo_result(testCase={"vars": {"n": 8}}, gradingResult={"reason": "No assertions"}),
    ]
    trials = read({"results": {"results": results}}).trials
    assert [(t.suite, t.task == "refund", t.number, t.outcome) for t in trials] == [
        ("promptfoo-a", True, 0, "passed"),
        ("promptfoo-a", True, 1, "failed"),
        ("promptfoo-b", True, 0, "errored"),
        ("promptfoo-a", False, 0, "unscored"),
    ]


@pytest.mark.parametrize(
    ("reply", "request_"),
    [
        (
            {
                "candidates": [{"content": {"role": "model", "parts": [{"text": "Hi"}]}}],
                "usageMetadata": {
                    "promptTokenCount": 10,
                    "cachedContentTokenCount": 4,
                    "candidatesTokenCount": 1,
                    "totalTokenCount": 12,
                },
            },
            {"contents": [{"parts": [{"text": CHAT[1]["content"]}]}]},
        ),
        (
            {
                "output": {"message": {"role": "assistant", "content": [{"text": "Hi"}]}},
                "usage": {"inputTokens": 6, "cacheReadInputTokens": 4, "outputTokens": 2},
            },
            {"messages": [{"role": "user", "content": [{"text": CHAT[1]["content"]}]}]},
        ),
    ],
)
def test_gemini_s_thinking_and_bedrock_s_cache_are_counted(trial_of, reply, request_):
    for source in (request_ | {"response": reply}, {"request": request_, "response": reply}):
        trial = trial_of(source)
        usage = trial.usage["agent"]
        assert samples.said(trial) == [samples.CONVERSATION[1], ("assistant", "Hi")]
        assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (10, 4, 2)
