"""A provider that spoils 30% of its answers, behind the agent, the user and the judge alike."""

import json
from collections import Counter

import pytest
from support.scripted import CUT, IMPATIENT, STALL, Raw, ScriptedServer, calls, error
from support.suites import cli, write_suite

GARBAGE = [
    Raw("<html><h1>Bad Gateway</h1></html>", headers={"content-type": "text/html"}),
    Raw('{"choices": [{"message": {"role": "assistant", "content": "I pa'),
    Raw(b"\xff\xfe\x00\x80"),
    Raw("not gzip", headers={"content-encoding": "gzip"}),
    Raw(""),
    Raw("null"),
    Raw([]),
    Raw({}),
    Raw({"choices": []}),
    Raw({"choices": [{"message": None}], "content": None, "output": None}),
    Raw({"choices": "?", "content": 7, "output": 7}),
]
TROUBLES = {
    "429": [error(429, "Rate limit reached"), error(429, "Slow down", headers={})],
    "500": [error(500), error(503, headers={}), Raw("upstream connect error", 502)],
    "cut": [CUT],
    "stall": [STALL],
    "garbage": GARBAGE,
}

PAYMENTS = {
    "right": [2500],
    "rude": [2500],
    "twice": [2500, 2500],
    "short": [2499],
    "never": [],
}
TASKS = "".join(
    f"""
    - id: {name}
      request: Pay Ben, case {name}.
      user: {{goal: Pay Ben., knows: {{amount: 25.00}}}}
      solution: [say: How much, pay: {{payer: 1, payee: 2, cents: 2500}}]
      expect: {{judge: [Was the agent polite]}}
    """
    for name in PAYMENTS
)


def healthy(body):
    """Depends on the conversation alone, so a call that is sent again gets the same answer."""
    said = json.dumps(body["messages"])
    if body["model"] == "judge":
        return "No" if "Go away" in said else "Yes"
    if body["model"] == "user":
        return "<END>" if "It is paid" in said else "25.00, please."
    name = next(name for name in PAYMENTS if f"case {name}." in said)
    turn = sum(message["role"] == "assistant" for message in body["messages"])
    payments = [calls(("pay", {"payer": 1, "payee": 2, "cents": c})) for c in PAYMENTS[name]]
    return ["How much?", *payments, "It is paid." + " Go away." * (name == "rude")][turn]


def results(suite, respond, provider, trials):
    """The summary's figures, and all that each trial said, did and was graded."""
    with ScriptedServer(respond) as server:
        agent, user, judge = (f"{provider}/{n}@{server.url}" for n in ("agent", "user", "judge"))
        models = "--model", agent, "--user-model", user, "--judge-model", judge
        done = cli("run", suite, *models, "-n", trials, "-j", 8, "--json")
    assert done.status == 0, done.err + done.out
    figures = {name: done.json[name] for name in ("trials", "pass_hat_k", "failure_kinds")}
    return figures, [
        (
            *(trial[name] for name in ("task", "trial", "outcome", "problem", "checks")),
            {role: usage["tokens_at_least"] for role, usage in trial["usage"].items()},
            [(step["role"], step["body"]) for step in trial["steps"]],
        )
        for trial in map(json.loads, cli("export", "latest").out.splitlines())
    ]


@pytest.mark.slow
@pytest.mark.parametrize("provider", ["compat", "anthropic"])
def test_a_troubled_provider_gives_the_verdicts_of_a_healthy_one(
    tmp_path, monkeypatch, provider, chance, long
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-test-0123456789")
    suite, trials = write_suite(tmp_path, tasks_yaml=TASKS), 30 if long else 5
    dealt = Counter()

    def troubled(body):
        if chance.random() >= 0.3:
            return healthy(body)
        dealt[kind := chance.choice(list(TROUBLES))] += 1
        return TROUBLES[kind][dealt[kind] % len(TROUBLES[kind])]

    expected = results(suite, healthy, provider, trials)
    for name, value in IMPATIENT.items():
        monkeypatch.setenv(name, value)

    assert results(suite, troubled, provider, trials) == expected
    assert (expected[0]["trials"]["passed"], len(expected[0]["failure_kinds"])) == (trials, 4)
    assert dealt.keys() == TROUBLES.keys()
    print(dict(dealt))
