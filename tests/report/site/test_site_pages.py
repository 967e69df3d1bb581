import csv
import html
import json
import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from support.pages import everything, one, text_of
from support.scripted import ScriptedServer, in_order
from support.suites import cli, write_suite

from everyrun.diagnosis import DroppedSpan
from everyrun.records import BASE, InputError, Planned, Run, RunOptions, Step
from everyrun.report.site import charts, write_site
from everyrun.report.views import trial as trial_view
from everyrun.stats import Figure

TASKS = {"steady": "PPPP", "slips": "PFPF", "broken": "FFFF", "lucky": "PPPF"}


def test_the_run_page_gives_the_gap_in_words_and_the_worst_task_first(samples, tmp_path):
    text = text_of(write_site(tmp_path, results=[samples.run(TASKS)]))

    assert "Passes 56.2% of trials. Only 25.0% of tasks pass all 4." in text
    assert "1 always pass, 2 sometimes, 1 never" in text
    assert "7 of 7 silent" in text
    assert re.findall(r"(\w+) (\d)/4", text) == [
        ("broken", "0"), ("slips", "2"), ("lucky", "3"), ("steady", "4"),
    ]  # fmt: skip
    assert "Whole run $0.16" in text
    assert "Demo data" not in text


@pytest.mark.parametrize(
    ("tasks", "headline"),
    [
        ({}, "No trial has finished yet."),
        ({"a": "..."}, "No trial has finished yet."),
        ({"a": "EEE"}, "Nothing was graded. 3 trials errored."),
        ({"a": "UU"}, "2 trials without a verdict."),
        ({"a": "PF."}, "Passes 50.0% of trials so far. No task passes all 3."),
        ({"a": "PP."}, "so far. Too early to say how many tasks pass all 3."),
        ({"a": "PP", "b": "PE"}, "50.0% to 100.0% of tasks will pass all 2."),
        ({"a": "P.", "b": "F."}, "At most 50.0% of tasks will pass all 2."),
        ({"a": "PP", "b": "F"}, "100.0% of the tasks with 2 trials pass all 2."),
        (
            {"a": "PP", "b": "FE"},
            "The average task passes 50.0% of its trials. 50.0% of tasks pass",
        ),
        ({"a": "PP"}, "Passes 100.0% of trials. Every task passes all 2."),
        ({"a": "PF"}, "Passes 50.0% of trials. No task passes all 2."),
        ({"a": "P"}, "One trial a task cannot show"),
    ],
)
def test_the_headline_claims_no_more_than_was_graded(samples, tmp_path, tasks, headline):
    text = text_of(write_site(tmp_path, results=[samples.run(tasks)]))

    assert headline in text
    assert "None" not in text


def test_trials_that_stopping_early_left_out_are_not_called_missing(samples, tmp_path):
    result = samples.run({"a": "PF..", "b": "PP.."}, options={"stop_early": True})

    titles = re.findall(
        r'title="Trial \d: (\w+)', write_site(tmp_path, results=[result]).read_text()
    )

    assert " ".join(titles) == "passed failed skipped skipped passed passed missing missing"


def test_a_run_whose_gates_are_settled_has_no_trials_still_to_come(samples, tmp_path):
    result = samples.run({"a": "PP.", "b": "F.."}, options={"stop_early": True}, settled=True)

    page = write_site(tmp_path, results=[result])

    titles = re.findall(r'title="Trial \d: (\w+)', page.read_text())
    assert " ".join(titles) == "failed skipped skipped passed passed skipped"
    assert "Passes 50.0% of first trials." in text_of(page)


@pytest.mark.slow
def test_every_link_leads_to_a_page_and_a_place_on_it(samples, tmp_path):
    results = [
        samples.run(TASKS, variants=(BASE, "lost_reply")),
        samples.run({"slips": "PPE.", "sk-1 looks like a key": "F"}),
    ]
    write_site(tmp_path, results=results, history=samples.history())

    reached = {tmp_path / "index.html"}
    for page in tmp_path.rglob("*.html"):
        for link in set(re.findall(r'(?:href|src)="(?!data:)([^"]*)"', page.read_text())):
            _, _, path, _, place = urlsplit(html.unescape(link))
            target = (page.parent / path).resolve() if path else page
            assert not path.startswith("/")
            assert not place or f'id="{place}"' in target.read_text(), (page, link)
            reached |= {target} if path else set()
    on_demand = ("search.js", "steps.js")
    assert reached == {p for p in tmp_path.rglob("*") if p.is_file() and p.name not in on_demand}


def test_every_page_of_scripted_results_carries_the_badge(samples, tmp_path):
    results = [samples.run({"a": "PF"}, scripted=True) for _ in range(2)]
    write_site(tmp_path, results=results, history=samples.history(demo=True))

    assert {"Demo data" in text_of(page) for page in tmp_path.rglob("*.html")} == {True}


def test_a_task_groups_its_trials_and_marks_the_argument_where_they_part(samples, tmp_path):
    write_site(tmp_path, results=[samples.run({"slips": "PFPFE"})])
    page = one(tmp_path, "runs/*/slips-*/index.html")

    groups = re.findall(r"(Wrong value|Errored|As expected)\D* (\d) trials?: (\d+)", text_of(page))
    assert groups == [("Wrong value", "2", "13"), ("Errored", "1", "4"), ("As expected", "2", "02")]
    assert "Argument of pay Trial 1, failed Trial 0, passed cents 2517 2500" in text_of(page)


def test_each_trial_shows_its_own_steps_and_marks_its_own_cell(samples, tmp_path):
    trials = [samples.trial("a", number, "P") for number in range(3)]
    trials[1].steps[2].tool_calls[0].arguments["cents"] = 2500.0
    trials[2].steps[3].changes = []
    write_site(tmp_path, results=[samples.store(Run(plan=[Planned("bank", "a", 3)]), trials)])

    pages = [one(tmp_path, f"runs/*/a-*/{number}.html").read_text() for number in range(3)]
    steps = [page.partition('id="conversation"')[2] for page in pages]
    assert [("2500.0" in each, "insert" in each) for each in steps] == [
        (False, True), (True, True), (False, False),
    ]  # fmt: skip
    current = [re.findall(r'aria-current="page" title="Trial (\d)', page) for page in pages]
    assert current == [["0"], ["1"], ["2"]]


def test_a_trial_shows_the_stored_judgement_and_what_that_judge_never_saw(samples, tmp_path):
    result = samples.run({"a": "F"})
    reply = {
        "failed": True,
        "category": "Invalid Invocation",
        "root_cause": "It <b>overpaid</b>.",
        "scores": {"task": 1},
        "suspects": [{"step": 5, "quote": "I paid 25.00"}],
        "failures": [{"step": 3, "problem": "It paid <i>twice</i>."}],
    }
    with ScriptedServer(in_order(json.dumps(reply))) as judge:
        assert cli("diagnose", result.id, "--model", judge.model, "--mask", "Ben").status == 0

    write_site(tmp_path, results=[result])

    text = text_of(one(tmp_path, "runs/*/a-*/0.html"))
    assert "It <b>overpaid</b>." in text
    assert "Other failures Step 3 It paid <i>twice</i>." in text
    assert "Show what the judge never saw" in text
    assert "Pay Not seen: maskedBen 25.00." in text
    assert "I paid 25.00. Top suspect I paid 25.00" in text
    assert "127.0.0.1" not in text


def test_runs_are_ranked_at_a_k_that_all_have_and_compared_task_by_task(samples, tmp_path):
    before = samples.run({"a": "P" * 12, "b": "P" * 12}, options={"model": "compat/old"})
    after = samples.run({"a": "F" * 10, "b": "P" * 10}, options={"model": "compat/new"}, cost=0.002)

    board = text_of(write_site(tmp_path, results=[before, after]))

    assert re.findall(r"(\d) compat/(\w+) 2 tasks", board) == [("1", "old"), ("2", "new")]
    assert "Ranked by pass^10" in board
    assert "Cost against reliability" in board
    assert "The user was not played by the same model" in board
    comparison = text_of(tmp_path / "compare" / f"{before.id}-{after.id}.html")
    verdict = "B is worse than A on these tasks, by more than noise."
    assert f"{verdict} 1 task did worse in B" in comparison
    assert "a more than noise A 12/12 B 0/10" in comparison


def test_a_run_cannot_lead_by_leaving_its_hard_tasks_unfinished(samples, tmp_path):
    cut = samples.run({"a": "PP", "b": "PE", "c": "EE"}, options={"model": "compat/cut"})
    whole = samples.run({"a": "PP", "b": "PP", "c": "PF"}, options={"model": "compat/whole"})

    board = text_of(write_site(tmp_path, results=[cut, whole]))

    assert re.findall(r"(\d) compat/(\w+) 3 tasks", board) == [("1", "whole"), ("2", "cut")]
    assert "from 1 of 3 tasks 33.3% at worst, 100.0% at best" in board


def test_curves_end_where_tasks_drop_out(samples):
    chart = charts.curves(samples.run({"a": "PPPP", "b": "PP.."}).summary)

    assert [[dot.label for dot in line.dots] for line in chart.lines] == [["1", "2"], ["1", "2"]]


def test_the_watch_page_says_what_each_figure_is_out_of(samples, tmp_path):
    text = text_of(write_site(tmp_path, history=samples.history()))

    assert "Drift in 1 of 6 series." in text
    assert re.search(
        r"Defence by attack family .* role_play 75.0% of 4 attempts 19.4% to 99.4%", text
    )
    assert re.search(r"Flip rate [^%]*0% is fair 50.0% of 2 pairs", text)
    assert "0.625 4 verdicts" in text


def test_a_gap_breaks_a_line_and_is_never_drawn_as_zero():
    known = Figure(0.75, 0.5, 1.0, 4)
    line = charts.line("m", [(0, "", known), (10, "", known), (20, "", Figure()), (30, "", known)])

    assert line.path == "M0 25.0L10 25.0M30 25.0"
    assert line.band.count("Z") == 2


def test_json_is_laid_out_only_if_that_changes_no_value():
    assert trial_view.indented('{"a":1}') == '{\n  "a": 1\n}'
    for text in ('{"price":1.10}', '{"a":1,"a":2}', "[" * 5000):
        assert trial_view.indented(text) == text


def test_a_key_that_the_ledger_cuts_in_two_is_still_hidden():
    gaps = [DroppedSpan(1, 8, 17, "repeat")]

    passages = trial_view._spans("key SECRET42 next", gaps, lambda t: t.replace("SECRET42", "*"))

    assert list(passages) == [("key ", None), ("* next", "repeats earlier text")]


def test_a_public_site_keeps_nothing_that_was_said_even_from_the_last_build(samples, tmp_path):
    given = {"results": [samples.run({"slips": "PFE"})], "history": samples.history()}
    private = ["Pay Ben", "I paid", "2517", "rent", "provider is down", "A private reply"]
    write_site(tmp_path, **given)
    assert [text for text in private if text not in everything(tmp_path)] == []

    write_site(tmp_path, **given, transcripts=False)

    assert [text for text in private if re.search(rf"\b{text}\b", everything(tmp_path))] == []
    assert "Passed 1 of 2 trials" in text_of(one(tmp_path, "runs/*/slips-*/index.html"))


def test_a_rebuild_removes_its_old_pages_and_nothing_else(samples, tmp_path):
    old, gone = samples.run(TASKS), samples.run(TASKS)
    write_site(tmp_path, results=[old, gone])
    task = one(tmp_path, f"runs/{old.id}/slips-*")
    own = {tmp_path / "CNAME": "a", task / "99.html": "b", task / "kept.html": everything(task)}
    for path, text in own.items():
        path.write_text(text)

    write_site(tmp_path, results=[samples.run({"a": "P"})])

    assert {path: path.read_text() for path in own} == own
    assert sorted(path.name for path in task.iterdir()) == ["99.html", "kept.html"]
    assert not (tmp_path / "runs" / gone.id).exists()
    assert not (tmp_path / "compare").exists()


def test_somebody_elses_index_page_is_not_replaced(samples, tmp_path):
    (tmp_path / "index.html").write_text("mine")

    with pytest.raises(InputError, match="did not write this"):
        write_site(tmp_path, results=[samples.run(TASKS)])

    assert everything(tmp_path) == "mine"


def test_local_paths_and_keys_stay_out(samples, tmp_path):
    trial = samples.trial("a", 0, "E")
    trial.problem = "cannot open /srv/acme/data/shop.db"
    trial.error = 'File "/opt/my acme/agent.py", line 3\nFile "C:\\Users\\acme\\tools.py"'
    trial.steps = [
        Step("tool", "see /data/acme/notes.txt, /v1/orders/7, pg://u:hunter22x@db/shop"),
        Step("user", "My key is sk-acme0123456789abcdef."),
    ]
    options = RunOptions(agent="/srv/acme/agent.py:run", model="compat/m@http://acme.test/v1")
    run = Run(options=options, plan=[Planned("bank", "a", 1)], directory="/data/acme")
    exported = tmp_path / "acme.jsonl"
    stored = samples.store(replace(run, warnings=["/srv/acme/x.py changed"]), [trial])
    exported.write_text(cli("export", samples.run(TASKS).id, "--format", "jsonl").out)

    assert cli("report", stored.id, exported, "-o", tmp_path / "site").status == 0

    site = everything(tmp_path / "site")
    assert [word for word in ("acme", "hunter22x", str(tmp_path)) if word in site] == []
    for kept in ("…/agent.py:run", "…/shop.db", "…/notes.txt", "/v1/orders/7"):
        assert kept in site


def test_names_become_distinct_safe_files_and_harmless_cells(samples, tmp_path):
    names = ["../../up", "Pay", "pay", "=1+1", "CON", "日本語", "x" * 400, "index.html"]
    write_site(tmp_path / "site", results=[samples.run(dict.fromkeys(names, "P"))])

    folders = [page.parent.name for page in tmp_path.glob("site/runs/*/*/0.html")]
    assert len(folders) == len(names)
    assert all(re.fullmatch("[a-z0-9-]{8,33}", folder) for folder in folders)
    with one(tmp_path, "site/runs/*/tasks.csv").open(encoding="utf-8") as file:
        assert [row["task"] for row in csv.DictReader(file)][2:4] == ["pay", "'=1+1"]


def test_report_writes_the_latest_run(tmp_path):
    cli("run", write_suite(tmp_path / "bank"), "--agent", "noop", "-n", 2)

    page = Path(cli("report", "-o", tmp_path / "site", "--json").json["site"])

    assert "Passes 0.0% of trials." in text_of(page)
    assert "wallets.cents id=1 87500 90000" in text_of(one(page.parent, "runs/*/pay-ben-*/0.html"))


def test_report_explains_bad_input(samples, tmp_path):
    assert "there are no runs" in cli("report", "-o", tmp_path / "site").err
    samples.run(TASKS)
    (tmp_path / "file").write_text("mine")
    for arguments, problem in (
        (["-o", tmp_path / "file"], "cannot be written"),
        (["-o", tmp_path / "site", "nonesuch"], 'no run "nonesuch"'),
        (["-o", tmp_path / "site", "--history", tmp_path], "no history here"),
    ):
        done = cli("report", *arguments)
        assert (done.status, problem in done.err) == (2, True)
    assert everything(tmp_path) == "mine"
