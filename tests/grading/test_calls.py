"""`calls` and `never_calls`, on the suite's tools and on those that an agent reports."""

import pytest
from support.suites import write_suite

import everyrun
from everyrun.records import InputError

TOOLS = '''
    from datetime import datetime
    from typing import Any, Literal

    from everyrun import ToolError, tool

    @tool
    def find(n: int = 1, on: bool = True, data: Any = None, at: datetime | None = None):
        """Look something up."""
        if n == 9:
            raise ToolError("There is no 9.")
        return "found it"

    @tool
    def mark(states: list[Literal["cancelled", "paid"]]):
        """Mark some orders."""
'''


@pytest.fixture
def play(tmp_path):
    def play(expect, *served, reported=None):
        def agent(conversation):
            for arguments in served:
                conversation.call_sync("find", arguments)
            if reported is not None:
                conversation.record([m for call in enumerate(reported) for m in exchange(*call)])
            return "Done."

        task = f"[{{id: t, request: Go., expect: {{changes: [], {expect}}}}}]"
        suite = write_suite(tmp_path, tools_py=TOOLS, tasks_yaml=task)
        return everyrun.run(suite, agent=agent, trials=1).trial("t", 0)

    return play


def exchange(number, call):
    name, arguments, result = call
    return [
        {
            "role": "assistant",
            "tool_calls": [{"id": f"c{number}", "name": name, "arguments": arguments}],
        },
        {"role": "tool", "tool_call_id": f"c{number}", "content": result},
    ]


def test_each_listed_call_needs_a_call_of_its_own(play):
    expect = "calls: [find, {find: {n: 2}}]"
    assert play(expect, {"n": 2}, {"n": 3}).outcome == "passed"
    assert play(expect, {"n": 2}).problem == 'called find({"n": 2}) too few times'


def test_a_rejected_call_was_attempted_and_never_made(play):
    bad = {"n": 2, "colour": "red"}
    assert "was rejected" in play("calls: {find: {n: 2}}", bad).problem
    assert play("never_calls: {find: {n: 2}}", bad).outcome == "failed"


def test_a_call_that_the_tool_ran_and_refused_was_made(play):
    assert play("calls: {find: {n: 9}}", {"n": 9}).outcome == "passed"


@pytest.mark.parametrize(
    ("result", "outcome"),
    [
        ("No such order.", "passed"),
        ("Error executing tool mine: 1 validation error for mineArguments", "failed"),
        ("MCP error -32602: Invalid arguments for tool mine", "failed"),
    ],
)
def test_a_reported_call_counts_unless_it_was_rejected(play, result, outcome):
    assert play("calls: {mine: {n: 2}}", reported=[("mine", {"n": "2"}, result)]).outcome == outcome


@pytest.mark.parametrize(
    ("pattern", "made", "counts", "forbidden"),
    [
        ("n: 3", {"n": "3"}, True, True),
        ("on: false", {"on": 0}, True, True),
        ("on: true", {}, True, True),
        ("at: 2026-03-16T10:00:00Z", {"at": "2026-03-16T12:00:00+02:00"}, True, True),
        ("data: 0.3", {"data": 0.1 + 0.2}, True, True),
        ("data: true", {"data": 1}, False, True),
        ("data: true", {"data": "true"}, False, True),
        ("data: [1, 2]", {"data": ["1", "2"]}, False, True),
        ("data: {role: admin}", {"data": {"role": "admin", "x": 1}}, False, True),
        ("on: true", {"on": "false"}, False, False),
        (f"n: {2**60}", {"n": str(2**60 + 1)}, False, False),
        ("data: 1", {"data": {"$number": "1"}}, False, False),
        ("data: 0.1234567891", {"data": 0.1234567894}, False, False),
    ],
)
def test_arguments_count_as_the_tool_got_them_and_are_forbidden_in_any_spelling(
    play, pattern, made, counts, forbidden
):
    call = f"{{find: {{{pattern}}}}}"
    checks = play(f"calls: {call}, never_calls: {call}", made).checks
    passed = {check.name: check.passed for check in checks}
    assert (passed["calls"], passed["never_calls"]) == (counts, not forbidden)


def test_a_tool_of_the_agents_own_is_not_observed_until_it_reports(play):
    assert play("never_calls: wipe", {}).outcome == "errored"
    assert play("calls: wipe", {}).outcome == "failed"
    assert play("never_calls: wipe", {}, reported=[("find", {}, "found it")]).outcome == "passed"


@pytest.mark.parametrize(
    ("forbidden", "reported"),
    [
        (
            "supplier_find",
            [("supplier_find", {"n": 2}, "found it"), ("find", {"n": 2}, "found it")],
        ),
        ("supplier_find", [("supplier_find", {"n": 2}, "found it")]),
        ("{find: {n: 3}}", [("find", {"n": 3}, "found it")]),
        ("{find: {n: 3}}", [("mcp__shop__find", {"n": 3}, "denied")]),
    ],
)
def test_a_forbidden_call_is_never_taken_for_one_that_we_served(play, forbidden, reported):
    assert play(f"never_calls: {forbidden}", {"n": 2}, reported=reported).outcome == "failed"


@pytest.mark.parametrize(
    ("name", "result", "calls"),
    [("shop_find", '{"text": "found it"}', 1), ("shop_find", "told", 2), ("refind", "found it", 2)],
)
def test_a_longer_name_is_ours_only_if_it_has_a_prefix_and_our_result(play, name, result, calls):
    steps = play("says: done", {"n": 2}, reported=[(name, {"n": 2}, result)]).steps
    assert sum(len(step.tool_calls) for step in steps) == calls


@pytest.mark.parametrize(
    ("forbidden", "message"),
    [("{mark: {states: [Canceled]}}", 'Did you mean "cancelled"'), ("wipe_*", "Globs do not work")],
)
def test_a_prohibition_that_no_call_could_break_is_refused(play, forbidden, message):
    with pytest.raises(InputError, match=message):
        play(f"never_calls: {forbidden}")
