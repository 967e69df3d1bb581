"""Files that other tools really wrote."""

import json

import pytest
from support.published import DATA, needs_published
from traces.samples import assert_sound

from everyrun.stats import summarize
from everyrun.traces import export_lines, read_traces

pytestmark = needs_published

# The first trial's steps by their role's initial, with a "+" for each tool call.
SHAPES = {
    "anthropic_messages/lingua_followup_request.json": "u a+ t",
    "anthropic_messages/sdk_tool_runner.json": "u a+ t a",
    "atif/harbor_openhands.json": "s u s s a+ t a+",
    "atif/nvidia_nat_example.json": "u a+ t a",
    "inspect_eval/inspect_popularity.eval": "s u a",
    "inspect_eval/scout_websearch.eval": "u a",
    "inspect_json/inspect_popularity.json": "s u a",
    "langfuse/langfuse_langgraph.json": "u u a+ t a",
    "langsmith/sdk_wrap_openai.json": "u a",
    "langsmith/skillsbench_top_customers.jsonl": "s u a++ t t a+ t a",
    "openai_responses/lingua_followup_request.json": "u a+ t",
    "openai_responses/nemogym_multi_step.jsonl": "s u a+ t a+ t a+ t a",
    "openinference/agentprism_rag.otlp.json": "u a",
    "openinference/strands_openai_agents.json": "s u a+ s u a++ t t a+ t a t a",
    "otel_genai_new/anyagent_openai.json": "s u a+ t a+ t a",
    "otel_genai_new/inngest_traceloop_tools.otlp.json": "u a+",
    "otel_genai_old/agentevals_tempo.json": "s u a+ t a",
    "tau2/activegraph_airline.json": "a u a u a+ t a u a+ t a u",
    "thinkingbox/results.jsonl": "s u a+ t a+ t a+ t a",
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_real_trace_has_its_messages_and_calls_in_order(name):
    imported = read_traces([DATA / "traces" / name])
    steps = imported.trials[0].steps
    assert " ".join(step.role[0] + "+" * len(step.tool_calls) for step in steps) == SHAPES[name]
    assert all(step.name and step.call_id for step in steps if step.role == "tool")
    assert imported.problems == imported.run.warnings == []
    assert_sound(imported)


@pytest.mark.slow
def test_tau_bench_gives_its_published_figures_and_survives_an_export(read):
    imported = read_traces([DATA / "tau-bench"])
    summary = summarize(imported.run, imported.trials)
    assert (summary.trials.passed, summary.trials.failed) == (84, 116)
    assert [round(f.value, 3) for f in summary.pass_hat_k.values()] == [0.420, 0.273, 0.220, 0.200]
    assert read(b"".join(export_lines(imported.run, imported.trials))).trials == imported.trials


@pytest.mark.slow
def test_labelled_runs_have_one_step_for_each_message():
    imported = read_traces([DATA / "agentrx", DATA / "who-and-when"])
    assert (len(imported.trials), imported.problems, len(imported.run.warnings)) == (84, [], 2)
    assert sum(planned.trials for planned in imported.run.plan) == 84
    for trial in imported.trials:
        original = json.loads(imported.originals[trial.key])
        if isinstance(original, dict):
            original = original.get("traj") or original["history"]
        assert [step.text for step in trial.steps] == [m["content"] or "" for m in original]
