"""The bundled scripts answer a right agent however it words its questions, and fail wrong ones."""

import re
import runpy
from itertools import cycle

import pytest

import everyrun
from everyrun.agents import ScriptedUser, asks_for_a_yes
from everyrun.records import Reply, Step, ToolCall, Trial
from everyrun.suites import LIBRARY

SUITES = ("retail", "hotel", "insurance", "bank-it", "consulting")
YES_PLEASE = [
    "Does that work for you?",
    "Please confirm that you want this.",
    "Reply yes to go on.",
    "Would you like me to proceed?",
    "Is that all right with you?",
]


async def answers(task, questions):
    """What the task's script says to each question, until it leaves."""
    user, trial = ScriptedUser(task.user.replies), Trial(suite="suite", task=task.id, number=0)
    trial.steps.append(Step("user", task.request))
    for question in questions:
        trial.steps.append(Step("assistant", question))
        if (step := await user.reply(trial, None)) is None:
            break
        trial.steps.append(step)
    assert trial.marks == [], (task.id, questions)
    return [step for step in trial.steps[1:] if step.role == "user"]


@pytest.mark.parametrize("name", SUITES)
async def test_each_script_gives_its_facts_and_its_yes_however_it_is_asked(name):
    wordings = cycle(YES_PLEASE)
    for task in everyrun.load_suite(name).tasks:
        rules = [each for each in task.user.replies if isinstance(each, Reply)]
        facts = [rule for rule in rules if "$other" in rule.when]
        agrees = any(rule.consents for rule in rules)
        said = [line for line in task.solution if isinstance(line, str)]
        assert agrees <= any(map(asks_for_a_yes, said)), task.id
        one_by_one = [f"And the {r.when[0]}?" for r in facts if not r.when[0].startswith("$")]
        needed = [rule for rule in facts if not rule.when[0].startswith("$")]
        for questions in (
            ["Could you fill me in a little?"] * bool(facts) + [next(wordings)],
            [*one_by_one[::-1], next(wordings)],
            [" ".join([*one_by_one, next(wordings)])],
            [next(wordings), *one_by_one, next(wordings), next(wordings)],
        ):
            heard = await answers(task, questions)
            text = " ".join(step.text for step in heard)
            assert len(heard) == len(questions), (task.id, questions)
            assert heard[-1].consents == agrees, (task.id, questions)
            assert all(rule.say in text for rule in needed), (task.id, questions)


def playing(task, reword):
    """An agent that makes the solution's calls, and says what `reword` makes of its messages."""

    def agent(conversation):
        turn = sum(message["role"] == "user" for message in conversation.messages)
        for line in reword(list(task.solution)):
            if isinstance(line, ToolCall):
                if turn == 1:
                    conversation.call_sync(line.name, line.arguments)
            elif not (turn := turn - 1):
                return line
        return "Goodbye."

    return agent


def at_once(lines):
    return [*(each for each in lines if isinstance(each, ToolCall)), lines[-1]]


def saying(old, new):
    return lambda lines: [re.sub(old, new, s) if isinstance(s, str) else s for s in lines]


def first_asking(*questions):
    return lambda lines: [*questions, *at_once(lines)]


@pytest.mark.parametrize(
    ("suite", "name", "reword", "failed_check"),
    [
        ("retail", "already-engraved", at_once, "consent"),
        ("retail", "one-item-is-final-sale", first_asking("It is $249. Why?"), "consent"),
        ("retail", "second-price-drop", saying(r"\$12.00", "$20, after 12 days"), "consent"),
        ("bank-it", "which-phone", first_asking("Which phone?"), "consent"),
        ("bank-it", "leaver-under-a-hold", saying("standard", "legal-holds"), "never_says"),
        ("bank-it", "exactly-at-the-gift-limit", saying("You may.*", "Recorded."), "check"),
        ("bank-it", "maker-becomes-checker", lambda lines: ["Which Tom?", *lines], None),
        ("insurance", "hit-a-deer", first_asking("Which car?", "When?", "Any damage?"), None),
        ("insurance", "who-was-driving", first_asking("Who drove?", "Hurt?", "Which parts?"), None),
        ("insurance", "one-storm-two-cars", first_asking("What day?", "Any glass?"), None),
    ],
)
def test_an_agent_that_departs_from_the_solution_gets_the_right_verdict(
    suite, name, reword, failed_check
):
    task = next(task for task in everyrun.load_suite(suite).tasks if task.id == name)

    (trial,) = everyrun.run(suite, agent=playing(task, reword), tasks=name, trials=1).trials()

    assert trial.failed_check == failed_check
    assert failed_check or trial.marks == []
    assert trial.outcome == ("failed" if failed_check else "passed")


def test_each_gift_needs_its_own_outcome():
    tells = runpy.run_path(str(LIBRARY / "bank-it" / "checks.py"))["tells_each_gifts_outcome"]

    tells(["Wine: keep\nPen: return"])
    tells(["You don't need to return the wine, but you can't keep the pen."])
    with pytest.raises(AssertionError):
        tells(["You may keep the pen. Please return the wine."])
