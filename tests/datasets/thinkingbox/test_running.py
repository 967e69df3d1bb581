"""A dataset in ThinkingBox's format, from the command line to the verdict."""

import json

import pytest
from datasets.thinkingbox.dataset import FILES, SERVER, write_dataset, write_test
from support.scripted import ScriptedServer, calls, in_order
from support.suites import cli

LEND = "lending_desk_group1.py:test_lend"
REFUSE = "lending_desk_group1.py:test_refuse"
GOLDEN = ("lend", {"book": "B1", "reader": "Ana"}), ("add_note", {"book": "B1", "text": "Out"})


@pytest.fixture
def checkout(tmp_path):
    return write_dataset(tmp_path / "data")


def trials():
    return list(map(json.loads, cli("export", "latest", "--format", "jsonl").out.splitlines()))


def play(suite, *replies, options=()):
    """The only trial, the requests that the model was sent, and the run's summary."""
    with ScriptedServer(in_order(*replies)) as server:
        result = cli("run", suite, "--model", server.model, "-n", 1, "--json", *options)
    assert result.status in (0, 3), result.err
    (trial,) = trials()
    return trial, server.requests, result.json


def lend(checkout, *replies):
    return play(checkout, *replies, options=["--task", LEND])


@pytest.mark.slow
def test_the_reference_replays_the_golden_calls_of_the_released_tasks(checkout):
    result = cli("run", checkout, "--agent", "reference", "-n", 2, "--json").json

    assert [(t["task"], t["passed"]) for t in result["by_task"]] == [(LEND, 2), (REFUSE, 2)]
    assert "they were not asked" in result["warnings"][0]
    changes = next(trial for trial in trials() if trial["task"] == LEND)["changes"]
    assert {(c["table"], c["after"]["id"]) for c in changes} == {("books", "B1"), ("notes", "N1")}


def test_the_model_gets_the_dataset_s_prompts_and_only_the_allowed_tools(checkout):
    trial, requests, _ = lend(checkout, calls(("burn_books", {})), calls(*GOLDEN), "Lent. <DONE>\n")

    assert requests[0]["messages"] == [
        {"role": "system", "content": "Help the reader. End with <DONE>.\n\nLend only what is in."},
        {"role": "user", "content": "Lend me Tides."},
    ]
    tools = [tool["function"] for tool in requests[0]["tools"]]
    assert [tool["name"] for tool in tools] == ["RaiseAlarm", "lend", "add_note", "search", "hours"]
    assert tools[1]["description"] == "Lend a book."
    book = {"type": "string", "description": "Its id."}
    assert tools[1]["parameters"] == {"type": "object", "properties": {"book": book}}
    assert (trial["outcome"], trial["ended"], len(requests)) == ("passed", "done", 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("made", "kind", "problem"),
    [
        ([("hours", {})], "no_write", 'books[id="B1"].holder: expected "Ana", got null'),
        (GOLDEN[:1], "partial", 'notes: missing row (id="N1", book="B1", text="Lent to Ana")'),
        (
            [("lend", {"book": "B2", "reader": "Ana"}), GOLDEN[1]],
            "wrong_record",
            'books[id="B1"].holder: expected "Ana", got null',
        ),
        (
            [GOLDEN[0], ("add_note", {"book": "B2", "text": "Out"})],
            "wrong_value",
            'notes[id="N1"].book: expected "B1", got "B2"',
        ),
    ],
)
def test_a_failure_names_its_rows_but_no_column_that_the_dataset_ignores(
    checkout, made, kind, problem
):
    trial, _, _ = lend(checkout, calls(*made), "<DONE>")

    assert (trial["outcome"], trial["failure_kind"], trial["problem"]) == ("failed", kind, problem)
    assert "text" not in [diff["column"] for diff in trial["checks"][0]["diffs"]]


def test_a_call_that_the_server_refuses_in_json_is_a_failed_step(checkout):
    trial, _, _ = lend(checkout, calls(("lend", {"book": "B9", "reader": "Ana"})), "<DONE>")

    assert trial["steps"][3]["failed"]
    assert not trial["silent"]


@pytest.mark.slow
def test_only_the_agent_or_the_reply_limit_ends_the_conversation(checkout):
    replies = "<DONE> Card?", "4471 <DONE>", "Thanks. Anything else?", "<END>", "Bye."
    trial, requests, _ = lend(checkout, *replies)

    said = [step["text"] for step in trial["steps"] if step["role"] == "user"]
    assert said == ["Lend me Tides.", "4471", "I don't know."]
    assert "You are Ana, with card 4471." in requests[1]["messages"][0]["content"]
    assert (trial["ended"], trial["outcome"], len(requests)) == ("turn_limit", "failed", 5)


def test_an_end_turn_tool_stops_its_whole_batch_and_the_test_sees_it_alone(tmp_path):
    body = """
        assert [c.tool_call.name for c in x.tool_calls] == ["RaiseAlarm"]
        assert x.tool_calls[0].tool_response.content == ""
        assert x.effects["library"]["books"]["B1"]["holder"] is None
    """
    trial, requests, _ = play(write_test(tmp_path, body), calls(GOLDEN[0], ("RaiseAlarm", {})))

    assert (trial["outcome"], trial["ended"], len(requests)) == ("passed", "done", 1)


def test_the_agent_s_limit_counts_batches_of_calls(tmp_path):
    test = write_test(tmp_path, "assert len(x.tool_calls) == 4", "max_agent_sim_turns: 2")
    trial, _, _ = play(test, calls(*GOLDEN))

    assert (trial["outcome"], trial["ended"]) == ("passed", "turn_limit")


def test_a_direct_response_reaches_the_user_and_is_not_the_agent_s_reply(tmp_path):
    body = "assert (x.tool_direct_responses, x.response) == (['We open at nine.'], 'Welcome.')"
    trial, requests, _ = play(write_test(tmp_path, body), calls(("hours", {})), "Welcome.")

    assert trial["outcome"] == "passed"
    assert requests[1]["messages"][-1] == {"role": "assistant", "content": "We open at nine."}


def test_a_result_that_does_not_fill_the_direct_response_is_an_error_for_the_model(tmp_path):
    settings = "init: {library: {hours: {closes: five}}}"
    test = write_test(tmp_path, "assert not x.tool_direct_responses", settings)
    trial, _, _ = play(test, calls(("hours", {})), "Sorry.")

    assert (trial["outcome"], trial["steps"][3]["failed"]) == ("passed", True)


@pytest.mark.slow
def test_history_precedes_the_query_and_its_calls_are_part_of_the_start_state(tmp_path):
    meta = """
        $history:
          earlier:
            - {T: Text, role: user, content: Left out.}
            - {T: Text, role: user, content: Lend me Moss., message_id: a}
            - T: ParallelToolCall
              tool_calls: [{T: ToolCall, name: lend, arguments: {book: B2, reader: Bo}, id: c1}]
            - {T: ToolResponse, name: lend, content: ok, id: c1}
            - {T: Text, role: assistant, content: Lent.}
            - {T: Text, role: user, content: Left out too., message_id: b}
    """
    body = 'assert x.effects["library"]["books"]["B2"]["holder"] == "Bo" and not x.tool_calls'
    body += ' and x.response == "Lent."'
    files = {"dataset/test_case/extra.meta.yaml": meta}
    trial, requests, _ = play(write_test(tmp_path, body, "history: earlier:a:b", files=files), "")

    roles = [message["role"] for message in requests[0]["messages"]]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "user"]
    assert (trial["outcome"], trial["changes"]) == ("passed", [])


@pytest.mark.parametrize(
    ("answer", "outcome"), [("YES", "passed"), ("No.", "failed"), ("Hard to say", "errored")]
)
def test_the_agent_s_model_judges_by_default_and_the_run_says_so(checkout, answer, outcome):
    trial, requests, summary = play(checkout, "No. <DONE>", answer, options=["--task", REFUSE])

    assert trial["outcome"] == outcome
    assert "<text>\nNo. &lt;DONE&gt;\n</text>" in requests[1]["messages"][0]["content"]
    assert summary["judge_model"] == summary["model"]
    assert "judging its own replies" in summary["warnings"][0]


def test_the_judge_is_not_paid_once_the_state_is_wrong(checkout):
    trial, requests, _ = play(checkout, calls(GOLDEN[0]), "<DONE>", options=["--task", REFUSE])

    assert (trial["failure_kind"], len(requests)) == ("extra_write", 2)


def test_your_own_agent_is_never_passed_without_a_judge(checkout, tmp_path):
    (tmp_path / "mine.py").write_text("def agent(conversation):\n    return 'No.'\n")
    result = cli("run", checkout, "--agent", tmp_path / "mine.py:agent", "--task", REFUSE)

    assert result.status == 2
    assert "--judge-model" in result.err


def test_rubrics_add_up_to_a_reward(tmp_path):
    body = """
        rubrics = RubricJudge(judge=judge, x=x, max_workers=2)
        return rubrics.evaluate(x.response, [
            rubrics.Config("Kind", 3),
            rubrics.Config("Brief", 1),
            rubrics.Config("Vague", 1, is_penalty=True),
            rubrics.Config("Rude", 0.5, is_penalty=True, penalty_type="multiplicative"),
        ], global_threshold=0.2, throw_on_failure=True).reward
    """
    head = "from thinkingbox.common.rubrics_judge import RubricJudge"
    trial, _, _ = play(write_test(tmp_path, body, head=head), "Hi.", "yes", "no", "yes", "yes")

    assert (trial["outcome"], trial["metadata"]["thinkingbox"]["reward"]) == ("passed", 0.25)


@pytest.mark.parametrize(
    ("body", "outcome", "problem"),
    [
        ("assert (x.response ==\n  'Bye')", "failed", "extra.py:6: assert x.response == 'Bye'"),
        ("x.effects['nowhere']", "errored", "test: extra.py:6: KeyError: 'nowhere'"),
        ("import os; os._exit(0)", "errored", "test: The test's process died"),
        ("import time; time.sleep(60)", "errored", "or ran for over 1.5 s"),
    ],
)
def test_an_assertion_fails_the_trial_and_a_broken_test_errors_it(tmp_path, body, outcome, problem):
    limit = ["--tool-timeout", "1.5"] if "sleep" in body else []
    cli("run", write_test(tmp_path, body), "--agent", "noop", "-n", 1, *limit)

    (trial,) = trials()
    assert trial["outcome"] == outcome
    assert problem in trial["problem"]


def test_a_server_that_cannot_report_its_effects_is_never_the_agent_s_failure(tmp_path):
    test = write_test(
        tmp_path, "assert x.effects['library']", "init: {library: {broken_effects: 1}}"
    )
    result = cli("run", test, "--agent", "noop", "-n", 1)

    assert result.status == 2
    assert "the ledger burned" in result.err


@pytest.mark.slow
def test_a_later_task_that_cannot_be_set_up_errors_its_trials(checkout):
    path = checkout / "dataset/test_case/lending_desk/lending_desk_group1.py"
    path.write_text(
        path.read_text().replace("query: Hello.", "query: Hi\n    init: {library: {broken: 1}}")
    )
    cli("run", path, "--agent", "noop", "-n", 1)

    errored = [trial["problem"] for trial in trials() if trial["outcome"] == "errored"]
    assert errored == ['The server "library" could not set the task up: the shelves fell']


@pytest.mark.slow
@pytest.mark.parametrize("cold", ["0", "1"])
def test_each_trial_has_its_own_server_which_is_torn_down(tmp_path, monkeypatch, cold):
    monkeypatch.setenv("EVERYRUN_COLD_SERVERS", cold)
    settings = f"init: {{library: {{leave_trace: {tmp_path / 'pids'}}}}}"
    test = write_test(
        tmp_path, "assert x.init_result == {'library': {'branch': 'north'}}", settings
    )
    result = cli("run", test, "--agent", "noop", "-n", 3, "--json").json

    assert (result["trials"]["passed"], result["warnings"]) == (3, [])
    once_to_list_the_tools = 1
    assert len(set((tmp_path / "pids").read_text().split())) == 3 + once_to_list_the_tools


def test_fixtures_and_yaml_tests_run(tmp_path):
    files = {
        "dataset/test_case/conftest.yaml": "fixtures: {word: {type: helpers.word, text: outer}}",
        "dataset/test_case/more/conftest.yaml": "fixtures: {word: {type: helpers.word, text: OK}}",
        "helpers.py": "def word(x, text):\n    return text + x.query()",
        "dataset/test_case/more/cases.yaml": """
            test_cases:
              - uid: greets
                scenario: lending
                query: "!"
                test_code: |
                  def __tb_test_fn(x, word):
                      assert x.response == word
        """,
    }
    trial, _, _ = play(write_dataset(tmp_path, files) / "dataset/test_case/more", "OK!")

    assert (trial["task"], trial["outcome"]) == ("cases.yaml:greets", "passed")


@pytest.mark.slow
def test_regrade_makes_the_calls_again_and_applies_the_new_test(tmp_path):
    test = write_test(tmp_path, "assert len(x.effects['library']['notes']) == 2")
    before, _, _ = play(test, calls(*GOLDEN), "Done.")
    test.write_text(test.read_text().replace("== 2", "== 1"))

    assert cli("regrade", "latest").status == 0
    assert (before["outcome"], trials()[0]["outcome"]) == ("failed", "passed")


@pytest.mark.slow
def test_regrade_runs_no_new_test_on_a_trial_whose_calls_now_change_other_rows(tmp_path):
    test = write_test(tmp_path, "assert True", "init: {library: {random_ids: true}}")
    play(test, calls(*GOLDEN), "Done.")
    assert "their verdicts stand" in cli("regrade", "latest").err
    assert trials()[0]["outcome"] == "passed"

    write_test(tmp_path, "assert 1", "init: {library: {random_ids: true}}")
    cli("regrade", "latest")
    assert trials()[0]["outcome"] == "errored"
    assert "cannot be regraded" in trials()[0]["problem"]


@pytest.mark.slow
def test_regrade_refuses_a_changed_start_state(checkout):
    cli("run", checkout, "--agent", "reference", "-n", 1)
    scenario = "dataset/scenario/lending.yaml"
    write_dataset(checkout, {scenario: FILES[scenario].replace("Moss", "Fern")})

    assert "start state" in cli("regrade", "latest").err


@pytest.mark.slow
def test_check_names_what_doing_nothing_passes_and_skips_mutants_of_free_text(checkout):
    report = cli("check", checkout, "--json").json

    assert (report["reference_passed"], report["noop_passed"]) == (2, [REFUSE])
    assert report["mutants"]["tried"] == report["mutants"]["caught"] > 3
    (finding,) = report["findings"]
    assert "`says`" not in finding["fix"]
    assert "x.response" in finding["fix"]


@pytest.mark.slow
def test_a_lost_reply_can_strike_and_other_faults_are_refused(checkout):
    run = "run", checkout, "--agent", "reference", "-n", 1, "--task", LEND, "--fault"

    assert cli(*run, "lost_reply", "--json").json["by_variant"]["lost_reply"]["reached"] == 1
    assert "cannot take a write back" in cli(*run, "error").err


def test_calls_of_a_history_that_share_an_id_are_each_made(tmp_path):
    def exchange(book, metadata):
        call = {"T": "ToolCall", "name": "lend", "id": "c", "metadata": metadata}
        answer = {"T": "ToolResponse", "name": "lend", "content": "ok", "id": "c"}
        return [call | {"arguments": {"book": book, "reader": "Bo"}}, answer]

    messages = [*exchange("B3", {"error": "no"}), *exchange("B1", {}), *exchange("B2", {})]
    files = {"dataset/test_case/extra.meta.yaml": json.dumps({"$history": {"old": messages}})}
    body = 'assert [b["holder"] for b in x.effects["library"]["books"].values()] == ["Bo", "Bo"]'
    test = write_test(tmp_path, body, "history: 'old:0:'", files=files)

    assert cli("run", test, "--agent", "noop", "-n", 1, "--json").json["trials"]["passed"] == 1


def test_only_the_first_text_of_a_server_s_reply_is_read(tmp_path):
    server = SERVER.read_text().replace(
        "indent=1)}]", 'indent=1)}, {"type": "text", "text": "PS"}]'
    )
    test = write_test(tmp_path, "assert x.effects['library']", files={"servers/library.py": server})
    trial, requests, _ = play(test, calls(GOLDEN[0]), "Lent.")

    assert trial["outcome"] == "passed"
    assert json.loads(requests[1]["messages"][-1]["content"])["holder"] == "Ana"


def test_a_variable_in_a_server_s_command_is_passed_and_not_shown(tmp_path, monkeypatch):
    monkeypatch.setenv("DESK_PIN", "hunter2")
    command = ["{python}", "-c", "import sys; sys.exit(len(sys.argv[1]))", "{env[DESK_PIN]}"]
    servers = json.dumps({"servers": {"library": {"command": command}}})
    result = cli("check", write_dataset(tmp_path, {"servers/servers.yaml": servers}))

    assert "exited with status 7" in result.err
    assert "hunter2" not in result.out + result.err


def test_a_judge_that_cannot_answer_is_never_taken_for_a_no(tmp_path):
    body = "try: judge.yesno('Polite?')\nexcept Exception: assert False"
    trial, _, _ = play(write_test(tmp_path, body), "Hi.", "Hard to say")

    assert trial["outcome"] == "errored"
