import asyncio

import pytest
from support.scripted import Say, error

from everyrun.models import limiter as module
from everyrun.models.limiter import Limiter
from everyrun.models.retry_policy import seconds_until
from everyrun.records import Step

ASK = [Step("user", "Hello.")]


@pytest.fixture
def clock(monkeypatch):
    """The limiter's time, which moves only when a test moves it."""
    now = [0.0]
    monkeypatch.setattr(module, "monotonic", lambda: now[0])
    return now


async def admits(limiter, tokens=1):
    waiting = asyncio.ensure_future(limiter.acquire(tokens))
    await asyncio.sleep(0)
    admitted = waiting.done()
    waiting.cancel()
    await asyncio.gather(waiting, return_exceptions=True)
    return admitted


def allowance(unit, limit, remaining, reset):
    parts = {"limit": limit, "remaining": remaining, "reset": reset}
    return {f"x-ratelimit-{part}-{unit}": str(value) for part, value in parts.items()}


async def test_a_burst_of_429s_pauses_everyone_and_leaves_room_for_what_was_accepted(clock):
    limiter = Limiter()
    tickets = [await limiter.acquire(1) for _ in range(8)]
    for _ in tickets:
        limiter.release()
    for ticket in tickets[:4]:
        limiter.throttled(ticket, 5)
    assert limiter.fruitless_rounds == 1
    assert not await admits(limiter)
    clock[0] = 5
    assert [await admits(limiter) for _ in range(5)] == [True] * 4 + [False]
    for _ in range(2):
        limiter.release()
        limiter.succeeded()
    assert [await admits(limiter) for _ in range(4)] == [True] * 3 + [False]


async def test_a_429_that_names_no_wait_pauses_only_when_no_call_is_in_flight(clock):
    limiter = Limiter()
    tickets = [await limiter.acquire(1) for _ in range(3)]
    limiter.release()
    limiter.throttled(tickets[0], 5, named=False)
    assert not await admits(limiter)
    limiter.release()
    assert await admits(limiter)
    for ticket in tickets[1:]:
        limiter.release()
        limiter.throttled(ticket, 5, named=False)
    assert not await admits(limiter)
    clock[0] = 5
    assert await admits(limiter)


async def test_calls_are_paced_by_the_tokens_that_are_left(clock):
    limiter = Limiter()
    limiter.observe(await limiter.acquire(7000), allowance("tokens", 8000, 2000, "1m0s"))
    assert await admits(limiter, 1500)
    clock[0] = 9.9
    assert not await admits(limiter, 1500)
    clock[0] = 10
    assert await admits(limiter, 1500)


@pytest.mark.parametrize(
    "headers", [allowance("requests", 1000, 0, "23h59m"), allowance("tokens", -1, "?", "soon")]
)
async def test_a_daily_or_unreadable_allowance_holds_nobody_up(clock, headers):
    limiter = Limiter()
    limiter.observe(await limiter.acquire(1), headers)
    assert await admits(limiter)


def test_reset_times_are_read_in_each_form():
    texts = ["2m59.56s", "6ms", "1h", "7", "2001-01-01T00:00:00Z"]
    assert [seconds_until(text) for text in texts] == pytest.approx([179.56, 0.006, 3600, 7, 0])


async def test_models_of_one_server_share_its_allowance(serve, models):
    model, server = serve("compat/a", Say("ok", headers=allowance("requests", 1, 0, "100s")))
    elsewhere, _ = serve("compat/a", "ok")
    await model.complete(ASK)
    held = asyncio.ensure_future(models.get(f"compat/b@{server.url}").complete(ASK))
    for _ in range(5):
        await elsewhere.complete(ASK)
    assert len(server.requests) == 1
    assert held.cancel()


@pytest.mark.slow
async def test_many_calls_all_get_through_a_narrow_provider(serve):
    busy = 0

    async def respond(body):
        nonlocal busy
        if busy >= 4:
            return error(429, headers={"retry-after-ms": "10"})
        busy += 1
        await asyncio.sleep(0.002)
        busy -= 1
        return "ok"

    model, server = serve("compat/m", respond)
    replies = await asyncio.gather(*(model.complete(ASK) for _ in range(100)))
    assert {reply.step.text for reply in replies} == {"ok"}
    assert len(server.requests) < 500


async def test_nothing_limits_calls_in_flight_to_a_healthy_provider(serve):
    everyone = asyncio.Barrier(150)

    async def respond(body):
        await everyone.wait()
        return "ok"

    model, server = serve("compat/m", respond)
    async with asyncio.timeout(50):
        await asyncio.gather(*(model.complete(ASK) for _ in range(150)))
    assert len(server.requests) == 150
