import json

import pytest
from traces import samples
from traces.samples import CHAT, answering, calling, lines, said, say


@pytest.mark.parametrize("case", samples.SAME_CONVERSATION)
def test_every_format_gives_the_same_conversation(read, case):
    format, document = samples.SAME_CONVERSATION[case]
    imported = read(document)
    (trial,) = imported.trials
    assert (trial.metadata["format"], imported.problems) == (format, [])
    assert said(trial) == samples.CONVERSATION
    assert (trial.steps[3].name, trial.steps[3].call_id) == (
        "refund",
        trial.steps[2].tool_calls[0].id,
    )
    assert not any(step.failed for step in trial.steps)
    assert trial.metadata["format"] == format
    samples.assert_sound(imported)


def test_a_conversation_without_a_verdict_is_unscored_and_its_usage_unknown(trial_of):
    trial = trial_of({"messages": CHAT, "tools": samples.TOOLS})
    assert (trial.task, trial.outcome) == ("trace", "unscored")
    assert (trial.usage["agent"].tokens, trial.usage["agent"].cost) == (None, None)
    assert trial.metadata["tools"] == [samples.SCHEMA]


def test_one_message_a_line_is_one_conversation(trial_of):
    assert said(trial_of(lines(*CHAT))) == samples.CONVERSATION


def test_a_reused_call_id_is_made_unique_and_its_result_follows(trial_of):
    steps = trial_of([calling("a"), calling("b"), answering()]).steps
    assert steps[0].tool_calls[0].id != steps[1].tool_calls[0].id
    assert (steps[2].name, steps[2].call_id) == ("b", steps[1].tool_calls[0].id)


def test_arguments_that_are_not_json_are_kept_as_written(trial_of):
    message = say("assistant", None, function_call={"name": "f", "arguments": '{"a": '})
    steps = trial_of([message, say("function", "no", name="f")]).steps
    assert steps[0].tool_calls[0].malformed == '{"a": '
    assert steps[1].call_id == steps[0].tool_calls[0].id


def test_each_result_in_an_anthropic_message_is_a_step(trial_of):
    blocks = [
        {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "text", "text": "ok"}]},
        {"type": "tool_result", "tool_use_id": "b", "content": "no", "is_error": True},
        {"type": "text", "text": "And this?"},
        {"type": "image", "source": {"data": "AAAA"}},
    ]
    trial = trial_of([say("user", blocks)])
    assert said(trial) == [("tool", "ok"), ("tool", "no"), ("user", "And this?\n[image]")]
    assert [step.failed for step in trial.steps] == [False, True, False]


def test_rows_that_look_like_content_blocks_stay_whole(trial_of):
    rows = [{"type": "file", "name": "a.txt"}, {"text": "hi", "id": 2}]
    assert json.loads(trial_of([calling(), answering(rows)]).steps[1].text) == rows


def test_reasoning_is_kept_apart_from_the_text(trial_of):
    assert trial_of(samples.responses()).steps[2].reasoning == "Easy."


def test_a_tool_that_the_provider_ran_has_a_call_and_a_result(trial_of):
    item = {"type": "mcp_call", "id": "m", "name": "find", "arguments": "{}", "error": "down"}
    trial = trial_of({"input": [CHAT[1], item]})
    assert said(trial)[1:] == [("assistant", "find({})"), ("tool", "down")]
    assert trial.steps[2].failed


def events(*payloads):
    return "".join(f"data: {json.dumps(payload)}\n\n" for payload in payloads) + "data: [DONE]\n"


def chunk(**call):
    return {"choices": [{"index": 0, "delta": {"tool_calls": [{"index": 0, **call}]}}]}


STREAMS = [
    events(
        chunk(id="c1", function={"name": "refund", "arguments": '{"or'}),
        chunk(function={"arguments": 'der": 7}'}),
        {"choices": [], "usage": samples.TOKENS},
    ),
    events(
        {"message": {"role": "assistant", "usage": {"input_tokens": 10, "output_tokens": 1}}},
        {"index": 0, "content_block": {"type": "tool_use", "id": "c1", "name": "refund"}},
        {"index": 0, "delta": {"partial_json": '{"or'}},
        {"index": 0, "delta": {"partial_json": 'der": 7}'}},
        {"usage": {"output_tokens": 2}},
    ),
]


@pytest.mark.parametrize("stream", STREAMS, ids=["chat", "anthropic"])
def test_a_streamed_reply_is_put_together(trial_of, stream):
    trial = trial_of(samples.http_pair(CHAT[:2], stream))
    assert said(trial) == samples.CONVERSATION[:3]
    assert trial.usage["agent"].tokens == 12


def test_recorded_calls_are_split_into_conversations_and_lose_their_keys(read):
    first, second = (samples.http_pair(h, samples.completion(r)) for h, r in samples.TURNS)
    throttled = samples.http_pair(CHAT[:4], {"error": "slow down"}, status=429)
    imported = read([first, throttled, second, first, throttled])
    assert [(t.outcome, len(t.steps)) for t in imported.trials] == [("unscored", 5), ("errored", 4)]
    assert not any(b"sk-1" in original for original in imported.originals.values())


@pytest.mark.parametrize(
    ("document", "outcome", "ended"),
    [
        (samples.tau(reward=0.0), "failed", "done"),
        (samples.tau(reward=0.0, reward_info=None), "failed", "turn_limit"),
        (samples.tau(reward=0.0, traj=[], error="outage"), "errored", None),
        (samples.tau2(), "passed", "done"),
        (samples.tau2(reward_info=None), "unscored", "done"),
        (samples.tau2(termination_reason="infrastructure_error", messages=None), "errored", None),
        (samples.thinkingbox(), "passed", "done"),
        (samples.thinkingbox(test_result=None), "unscored", "done"),
        (samples.thinkingbox(is_system_error=True), "errored", None),
        (
            samples.thinkingbox(test_result={"result": False, "is_system_error": True}),
            "errored",
            None,
        ),
        ({"messages": CHAT, "reward": 0.5}, "failed", None),
        ({"messages": CHAT, "reward": 7}, "unscored", None),
        ({"messages": CHAT, "passed": True}, "passed", None),
    ],
)
def test_verdicts_and_errors_carry_over(trial_of, document, outcome, ended):
    trial = trial_of(document)
    assert (trial.outcome, trial.ended) == (outcome, ended)
    assert bool(trial.problem) == (outcome == "errored")


@pytest.mark.parametrize(
    ("changes", "outcome"),
    [
        ({"scores": {"s": {"value": "P"}}}, "failed"),
        ({"scores": {"s": {"value": 1.0}}}, "passed"),
        ({"scores": {"s": {"value": float("nan")}}}, "unscored"),
        ({"scores": {"s": {"value": {"a": 1}}}}, "unscored"),
        ({"scores": None}, "unscored"),
        ({"error": {"message": "sandbox died"}}, "errored"),
    ],
)
def test_an_inspect_score_passes_only_with_full_marks(trial_of, changes, outcome):
    assert trial_of(samples.inspect_log(samples.inspect_sample(**changes))).outcome == outcome


def test_the_inspect_scorer_that_decides_is_named(read):
    sample = samples.inspect_sample(scores={"exact": {"value": "I"}, "f1": {"value": 1}})
    imported = read(samples.inspect_log(sample))
    assert imported.trials[0].outcome == "failed"
    assert '"exact"' in imported.run.warnings[0]


@pytest.mark.parametrize(("total", "input_tokens"), [(12, 10), (16, 14)])
def test_cached_tokens_are_counted_once_in_the_input(trial_of, total, input_tokens):
    counts = {"input_tokens": 10, "output_tokens": 2, "input_tokens_cache_read": 4}
    sample = samples.inspect_sample(model_usage={"m": counts | {"total_tokens": total}})
    usage = trial_of(samples.inspect_log(sample)).usage["agent"]
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens) == (input_tokens, 4, 2)


@pytest.mark.parametrize(
    ("document", "tokens", "cost"),
    [
        (samples.tau2(), 24, 0.5),
        (samples.atif(), 12, 0.25),
        (samples.langfuse(), 24, 0.5),
        (samples.genai_new(), 24, None),
    ],
)
def test_usage_and_cost_carry_over(trial_of, document, tokens, cost):
    usage = trial_of(document).usage["agent"]
    assert (usage.tokens, usage.cost) == (tokens, cost)


def test_a_failure_after_a_tool_error_is_not_silent(trial_of):
    loud = trial_of(samples.tau(reward=0, traj=[calling(), answering("Error: no such order")]))
    assert (loud.steps[1].failed, loud.silent) == (True, False)
    assert trial_of(samples.tau(reward=0)).silent


def test_an_embedded_subagent_comes_before_its_result(trial_of):
    document = samples.atif()
    document["subagent_trajectories"] = [
        {"trajectory_id": "k", "agent": {"name": "clerk"}, "steps": [document["steps"][3]]}
    ]
    result = document["steps"][2]["observation"]["results"][0]
    result["subagent_trajectory_ref"] = [{"trajectory_id": "k"}]
    assert [step.name for step in trial_of(document).steps[3:5]] == ["clerk", "refund"]


def test_a_team_keeps_its_speakers(trial_of):
    assert [(s.role, s.name, s.failed) for s in trial_of(samples.TEAM).steps] == [
        ("user", None, False),
        ("assistant", "Orchestrator (thought)", False),
        ("tool", "ComputerTerminal", True),
    ]


def test_a_teams_own_event_log_is_one_conversation(trial_of):
    log = [
        {"type": "OrchestrationEvent", "source": m["role"], "message": m["content"]}
        for m in samples.TEAM
    ]
    assert said(trial_of(lines(*log))) == said(trial_of(samples.TEAM))


def test_a_who_and_when_label_counts_from_one_and_stays_out_of_the_steps(trial_of):
    trial = trial_of(samples.WHO_AND_WHEN)
    assert trial.metadata["label"] == {"step": 2, "agent": "Coder", "reason": "Wrong order."}
    assert (trial.task, trial.outcome) == ("q", "failed")
    assert said(trial) == [
        ("user", "You are given: a task."),
        ("assistant", "print(8)"),
        ("tool", "exitcode: 0 (execution succeeded)"),
    ]


def test_tau2_s_ticks_are_joined_into_turns(trial_of):
    trial = trial_of(samples.tau2_ticks())
    assert (samples.said(trial), trial.outcome) == (samples.CONVERSATION[1:], "passed")
