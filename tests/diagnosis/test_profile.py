import json

import pytest
from diagnosis.conversations import call, long_talk, save, says, talk, user
from support.scripted import ScriptedServer, in_order
from support.suites import cli, write_suite

from everyrun.diagnosis import diagnose, make_profile
from everyrun.diagnosis.profile import choose_profile

FOOTER = "Served by Ada's gateway (v2). All rights reserved."


@pytest.fixture
def runs(tmp_path):
    """Two of six payments are refused, in words that the general profile does not know."""
    trials = [
        talk(
            user("Pay."),
            call("get_wallet", f"Wallet {n}\n{FOOTER}"),
            call("pay", "Sorry: that cannot be done" if n < 2 else '{"paid": true}'),
            call("zap", "No luck today" if n == 5 else "zapped"),
            says("Bye."),
            task=f"t{n}",
        )
        for n in range(6)
    ]
    return save(tmp_path / "runs.jsonl", *trials)


def test_a_profile_teaches_diagnosis_the_errors_and_boilerplate_of_a_domain(runs, tmp_path):
    file = tmp_path / "shop.yaml"
    document = cli("profile", runs, "-o", file, "--json").json
    assert document["model_calls"] == 0
    assert (document["rules"][0]["fired"], document["rules"][0]["total"]) == (2, 18)
    assert "# 2 of 18 steps" in file.read_text()
    assert choose_profile(file, ()).model_dump() == document["profile"]

    before, after = diagnose(runs), diagnose(runs, profile=file)
    assert [sum(each.flagged for each in r.diagnoses) for r in (before, after)] == [0, 2]
    assert FOOTER in before.diagnoses[0].digest.text
    assert [gap.reason for gap in after.diagnoses[0].digest.dropped] == ["boilerplate"]
    assert not after.warnings


def test_writes_are_the_tools_that_changed_rows(tmp_path):
    suite = write_suite(tmp_path)
    for name in ("tools.py", "tasks.yaml"):
        text = (suite / name).read_text()
        (suite / name).write_text(
            text.replace("def pay", "def get_paid").replace("pay:", "get_paid:")
        )
    assert cli("run", suite, "--agent", "reference", "-n", 1).status == 0
    profile = make_profile("latest").profile
    assert profile.writes == ["get_paid"]
    assert profile.is_write("get_paid")


def test_a_model_adds_only_the_rules_that_the_runs_bear_out(runs):
    reply = {
        "errors": ["No luck", "never seen"],
        "writes": ["zap", "unheard_of"],
        "rubric": {"tact": "Was it polite?"},
    }
    with ScriptedServer(in_order(json.dumps(reply))) as server:
        made = make_profile(runs, model=server.model, mask=[r"wallet \d"])
    assert "Wallet 0" not in json.dumps(server.requests)
    assert "no luck" in made.profile.errors
    assert "never seen" not in made.profile.errors
    assert made.profile.writes == ["pay", "zap"]
    assert made.profile.rubric["tact"] == "Was it polite?"
    assert (made.usage.calls, made.usage.tokens) == (1, 110)


def test_an_unreadable_suggestion_leaves_the_statistics(runs):
    with ScriptedServer(in_order("Hello!")) as server:
        made = make_profile(runs, model=server.model)
    assert made.profile == make_profile(runs).profile
    assert "statistics alone" in made.warnings[0]


def test_traces_that_no_longer_fit_get_a_warning(runs, tmp_path):
    cli("profile", runs, "-o", tmp_path / "p.yaml")
    other = save(tmp_path / "other.jsonl", long_talk(90))
    output = cli("diagnose", other, "--profile", tmp_path / "p.yaml")
    assert output.status == 0
    assert "tools it lacks (get_page)" in output.err
    assert "0 of 90 tool outputs are errors" in output.err


def test_an_edited_profile_is_replaced_only_when_asked(runs, tmp_path):
    file = tmp_path / "p.yaml"
    file.write_text("name: mine\n")
    assert cli("profile", runs, "-o", file).status == 2
    assert file.read_text() == "name: mine\n"
    assert "no model calls" in cli("profile", runs, "-o", file, "--force").out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: x\nerorrs: [a]\n", 'p.yaml:2: unknown key "erorrs"'),
        ("mask:\n  - '('\n", "p.yaml:2"),
    ],
)
def test_a_mistake_in_a_profile_names_its_line(runs, tmp_path, text, message):
    (tmp_path / "p.yaml").write_text(text)
    output = cli("diagnose", runs, "--profile", tmp_path / "p.yaml")
    assert output.status == 2
    assert message in output.err
