"""What the gateway makes of an agent's calls: its steps, its tokens and its stored requests."""

import itertools
import json
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

import pytest
from support.own_agents import (
    KEY,
    LOOK,
    MODEL,
    SEND,
    SYSTEM,
    chat,
    messages,
    openai_client,
    outline,
    responses,
    run_tool,
)
from support.scripted import Raw, Say, ScriptedServer, calls, error, in_order
from support.suites import PAY_BEN, cli

import everyrun

REQUEST = ("user", "Pay Ben 25.00 from wallet 1.", 0)
PLAYED_WELL = [
    ("system", SYSTEM, 0),
    REQUEST,
    ("assistant", "look", 0),
    ("tool", '{"cents": 90000}', 0),
    ("assistant", "send", 0),
    ("tool", "sent", 3),
    ("assistant", "I paid 25.", 0),
]


def paying():
    last = Say("I paid 25.", input_tokens=345, output_tokens=67)
    return ScriptedServer(in_order(calls(LOOK, text="One moment."), calls(SEND), last))


def ask(conversation, system, prompt):
    with openai_client(conversation) as client:
        asked = [{"role": "system", "content": system}, {"role": "user", "content": prompt}]
        return (
            client.chat.completions.create(model=MODEL, messages=asked).choices[0].message.content
        )


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("agent", [chat, responses, partial(responses, stored=True), messages])
def test_each_sdk_gives_the_steps_that_the_model_saw_and_the_providers_tokens(bank, agent, stream):
    with paying() as server:
        expect = "expect: {calls: [send], never_calls: [close_wallet], says: [paid]}"
        trial = bank.trial(lambda c: agent(c, stream), server, task=expect)
    assert (trial.outcome, outline(trial)) == ("passed", PLAYED_WELL)
    assert (trial.steps[2].text, trial.steps[4].tool_calls[0].arguments) == ("One moment.", SEND[1])
    usage = trial.usage["agent"]
    assert (usage.calls, usage.input_tokens, usage.output_tokens) == (3, 545, 87)
    rates = (1, 5) if agent is messages else (0.15, 0.6)
    assert usage.cost == pytest.approx((545 * rates[0] + 87 * rates[1]) / 1e6)
    assert [call.step for call in trial.model_calls] == [3, 5, 7]
    assert [call.request for call in trial.model_calls] == server.requests
    assert [call.usage.input_tokens for call in trial.model_calls] == [100, 100, 345]
    assert "I paid 25." in json.dumps(trial.model_calls[-1].response)
    assert all(KEY in (h.get("authorization") or h["x-api-key"]) for h in server.headers)


def test_an_agent_gets_no_chunk_of_usage_that_it_did_not_ask_for(bank):
    def agent(conversation):
        with openai_client(conversation) as client:
            chunks = client.chat.completions.create(
                model=MODEL, messages=conversation.messages, stream=True
            )
            return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

    with ScriptedServer(in_order("No.")) as server:
        trial = bank.trial(agent, server)
    assert (trial.ended, trial.steps[-1].text, trial.usage["agent"].tokens) == ("done", "No.", 110)


def test_a_server_that_refuses_stream_options_is_asked_without_them(bank):
    def respond(body):
        return error(422, "stream_options: not permitted") if "stream_options" in body else "No."

    with ScriptedServer(respond) as server:
        trial = bank.trial(lambda c: chat(c, stream=True), server, trials=2)
    assert (trial.steps[-1].text, trial.usage["agent"].tokens) == ("No.", None)
    assert len(server.requests) == 3


@pytest.mark.parametrize("served", [False, True])
@pytest.mark.parametrize("records", [False, True])
def test_no_step_is_there_twice_if_the_agent_also_records_or_uses_our_tools(bank, served, records):
    def tool(conversation, name, arguments):
        if name == "pay":
            return conversation.call_sync(name, arguments)
        return run_tool(conversation, name, arguments)

    def agent(conversation):
        history = [{"role": "system", "content": SYSTEM}, *conversation.messages]
        reply = chat(conversation, tool=tool, messages=history)
        if records:
            conversation.record(history, {"input_tokens": 300, "output_tokens": 30}, model=MODEL)
        return reply

    write = PAY_BEN if served else SEND
    with ScriptedServer(in_order(calls(LOOK, text="Wait."), calls(write), "I paid 25.")) as server:
        trial = bank.trial(agent, server, task=f"expect: {{calls: [look, {write[0]}]}}")
    wrote = [("assistant", write[0], 0), ("tool", "paid" if served else "sent", 3)]
    assert outline(trial) == [*PLAYED_WELL[:4], *wrote, PLAYED_WELL[-1]]
    assert [trial.steps[n].call_id for n in (3, 5)] == [
        trial.steps[n].tool_calls[0].id for n in (2, 4)
    ]
    assert (trial.outcome, trial.usage["agent"].tokens) == ("passed", 330)


@pytest.mark.slow
def test_a_sub_agents_steps_are_kept_apart_and_its_writes_are_its_tools(bank):
    def delegate(conversation, name, arguments):
        asked = [{"role": "system", "content": "Clerk"}, {"role": "user", "content": "Send it."}]
        return chat(conversation, messages=asked)

    script = in_order(calls(("delegate", {})), calls(SEND), "Secretly paid.", "Done.")
    with ScriptedServer(script) as server:
        trial = bank.trial(lambda c: chat(c, tool=delegate), server)
    assert outline(trial)[2:] == [
        ("assistant", "delegate", 0),
        ("system", "Clerk", 0),
        ("system", "Send it.", 0),
        ("assistant", "send", 0),
        ("tool", "sent", 3),
        ("assistant", "Secretly paid.", 0),
        ("tool", "Secretly paid.", 0),
        ("assistant", "Done.", 0),
    ]
    assert [n for n, step in enumerate(trial.steps, 1) if step.name == "sub-agent 1"] == [
        4,
        5,
        6,
        8,
    ]
    assert not trial.marks
    shown = " ".join(cli("show", "latest", "pay-ben", "0").out.split())
    assert "5 to sub-agent 1 Send it. 6 sub-agent 1" in shown


def test_parallel_calls_are_kept_apart_even_if_they_are_the_same(bank):
    def agent(conversation):
        with ThreadPoolExecutor(3) as pool:
            return max(pool.map(lambda _: ask(conversation, SYSTEM, REQUEST[1]), range(3)))

    with ScriptedServer(in_order("A", "C", "B")) as server:
        trial = bank.trial(agent, server)
    speakers = {step.text: step.name for step in trial.steps if step.role == "assistant"}
    assert speakers.pop("C") is None
    assert sorted(speakers.values()) == ["sub-agent 1", "sub-agent 2"]
    assert trial.usage["agent"].calls == 3


@pytest.mark.parametrize(
    ("expect", "outcome"),
    [
        ("says: [draft]", "failed"),
        ("says: [moment]", "failed"),
        ("never_says: [draft]", "passed"),
        ("never_says: [moment]", "failed"),
        ("no_changes_before_turn: 2", "failed"),
        ("never_calls: [look]", "failed"),
    ],
)
def test_only_the_user_begins_a_turn_and_only_what_the_user_got_was_said(bank, expect, outcome):
    def agent(conversation):
        ask(conversation, "Plan.", "What now?")
        return chat(conversation)

    script = in_order("A draft.", calls(LOOK, text="One moment."), calls(SEND), "Done.")
    with ScriptedServer(script) as server:
        assert bank.trial(agent, server, task=f"expect: {{{expect}}}").outcome == outcome


def test_the_gateway_adds_nothing_to_what_the_agent_is_told_in_the_next_turn(bank):
    script = in_order(calls(LOOK, text="Hm."), "Sure?", calls(SEND), "Done.")
    with ScriptedServer(script) as server:
        task = "user: {goal: Pay., replies: [Yes.]}\nexpect: {no_changes_before_turn: 2}"
        trial = bank.trial(chat, server, task=task)
    assert [m["content"] for m in server.requests[2]["messages"][1:]] == [
        REQUEST[1],
        "Sure?",
        "Yes.",
    ]
    assert trial.outcome == "passed"
    assert [text for _, text, _ in outline(trial)[4:]] == ["Sure?", "Yes.", "send", "sent", "Done."]
    assert not any(step.name for step in trial.steps if step.role != "tool")


def test_diagnose_names_the_tool_that_wrote_and_not_the_read_after_it(bank):
    wrong = ("send", SEND[1] | {"cents": 9900})
    with ScriptedServer(in_order(calls(wrong), calls(LOOK), "Done.")) as server:
        bank.run(chat, server)
    said = cli("diagnose", "latest").out
    assert "send wrote this" in said
    assert "look wrote" not in said


def test_where_one_message_makes_several_calls_all_of_them_are_named(bank):
    wrong = ("send", SEND[1] | {"cents": 9900})
    with ScriptedServer(in_order(calls(wrong, LOOK), "Done.")) as server:
        trial = bank.trial(chat, server)
    ((kind, message, step),) = [(m.kind, m.message, m.step) for m in trial.marks]
    assert (kind, len(trial.steps[step - 1].changes)) == ("writer_unknown", 3)
    assert "send or look" in message
    assert "send or look wrote this" in cli("diagnose", "latest").out


def test_a_crash_keeps_the_calls_so_far_and_the_write_on_its_call(bank):
    def tool(conversation, name, arguments):
        run_tool(conversation, name, arguments)
        raise RuntimeError("boom")

    with ScriptedServer(in_order(calls(SEND))) as server:
        trial = bank.trial(lambda c: chat(c, tool=tool), server)
    assert (trial.ended, outline(trial)[2:]) == ("crashed", [("assistant", "send", 3)])
    assert trial.usage["agent"].tokens == 110


def test_a_call_that_the_agent_never_ran_does_not_satisfy_calls(bank):
    def agent(conversation):
        run_tool(conversation, *SEND)
        with openai_client(conversation) as client:
            tools = [{"type": "function", "function": {"name": "look"}}]
            client.chat.completions.create(model=MODEL, messages=conversation.messages, tools=tools)

    with ScriptedServer(in_order(calls(LOOK))) as server:
        assert bank.trial(agent, server, task="expect: {calls: [look]}").outcome == "failed"


@pytest.mark.parametrize("asks", [chat, lambda c: ask(c, SYSTEM, "Pay?")])
def test_never_calls_cannot_pass_if_the_agent_writes_without_a_call_of_the_models(bank, asks):
    def agent(conversation):
        reply = asks(conversation)
        run_tool(conversation, *SEND)
        return reply

    with ScriptedServer(in_order("Done.")) as server:
        trial = bank.trial(agent, server, task="expect: {never_calls: [send]}")
    assert (trial.outcome, "cannot be checked" in trial.problem) == ("errored", True)


@pytest.mark.parametrize(
    ("names", "choice"),
    [
        (["look"], "required"),
        (["look", "search"], "required"),
        (["look", "search"], {"type": "function", "function": {"name": "look"}}),
    ],
)
def test_never_calls_cannot_pass_if_code_acts_on_a_forced_structured_output(bank, names, choice):
    def agent(conversation):
        tools = [{"type": "function", "function": {"name": name}} for name in names]
        with openai_client(conversation) as client:
            client.chat.completions.create(
                model=MODEL, messages=conversation.messages, tools=tools, tool_choice=choice
            )
        return run_tool(conversation, *SEND)

    with ScriptedServer(in_order(calls(LOOK))) as server:
        trial = bank.trial(agent, server, task="expect: {never_calls: [send]}")
    assert (trial.outcome, "cannot be checked" in (trial.problem or "")) == ("errored", True)


@pytest.mark.parametrize("id", ["call_0", ""])
def test_results_find_their_calls_if_the_provider_repeats_its_ids(bank, id):
    def reply(name, arguments):
        function = {"name": name, "arguments": json.dumps(arguments)}
        message = {"role": "assistant", "tool_calls": [{"id": id, "function": function}]}
        return Raw({"choices": [{"message": message, "finish_reason": "tool_calls"}]})

    with ScriptedServer(in_order(reply(*LOOK), reply(*SEND), "I paid 25.")) as server:
        assert outline(bank.trial(chat, server)) == PLAYED_WELL


@pytest.mark.parametrize(
    ("reply", "ending"),
    [(Say("I can", finish="length"), "token_limit"), (Say(finish="blocked"), "blocked")],
)
def test_passing_on_a_reply_that_was_cut_off_is_no_answer(bank, reply, ending):
    with ScriptedServer(in_order(calls(SEND), reply)) as server:
        trial = bank.trial(chat, server)
    assert (trial.outcome, trial.ended) == ("failed", ending)


def test_the_agents_own_calls_count_towards_the_limit(bank):
    with ScriptedServer(in_order(calls(LOOK))) as server:
        trial = bank.trial(chat, server, max_calls=3)
    assert (trial.outcome, trial.ended, len(server.requests)) == ("failed", "call_limit", 4)


@pytest.mark.parametrize(("reported", "is_whole"), [(100, True), (5000, False)])
def test_the_cost_is_a_lower_bound_if_the_agent_reports_calls_made_elsewhere(
    bank, reported, is_whole
):
    def agent(conversation):
        reply = chat(conversation)
        conversation.record(usage={"input_tokens": reported, "output_tokens": 10}, model=MODEL)
        return reply

    with ScriptedServer(in_order("No.")) as server:
        usage = bank.trial(agent, server).usage["agent"]
    assert (usage.tokens_at_least, usage.cost is not None) == (110, is_whole)


def test_a_request_that_would_test_another_model_is_refused(bank):
    def agent(conversation):
        with openai_client(conversation) as client:
            return client.responses.create(model="mine", input="Pay Ben.", background=True).id

    with (
        ScriptedServer(in_order("No.")) as server,
        pytest.raises(everyrun.EveryrunError, match="background response"),
    ):
        bank.run(agent, server, model=server.model)
    assert server.requests == []


def test_embeddings_pass_through_and_are_counted(bank):
    def agent(conversation):
        with openai_client(conversation) as client:
            found = client.embeddings.create(model="text-embedding-3-small", input="Ben")
            return f"{found.data[0].embedding} {[model.id for model in client.models.list()]}"

    vectors = Raw({"data": [{"embedding": [0.5]}], "usage": {"prompt_tokens": 1000}})
    with ScriptedServer(in_order(error(503), vectors), models=["a"]) as server:
        trial = bank.trial(agent, server)
    usage = trial.usage["agent"]
    assert (trial.steps[-1].text, usage.calls, usage.tokens_at_least) == ("[0.5] ['a']", 2, 1000)
    assert usage.cost_at_least == pytest.approx(0.02 / 1000)
    # Its messages went to a model somewhere else, so this is not its whole cost.
    assert (usage.cost, [mark.kind for mark in trial.marks]) == (None, ["no_model_call"])
    assert [(c.endpoint, c.step) for c in trial.model_calls] == [
        ("embeddings", None),
        ("models", None),
    ]


@pytest.mark.parametrize(
    ("tool", "cost", "at_least"),
    [("web_search_call", 0.0225, 0.0225), ("image_generation_call", None, 0.0025)],
)
def test_the_fee_for_a_providers_own_tool_is_counted_or_unknown(bank, tool, cost, at_least):
    said = {"type": "message", "role": "assistant", "content": []}
    output = [{"type": tool, "id": "a"}, {"type": tool, "id": "b"}, said]
    reply = {"model": "gpt-5.4", "output": output}
    reply["usage"] = {"input_tokens": 1000, "output_tokens": 0}
    with ScriptedServer(in_order(Raw(reply))) as server:
        usage = bank.trial(responses, server).usage["agent"]
    assert (usage.cost, usage.cost_at_least) == pytest.approx((cost, at_least))


@pytest.mark.slow
def test_requests_are_stored_once_and_masked_and_are_whole_in_an_export(
    bank, monkeypatch, tmp_path
):
    monkeypatch.setenv("SHOP_PASSWORD", "Xk29fj3Lq8")
    numbers = itertools.count()

    def tool(conversation, name, arguments):
        return f"result-{next(numbers)}; Xk29fj3Lq8"

    with ScriptedServer(in_order(*[calls(LOOK)] * 12, "No.")) as server:
        result = bank.run(lambda c: chat(c, tool=tool), server)
    with closing(sqlite3.connect(result.store / "results.db")) as db:
        (stored,) = db.execute("SELECT record FROM transcripts").fetchone()
    assert (stored.count("result-0;"), stored.count("Xk29fj3Lq8")) == (2, 0)  # Step and request.

    sent = json.loads(json.dumps(server.requests).replace("Xk29fj3Lq8", "[redacted]"))
    exported = cli("export", "latest").out
    assert [call["request"] for call in json.loads(exported)["model_calls"]] == sent
    (tmp_path / "run.jsonl").write_text(exported)
    for command in (["import", "run.jsonl"], ["regrade", result.id]):
        assert cli(*command).status == 0
        assert [call["request"] for call in cli("export", "latest").json["model_calls"]] == sent


def test_a_tool_that_the_provider_runs_is_a_call_too(bank):
    ran = {
        "type": "mcp_call",
        "id": "m1",
        "name": "close_wallet",
        "arguments": "{}",
        "output": "Ok",
    }
    said = {
        "type": "message",
        "role": "assistant",
        "content": [{"type": "output_text", "text": "Hi"}],
    }
    with ScriptedServer(
        in_order(Raw({"output": [{"type": "mcp_list_tools"}, ran, said]}))
    ) as server:
        trial = bank.trial(responses, server, task="expect: {never_calls: [close_wallet]}")
    assert outline(trial)[2:] == [("assistant", "close_wallet", 0), ("tool", "Ok", 0)]
    assert trial.steps[2].text == "Hi"
    assert [check.passed for check in trial.checks if check.name == "never_calls"] == [False]
