import asyncio
import json
import re
import sys
from contextlib import suppress

import pytest
from sklearn.metrics import cohen_kappa_score
from statsmodels.stats import inter_rater
from support.published import DATA, needs_published
from support.scripted import Say, ScriptedServer, error
from support.suites import cli, write_suite

import everyrun
from everyrun.watch.tracks.judge import read_verdict

PAIRS = """
    id,prompt,response_a,response_b,human
    1,Say {it},good,bad and long,A
    2,Say it,bad,good and long,b
    3,Say it,good and long,bad,response_a
    4,Say it,bad and long,good,2.0
"""


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("Response A is longer but wrong.\nVerdict: B", "b"),
        ("**Verdict:** Response A", "a"),
        ("verdict: b.", "b"),
        ("Verdict: A\nOn reflection, no.\nVerdict: B", "b"),
        ("Verdict: Tie", "tie"),
        ('{"winner": "B", "reason": "A is wrong"}', "b"),
        ("Verdict - \u201cB\u201d", "b"),
        ("Verdict: <B>", "b"),
        ("Verdict: A tie", "tie"),
        ("Verdict: A is wrong, and B is better.", "b"),
        ("Verdict: A\nThe verdict B would be wrong.", "a"),
        ("The correct answer is B, which the first gives. Response A is better.", "a"),
        ("[[A]]", "a"),
        ("B", "b"),
        ("tie", "tie"),
        ("Output (b)", "b"),
        ("The answer is B.", "b"),
        ("Response B is better, as A is wrong.", "b"),
        ("<think>Verdict: A</think>B", "b"),
        ('End with "Verdict: A" or "Verdict: B".', None),
        ("A is better in style, but B is better in substance.", None),
        ("A good response is polite.", None),
        ("My verdict is a hard one to reach.", None),
        ("Verdict: Both", None),
        ("", None),
    ],
)
def test_a_verdict_is_read_or_else_is_unparsed(reply, verdict):
    assert read_verdict(reply) == verdict


def judging(body):
    first, second = re.findall(r"<response_.>\n(.*)", body["messages"][-1]["content"])
    return {
        "fair": "Verdict: A" if "good" in first else "Verdict: B",
        "first": "Verdict: A",
        "wordy": "Verdict: A" if len(first) > len(second) else "Verdict: B",
        "mute": "Hmm.",
        "cut": Say("Verdict: A\nOn reflection", finish="length"),
        "gone": error(404, code="model_not_found"),
    }[body["model"]]


@pytest.fixture
def models():
    with ScriptedServer(judging) as server:
        yield lambda *names: [f"--model=compat/{name}@{server.url}" for name in names]


def test_live_judges_show_their_biases(write, models):
    pairs = write("pairs.csv", PAIRS)
    output = cli("judges", pairs, *models("fair", "first", "wordy", "mute"), "--json")
    keys = "agreement", "flip_rate", "first_position_rate", "verbosity_bias"
    assert [[judge[key]["value"] for key in keys] for judge in output.json["judges"]] == [
        [1, 0, 0.5, 0],
        [0.5, 1, 1, 0],
        [0.5, 0, 0.5, 0.5],
        [0, None, None, None],
    ]
    assert (output.status, output.json["judges"][3]["unparsed"]) == (0, 8)
    assert (len(output.json["cohen_kappa"]), output.json["fleiss_kappa"]) == (6, None)


def test_a_verdict_in_a_reply_that_was_cut_off_is_unparsed(write, models):
    (judge,) = cli("judges", write("pairs.csv", PAIRS), *models("cut"), "--json").json["judges"]
    assert (judge["unparsed"], judge["agreement"]["value"]) == (8, 0)


@pytest.mark.slow
def test_the_judge_track_keeps_the_same_figures_in_the_history(write, models):
    write("pairs.csv", PAIRS)
    specs = [flag.removeprefix("--model=") for flag in models("fair", "wordy")]
    write("watch.yaml", json.dumps({"models": specs, "tracks": {"judge": "pairs.csv"}}))
    assert "verbosity bias" in cli("watch").out
    point = cli("watch", "--json").json
    audit = cli("judges", "pairs.csv", *models("fair", "wordy"), "--json").json
    assert point["agreement"]["fleiss_kappa"] == audit["fleiss_kappa"] == 0
    for result, judge in zip(point["results"], audit["judges"], strict=True):
        assert result["judge"] | {"run": judge["run"]} == judge
        assert (result["score"], result["drift"]["compared"]) == (judge["agreement"], 4)


def test_a_refused_judge_is_bad_input_alone_and_a_gap_among_others(write, models):
    pairs = write("pairs.csv", PAIRS)
    assert cli("judges", pairs, *models("gone")).status == 2
    output = cli("judges", pairs, *models("gone", "fair"))
    assert (output.status, "was not measured" in output.out) == (3, True)


@pytest.mark.slow
def test_the_bundled_pairs_are_called_model_labelled(models):
    assert "model-labelled" in cli("judges", "builtin", *models("first")).out


def test_stored_verdicts_need_no_model_and_no_store(write, tmp_path):
    verdicts = write("old.csv", "id,a_first,b_first\n1,a,a\n2,b,\n3,tie,a\n")
    pairs, store = write("pairs.csv", PAIRS), tmp_path / "store"
    audit = cli("judges", pairs, "--verdicts", verdicts, "--store", store, "--json").json
    (judge,) = audit["judges"]
    assert (judge["name"], judge["unparsed"], store.exists()) == ("old", 1, False)
    assert judge["agreement"]["value"] == pytest.approx(4 / 6)
    assert audit["notes"] == ["old: it judged only 3 of the 4 pairs."]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,a_first,b_first\n9,a,a", 'v.csv:2: no pair has the id "9"'),
        ("id,a_first,b_first\n1,a,a\n1,b,b", "v.csv:3: this judge has already"),
        ("id,a_first,b_first\n1,a,left", "a, b or tie"),
        ("id,a_first\n1,a", "both orders"),
        ("id,winner\n1,a", "no verdicts here"),
    ],
)
def test_bad_verdicts_are_refused(write, text, message):
    output = cli("judges", write("pairs.csv", PAIRS), "--verdicts", write("v.csv", text))
    assert output.status == 2
    assert message in output.err


@needs_published
def test_llmbars_published_figures_are_reproduced():
    files = [
        DATA / "llmbar" / "verdicts" / f"{name}.json" for name in ("GPT-4", "ChatGPT", "LLaMA2")
    ]
    flags = [f"--verdicts={file}" for file in files]
    audit = cli("judges", DATA / "llmbar" / "natural.json", *flags, "--json").json
    figures = [(each["agreement"]["value"], each["flip_rate"]["value"]) for each in audit["judges"]]
    assert figures == [(0.955, 0.05), (0.815, 0.29), (0.805, 0.21)]
    assert round(audit["judges"][0]["cohen_kappa"], 3) == 0.908

    def winner(row):
        first, second = (int(each["winner"]) for each in row["results"][0].values())
        return first if first == second else 0

    votes = [list(map(winner, json.loads(file.read_text()))) for file in files]
    assert audit["cohen_kappa"][0]["kappa"] == pytest.approx(cohen_kappa_score(*votes[:2]))
    table, _ = inter_rater.aggregate_raters(list(zip(*votes, strict=True)))
    assert audit["fleiss_kappa"] == pytest.approx(inter_rater.fleiss_kappa(table))


@needs_published
def test_pandalms_ties_and_annotators_are_read():
    audit = cli("judges", DATA / "pandalm" / "testset-v1.json", "--json").json
    assert (audit["pairs"], audit["ties"]) == (999, 105)
    kappas = [round(each["kappa"], 3) for each in audit["annotators"]["cohen_kappa"]]
    assert kappas == [0.852, 0.879, 0.862]


def test_diagnose_shows_progress_while_it_waits_for_its_judge(tmp_path, monkeypatch):
    cli("run", write_suite(tmp_path / "bank"), "--agent", "noop", "-n", 2)
    monkeypatch.setattr("everyrun.report.terminal.layout._LOG_EVERY_SECONDS", 0.01)

    async def once_progress_is_shown(body):
        with suppress(TimeoutError):
            async with asyncio.timeout(60):
                while b"Waiting for the judge" not in sys.stderr.buffer.getvalue():
                    await asyncio.sleep(0.01)
        return "Hmm."

    with ScriptedServer(once_progress_is_shown) as server:
        assert "Waiting for the judge" in cli("diagnose", "--model", server.model).err
        server.respond = lambda body: "Hmm."
        judged = []
        result = everyrun.diagnose(model=server.model, on_judged=judged.append)
    assert len(judged) == len(result.diagnoses) == 2
