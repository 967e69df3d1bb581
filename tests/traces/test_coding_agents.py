"""The logs of Claude Code, Codex and OpenHands."""

from traces import samples
from traces.samples import ASK, CONVERSATION, REPLY, claude_line, lines, said, say

from everyrun.traces import read_traces

SESSION = "0c5b7a1e-3f6d-4c1b-9a77-52d1e0a4b8f3"


def test_claude_code_s_lines_of_one_reply_are_one_step_and_one_call(trial_of):
    trial = trial_of(lines(*samples.claude_code()))
    assert (trial.usage["agent"].calls, trial.usage["agent"].tokens) == (2, 24)
    assert trial.steps[2].reasoning == "Easy."


def test_a_claude_code_subagent_s_file_joins_its_session(save):
    own = [line | {"sessionId": SESSION} for line in samples.claude_code()]
    helper = claude_line(3.5, say("assistant", "Found it."), isSidechain=True, agentId="a1")
    files = [save(lines(helper | {"sessionId": SESSION}), "agent-a1.jsonl"), save(lines(*own))]
    (trial,) = read_traces(files).trials
    assert said(trial) == [*CONVERSATION[:3], ("assistant", "Found it."), *CONVERSATION[3:]]
    assert (trial.task, trial.steps[3].name) == (SESSION, "a1")


def test_claude_code_s_result_gives_the_cost_and_is_no_verdict(trial_of):
    result = {"type": "result", "subtype": "success", "session_id": "s", "result": REPLY}
    result |= {"total_cost_usd": 0.5, "usage": {"input_tokens": 30, "output_tokens": 5}}
    trial = trial_of(lines(*samples.claude_code(), result))
    usage = trial.usage["agent"]
    assert (said(trial), trial.outcome, usage.tokens, usage.cost) == (
        CONVERSATION,
        "unscored",
        35,
        0.5,
    )
    assert said(trial_of(result)) == CONVERSATION[-1:]
    outage = result | {"is_error": True, "result": "API Error: 529"}
    assert trial_of(lines(*samples.claude_code(), outage)).outcome == "errored"


def test_codex_s_running_totals_are_not_added_up_and_an_exit_code_fails_its_step(trial_of):
    rollout = samples.codex()
    rollout[-2]["payload"] = rollout[-1]["payload"]
    rollout[5]["payload"]["output"] = "Exit code: 2\nOutput:\nno such order"
    trial = trial_of(lines(*rollout))
    assert (trial.task, trial.usage["agent"].calls, trial.usage["agent"].tokens) == ("s", 1, 24)
    assert [step.failed for step in trial.steps if step.role == "tool"] == [True]


def test_a_message_on_a_line_of_an_unknown_kind_is_reported_and_a_note_is_not(read):
    for log in (samples.claude_code(), samples.codex()):
        log[-2]["type"] = "new_note"
        log[2]["type"] = "new_message"
        (problem,) = read(lines(*log)).problems
        assert ":3: not a trace" in problem


def test_codex_exec_gives_each_item_once(trial_of):
    command = {"id": "1", "type": "command_execution", "command": "ls"}
    events = [
        {"type": "thread.started", "thread_id": "s"},
        {"type": "item.started", "item": command},
        {"type": "item.completed", "item": command | {"aggregated_output": "no", "exit_code": 1}},
        {"type": "item.completed", "item": {"id": "2", "type": "agent_message", "text": REPLY}},
        {"type": "turn.completed", "usage": {"input_tokens": 10, "output_tokens": 2}},
    ]
    trial = trial_of(lines(*events))
    assert said(trial) == [
        ("assistant", 'command_execution({"command": "ls"})'),
        ("tool", "no"),
        ("assistant", REPLY),
    ]
    assert (trial.steps[1].failed, trial.usage["agent"].tokens) == (True, 12)


def test_an_openhands_evaluation_has_its_task_verdict_and_cost(trial_of):
    run = {"instance_id": "shop-7", "history": samples.openhands(), "report": {"resolved": False}}
    del run["history"][3]["source"]
    trial = trial_of(run | {"metrics": {"accumulated_cost": 0.5}})
    assert (trial.task, trial.outcome, trial.usage["agent"].cost) == ("shop-7", "failed", 0.5)
    assert said(trial) == CONVERSATION


def test_openhands_events_in_a_file_each_are_one_conversation(tmp_path, save):
    (tmp_path / "talk").mkdir()
    for event in samples.openhands():
        save(event | {"id": event["id"] + 8}, f"talk/events/{event['id'] + 8}.json")
    (trial,) = read_traces([tmp_path]).trials
    assert (trial.task, said(trial)) == ("talk", CONVERSATION)


def test_each_array_of_openhands_events_is_a_trial(read):
    trials = read(lines(samples.openhands(), samples.openhands()[:2])).trials
    assert [trial.steps[-1].text for trial in trials] == [REPLY, ASK]
