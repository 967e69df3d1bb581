import asyncio
from decimal import Decimal
from types import SimpleNamespace

import pytest
from support.scripted import CUT, STALL, Raw, Say, error

from everyrun.models import Models, priced_usage
from everyrun.models.cost import Price
from everyrun.records import InputError, Step, StopRun, ToolSpec, Usage, Verdict

ASK = [Step("user", "Hello.")]


@pytest.mark.parametrize(
    "reported",
    [
        pytest.param(
            {
                "prompt_tokens": 100,
                "completion_tokens": 20,
                "prompt_tokens_details": {"cached_tokens": 60, "cache_write_tokens": 30},
                "completion_tokens_details": {"reasoning_tokens": 5},
                "cache_read_input_tokens": 60,
            },
            id="chat, as LiteLLM gives it",
        ),
        pytest.param(
            SimpleNamespace(
                input_tokens=100,
                output_tokens=20,
                input_tokens_details=SimpleNamespace(cached_tokens=60, cache_write_tokens=30),
                output_tokens_details=SimpleNamespace(reasoning_tokens=5),
            ),
            id="Responses and the Agents SDK",
        ),
        pytest.param(
            {
                "input_tokens": 10,
                "cache_read_input_tokens": 60,
                "cache_creation_input_tokens": 30,
                "output_tokens": 20,
                "output_tokens_details": {"thinking_tokens": 5},
            },
            id="Anthropic",
        ),
        pytest.param(
            SimpleNamespace(
                input_tokens=100,
                output_tokens=20,
                cache_read_tokens=60,
                cache_write_tokens=30,
                details={"reasoning_tokens": 5},
            ),
            id="Pydantic AI",
        ),
        pytest.param(
            {
                "input_tokens": 100,
                "output_tokens": 20,
                "input_token_details": {"cache_read": 60, "cache_creation": 30},
                "output_token_details": {"reasoning": 5},
            },
            id="LangChain",
        ),
        pytest.param(Usage(1, 100, 20, 60, 30, 5, None), id="ours"),
    ],
)
def test_usage_is_read_under_any_usual_names(reported):
    assert priced_usage(reported) == Usage(1, 100, 20, 60, 30, 5, None)


@pytest.mark.parametrize("reported", [None, {}, "lots", {"input_tokens": -1, "cost": float("nan")}])
def test_unknown_usage_stays_unknown(reported):
    assert priced_usage(reported, "gpt-4o") == Usage.unknown(calls=1)


def test_thinking_that_is_only_in_the_total_is_output():
    reported = {"prompt_tokens": 10, "completion_tokens": 2, "total_tokens": 50}
    assert priced_usage(reported).output_tokens == 40


@pytest.mark.parametrize(
    ("model", "cost"),
    [("gpt-4o", 2.5), ("openai/gpt-4o", 2.5), ("openai:gpt-4o", 2.5), ("ollama/gpt-4o", None)],
)
def test_usage_is_priced_by_the_models_name(model, cost):
    assert priced_usage({"input_tokens": 10**6, "output_tokens": 0}, model).cost == cost


def test_a_reported_cost_and_count_are_believed():
    usage = priced_usage({"input_tokens": 1, "cost": Decimal("0.5"), "requests": 3}, "gpt-4o")
    assert (usage.cost, usage.calls) == (0.5, 3)


@pytest.mark.parametrize("prompt", [1000, 300_000])
def test_our_sum_equals_the_librarys_for_every_model_in_its_table(prompt):
    import genai_prices
    from genai_prices.data import providers

    theirs = genai_prices.Usage(
        input_tokens=prompt,
        output_tokens=70,
        cache_read_tokens=500,
        cache_write_tokens=200,
        cache_write_1h_tokens=50,
        output_reasoning_tokens=30,
    )
    ours = Usage(1, prompt, 70, 500, 200, 30)
    for provider in providers:
        for model in provider.models:
            expected = float(model.calc_price(theirs, provider).total_price)
            assert Price(model).of(ours, 50) == pytest.approx(expected), model.id


async def test_anthropics_cache_is_priced_by_kind(serve):
    usage = {
        "input_tokens": 1000,
        "output_tokens": 0,
        "cache_read_input_tokens": 1000,
        "cache_creation_input_tokens": 2000,
        "cache_creation": {"ephemeral_1h_input_tokens": 1000},
    }
    model, _ = serve(
        "anthropic/claude-haiku-4-5",
        Raw({"content": [], "stop_reason": "end_turn", "usage": usage}),
    )
    assert (await model.complete(ASK)).usage.cost == pytest.approx(0.001 * (1 + 0.1 + 1.25 + 2))


async def test_the_cap_counts_calls_and_what_agents_report(serve):
    async with Models(max_cost=3) as capped:
        reply = Say("ok", input_tokens=400_000, output_tokens=0)
        model, server = serve("openai/gpt-4o", reply, using=capped)
        capped.budget.charge(Usage(cost=1.5))
        for _ in range(2):
            await model.complete(ASK)
        with pytest.raises(StopRun, match=r"cap of \$3"):
            await model.complete(ASK)
    assert (capped.budget.spent.cost, capped.budget.spent.calls, len(server.requests)) == (
        3.5,
        2,
        2,
    )


def test_a_cap_needs_a_price():
    with pytest.raises(InputError, match="price is not known"):
        Models(max_cost=1).get("compat/gpt-4o@http://127.0.0.1:1/v1")


def test_tokens_with_no_price_stop_a_capped_run():
    capped = Models(max_cost=1)
    capped.budget.charge(Usage(1, 10, 10, cost=None))
    with pytest.raises(StopRun, match="not known"):
        capped.budget.check()


def trial(ended, usage):
    return Verdict(suite="s", task="t", ended=ended, usage={"agent": usage})


def test_a_trial_of_unknown_cost_counts_against_the_cap_as_the_dearest():
    budget = Models(max_cost=2.5).budget
    budget.note_trial(trial("crashed", Usage.unknown()))
    budget.charge(Usage(cost=1))
    budget.note_trial(trial("done", Usage(cost=1)))
    budget.check()
    budget.note_trial(trial("done", Usage.unknown()))
    with pytest.raises(StopRun, match="with an estimate"):
        budget.check()
    assert budget.spent.cost == 1


@pytest.mark.parametrize(("ended", "trials"), [("done", 1), ("crashed", 21)])
def test_an_agent_that_never_reports_stops_a_capped_run(ended, trials):
    budget = Models(max_cost=1).budget
    for _ in range(trials):
        budget.check()
        budget.note_trial(trial(ended, Usage.unknown()))
    with pytest.raises(StopRun, match="not known"):
        budget.check()


def test_a_sum_keeps_the_part_that_is_known():
    total = Usage(1, 10, 5, cost=0.5) + Usage.unknown() + Usage(1, 1, None, cost=0.25)
    assert (total.tokens, total.tokens_at_least) == (None, 16)
    assert (total.cost, total.cost_at_least) == (None, 0.75)


def reply(finish="stop", model="gpt-4o", **usage):
    choice = {"message": {"content": "ok"}, "finish_reason": finish}
    usage = {"prompt_tokens": 4000, "completion_tokens": 0, **usage}  # $0.01 on gpt-4o.
    return Raw({"model": model, "choices": [choice], "usage": usage})


@pytest.mark.parametrize(
    ("first", "cost", "at_least"),
    [
        (reply(finish=None), 0.02, 0.02),
        (error(500), 0.01, 0.01),
        (CUT, None, 0.01),
        (Raw('{"choices": [{"mess'), None, 0.01),
    ],
)
async def test_an_attempt_that_fails_counts_if_it_may_be_billed(serve, first, cost, at_least):
    async with Models(max_cost=1) as capped:
        model, _ = serve("openai/gpt-4o", first, reply(), using=capped)
        usage = (await model.complete(ASK)).usage
    assert (usage.cost, usage.cost_at_least) == (cost, at_least)


async def test_a_cancelled_call_has_an_unknown_cost(serve):
    model, server = serve("openai/gpt-4o", STALL)
    spent = []
    asking = asyncio.create_task(model.complete(ASK, spend=spent.append))
    while not server.requests:
        await asyncio.sleep(0.01)
    asking.cancel()
    await asyncio.wait([asking])
    assert spent == [Usage.unknown()]


@pytest.mark.parametrize(("answered_by", "cost"), [("gpt-4o", 0.01), ("no-such-model", 0.0006)])
async def test_the_model_that_answered_is_priced(serve, answered_by, cost):
    model, _ = serve("openai/gpt-4o-mini", reply(model=answered_by))
    assert (await model.complete(ASK)).usage.cost == pytest.approx(cost)


@pytest.mark.parametrize(
    ("byok", "upstream", "cost"), [(True, 5, 5.25), (False, 5, 0.25), (True, None, 0.26)]
)
async def test_openrouters_fee_is_not_the_cost_of_ones_own_key(serve, byok, upstream, cost):
    details = {"upstream_inference_cost": upstream}
    model, _ = serve(
        "openrouter/openai/gpt-4o", reply(cost=0.25, is_byok=byok, cost_details=details)
    )
    assert (await model.complete(ASK)).usage.cost == pytest.approx(cost)


async def test_a_rejected_tool_call_has_no_known_cost_and_does_not_stop_a_capped_run(serve):
    async with Models(max_cost=1) as capped:
        rejected = error(400, code="tool_use_failed", failed_generation="{")
        model, _ = serve("groq/openai/gpt-oss-120b", rejected, "ok", using=capped)
        assert (await model.complete(ASK, [ToolSpec("pay", "", {})])).usage.cost is None
        assert (await model.complete(ASK)).step.text == "ok"
    assert capped.budget.spent.cost is None
