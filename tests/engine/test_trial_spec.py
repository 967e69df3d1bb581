import asyncio
from dataclasses import replace
from itertools import islice

import pytest
from support.scripted import ScriptedServer
from support.suites import MORE_TASKS, write_suite

from everyrun.agents import Noop, Reference
from everyrun.engine import Participants, load_suites, play, prepare, select, started
from everyrun.models import Models
from everyrun.records import (
    AgentConfig,
    Planned,
    RunOptions,
    Variant,
    trial_specs,
)


@pytest.fixture
def played(tmp_path):
    """Plays one spec of the bank, with an agent, several by configuration, or those of options."""
    folder = write_suite(tmp_path, tasks_yaml=MORE_TASKS)

    async def play_one(who, task="pay-ben", **fields):
        suites = load_suites([folder])
        async with Models() as models, started(suites, RunOptions()):
            fixture, _ = await prepare(*select(suites, [task]), RunOptions().limits)
            if isinstance(who, RunOptions):
                fields["agent"] = AgentConfig.of(who)
                participants = Participants.of(who, folder, models, suites)
            else:
                participants = Participants(who if isinstance(who, dict) else {AgentConfig(): who})
            spec = replace(fixture.spec(), **fields)
            return await play(spec, fixture, participants, RunOptions())

    return lambda *given, **fields: asyncio.run(play_one(*given, **fields))


def said(trial, role):
    return [step.text for step in trial.steps if step.role == role]


def test_the_wording_is_the_request_that_the_model_gets(played):
    with ScriptedServer(lambda body: "No.") as server:
        played(RunOptions(model=server.model), wording="25 to ben {{ pls }}")

    assert server.requests[-1]["messages"][-1]["content"] == "25 to ben {{ pls }}"


def test_the_persona_reaches_the_simulated_user(played):
    with ScriptedServer(lambda body: "<END>") as server:
        played(RunOptions(agent="noop", user_model=server.model), "pay-rent", persona="Be pushy.")

    assert "Be pushy." in server.requests[-1]["messages"][0]["content"]


def test_the_spec_chooses_among_the_agents(played):
    agents = {AgentConfig("noop"): Noop(), AgentConfig("reference"): Reference()}

    assert [played(agents, agent=config).outcome for config in agents] == ["failed", "passed"]


def test_the_variant_and_the_number_are_the_specs(played):
    trial = played(Reference(), variant=Variant("lost_write"), number=7)

    assert (trial.key[2:], trial.outcome) == (("lost_write", 7), "failed")
    assert [step.fault for step in trial.steps if step.fault] == ["lost_write"]


def test_a_plan_gives_its_specs_round_by_round_and_only_when_asked():
    plan = [Planned("s", "a", 10**12), Planned("s", "b", 1, "timeout")]

    specs = list(islice(trial_specs(plan, AgentConfig("noop")), 4))

    assert [f"{spec.task}{spec.number}" for spec in specs] == ["a0", "b0", "a1", "a2"]
    assert (specs[1].variant, specs[1].agent) == (Variant("timeout"), AgentConfig("noop"))
