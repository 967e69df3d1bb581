import pytest
from traces import samples
from traces.samples import CHAT, answering, calling, lines, model_call, said, say, span, tool_run

from everyrun.records import InputError
from everyrun.traces import read_traces

YES = say("user", "yes")


def calls(*turns):
    return [span(f"m{index}", model_call(*turn), index) for index, turn in enumerate(turns)]


@pytest.mark.parametrize("window", [9, 2, 1])
def test_what_was_really_said_twice_is_kept_however_much_history_is_sent(trial_of, window):
    talk = [YES, say("assistant", "A?"), say("user", "no"), say("assistant", "B?"), YES, CHAT[4]]
    turns = [(talk[:n][-window:], talk[n]) for n in (1, 3, 5)]
    assert said(trial_of(calls(*turns))) == [(m["role"], m["content"]) for m in talk]


def test_a_loop_of_identical_calls_is_not_collapsed(trial_of):
    talk = [CHAT[1], calling(), answering("busy"), calling(), answering("busy"), CHAT[4]]
    trial = trial_of(calls(*[(talk[:n], talk[n]) for n in (1, 3, 5)]))
    assert [step.role for step in trial.steps] == [message["role"] for message in talk]


def test_parallel_calls_sent_back_as_separate_messages_are_not_repeated(trial_of):
    a, b = calling("a", id="1"), calling("b", id="2")
    both = say("assistant", None, tool_calls=a["tool_calls"] + b["tool_calls"])
    history = [CHAT[1], a, b, answering("B", "2"), answering("A", "1")]
    steps = trial_of(calls(([CHAT[1]], both), (history, CHAT[4]))).steps
    assert [(step.name, step.text) for step in steps[2:-1]] == [("b", "B"), ("a", "A")]
    assert len(steps) == 5


def test_a_call_traced_twice_counts_once(trial_of):
    attributes = model_call(*samples.TURNS[0])
    bare = {key: value for key, value in attributes.items() if "messages" not in key}
    spans = [
        span("framework", attributes),
        span("client", attributes, parent="framework"),
        span("transport", bare, parent="client"),
    ]
    trial = trial_of([*spans, spans[1]])
    assert said(trial) == samples.CONVERSATION[:3]
    assert (trial.usage["agent"].calls, trial.usage["agent"].tokens) == (1, 12)


def test_a_tool_span_in_error_fails_its_step(trial_of):
    first, second = calls(*samples.TURNS)
    broken = span("tool", tool_run(result=""), 0.6, 0.7, "m0", status={"code": 2, "message": "x"})
    trial = trial_of([first, second, broken])
    assert said(trial) == samples.CONVERSATION
    assert trial.steps[3].failed


def test_a_subagent_speaks_between_the_call_and_its_result(trial_of):
    first = span("m0", model_call(*samples.TURNS[0]))
    tool = span("tool", tool_run(), 1, 4)
    agent = span("agent", {"gen_ai.agent.name": "clerk"}, 2, 3, "tool")
    inner = span("m1", model_call([YES], say("assistant", "ok")), 2, 3, "agent")
    steps = trial_of([inner, agent, tool, first]).steps
    assert [(s.name, s.text) for s in steps[3:]] == [
        (None, "yes"),
        ("clerk", "ok"),
        ("refund", samples.RESULT),
    ]


def test_without_model_calls_the_outer_span_frames_the_tools(trial_of):
    root = span("root", {"input.value": samples.ASK, "output.value": samples.REPLY}, 0, 3)
    trial = trial_of([span("tool", tool_run(), 1, 2, "root"), root])
    assert said(trial) == samples.CONVERSATION[1:]


def test_each_trace_is_a_trial_and_one_with_no_model_is_passed_over(read):
    spans = [span("m", model_call(*samples.TURNS[0]), trace=trace) for trace in (2**100, "b")]
    imported = read(lines(*spans, span("GET /health", {}, trace="c")))
    assert [trial.task for trial in imported.trials] == [f"{2**100:032x}", "b"]
    assert imported.problems == []
    assert "passed over 1" in imported.run.warnings[0]


@pytest.mark.parametrize("exporter", ["otel", "langfuse", "langsmith"])
def test_a_trace_that_is_spread_over_files_is_one_trial(exporter, save, trial_of):
    trace = "4bf92f3577b34da6a3ce929d0e0e4736"
    spans = {
        "otel": [each | {"trace_id": trace} for each in calls(*samples.TURNS)],
        "langfuse": [each | {"traceId": trace} for each in samples.langfuse()["observations"]],
        "langsmith": [each | {"trace_id": trace} for each in samples.langsmith()["child_runs"]],
    }[exporter]
    # Batches overlap where an exporter sent one again.
    batches = [save(lines(*spans[:1]), "a.jsonl"), save(lines(*spans), "b.jsonl")]
    batches.append(save(lines(*spans[1:]), "c.jsonl"))

    for files in (batches, batches[::2]):
        (trial,) = read_traces(files).trials
        assert said(trial) == said(trial_of(lines(*spans))) == samples.CONVERSATION


def test_model_calls_without_content_say_what_to_turn_on(read):
    with pytest.raises(InputError, match="content capture"):
        read([span("m", {"gen_ai.operation.name": "chat"})])


def test_spans_that_are_each_others_parents_are_still_read(trial_of):
    spans = [span("a", model_call(*samples.TURNS[0]), parent="b"), span("b", {}, parent="a")]
    assert said(trial_of(spans)) == samples.CONVERSATION[:3]


def test_only_a_score_named_like_a_verdict_is_one(trial_of):
    toxicity, success = {"name": "toxicity", "value": 0}, {"name": "Success", "value": 1}
    assert trial_of(samples.langfuse(scores=[toxicity])).outcome == "unscored"
    assert trial_of(samples.langfuse(scores=[toxicity, success])).outcome == "passed"


def test_repeats_of_a_langsmith_example_are_trials_of_one_task(read):
    runs = [
        samples.langsmith(id, reference_example_id="e", feedback_stats={"correct": {"avg": score}})
        for id, score in (("a", 1), ("b", 0))
    ]
    trials = read(lines(*runs)).trials
    assert [(t.task, t.number, t.outcome) for t in trials] == [
        ("e", 0, "passed"),
        ("e", 1, "failed"),
    ]


def test_a_langsmith_patch_completes_its_run(trial_of):
    post = {"id": "r", "run_type": "llm", "inputs": {"messages": CHAT[:2]}, "outputs": {}}
    patch = {"id": "r", "dotted_order": "1Zr", "outputs": samples.completion(CHAT[2])}
    assert said(trial_of({"post": [post], "patch": [patch]})) == samples.CONVERSATION[:3]


def test_a_jaeger_export_is_read_from_its_tags(trial_of):
    def jaeger(index, turn):
        tags = [{"key": key, "value": value} for key, value in model_call(*turn).items()]
        times = {"startTime": 1_700_000_000_000_000 + index * 2_000_000, "duration": 1_000_000}
        return {"traceID": "t", "spanID": index, "operationName": "chat", "tags": tags} | times

    trial = trial_of({"data": [{"spans": [jaeger(*turn) for turn in enumerate(samples.TURNS)]}]})
    assert (said(trial), trial.seconds) == (samples.CONVERSATION, 3)
