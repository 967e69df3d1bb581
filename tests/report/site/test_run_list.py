import re
from dataclasses import replace

import pytest
from support.pages import everything, one, text_of
from support.suites import cli

from everyrun.records import DIVERGED, Mark, Parent, Planned, Run, RunOptions
from everyrun.report.site import write_site

GOOD, POOR = {"a": "PPPP", "b": "PPPF"}, {"a": "PFPP", "b": "PPPF"}


def labelled(samples, label, tasks, options=None, **fields):
    return samples.run(tasks, options={"label": label, **(options or {})}, **fields)


def ranks(page):
    return re.findall(
        r'class="rank">(\d+)</td>\s*<th scope="row"><a [^>]*>([\w-]+)', page.read_text()
    )


@pytest.mark.parametrize(
    ("tasks", "fields"),
    [
        ({"a": "P"}, {}),
        ({"a": "P", "b": "P"}, {}),
        ({"a": "PPPP"}, {}),
        ({"a": "PPPP", "b": "PPPP"}, {"scripted": True}),
    ],
)
def test_a_run_that_is_unlike_the_others_is_listed_and_not_ranked(samples, tmp_path, tasks, fields):
    runs = [labelled(samples, "good", GOOD), labelled(samples, "poor", POOR)]

    page = write_site(tmp_path, results=[*runs, labelled(samples, "smoke", tasks, **fields)])

    assert ranks(page) == [("1", "good"), ("2", "poor")]
    assert "Ranked by pass^4" in text_of(page)
    assert "smoke" in text_of(page).partition("Not ranked")[2]


def test_a_run_cannot_lead_by_editing_a_task(samples, tmp_path):
    def run(digest, letter):
        plan = [Planned("bank", "a", 1, digest=digest)]
        return samples.store(Run(plan=plan), [samples.trial("a", 0, letter)])

    page = write_site(tmp_path, results=[run("hard", "F"), run("easy", "P")])

    assert ranks(page) == []


def test_replays_and_forks_say_what_they_are_and_are_never_ranked(samples, tmp_path):
    good, poor = labelled(samples, "good", GOOD), labelled(samples, "poor", POOR)
    again = replace(samples.trial("a", 1, "P"), recorded_outcome="failed")
    again.marks = [Mark(DIVERGED, "the balance was 4711", 4)]
    plan, options = [Planned("bank", "a", 2)], RunOptions(replay=poor.id)
    replay = samples.store(
        Run(origin="replay", source=poor.id, plan=plan, options=options), [again]
    )
    parent = Parent(poor.id, "bank", "a", "base", 1, 3)
    forks = [samples.run({"a": "PPPF"}, origin="fork", parent=parent) for _ in range(2)]
    results = [good, poor, replay, *forks]

    assert ranks(write_site(tmp_path, results=results)) == [("1", "good"), ("2", "poor")]
    text = text_of(tmp_path / "runs" / replay.id / "index.html")
    assert f"Replayed 1 trial of {poor.id}: 0 of 1 have the same verdict" in text
    assert "a 1 failed → passed step 4: the balance was 4711" in text
    page = tmp_path / "runs" / forks[0].id / "index.html"
    assert "3 of 4 forks passed." in text_of(page)
    assert not re.search(r"pass\^\d|Least reliable:|sometimes", text_of(page))
    assert re.search(rf'runs/{poor.id}/a-\w+/1.html#step-3">See that trial', page.read_text())
    comparison = text_of(tmp_path / "compare" / f"{poor.id}-{forks[0].id}.html")
    assert "B is no new measurement of an agent. Forks of trial 1" in comparison
    write_site(tmp_path, results=results, transcripts=False)
    assert "was 4711" not in everything(tmp_path)


def test_a_name_in_the_cost_chart_never_covers_another_run(samples, tmp_path):
    runs = ("near", POOR, 0.01), ("nearer", POOR, 0.011), ("apart", GOOD, 0.05)
    results = [labelled(samples, label, tasks, cost=cost) for label, tasks, cost in runs]

    page = write_site(tmp_path, results=results).read_text()

    spots = re.findall(r'class="spot[^>]*>(.*?)</a>', page)
    assert spots == ["1<span>apart · compat/small</span>", "2", "2"]


def test_a_matrix_is_a_table_of_the_settings_that_differ(samples, tmp_path):
    results = [
        samples.run(
            GOOD if (model, prompt) == ("large", "/srv/acme/long") else POOR,
            options={"model": f"{model}@http://acme.test", "env": {"PROMPT": prompt, "SAME": "x"}},
            cost=cost,
            matrix="m",
        )
        for model, cost in (("small", 0.01), ("large", 0.05))
        for prompt in ("short", "/srv/acme/long")
    ]

    text = text_of(write_site(tmp_path, results=results))

    assert "a matrix of --model \u00d7 PROMPT" in text
    table = text.partition("--model PROMPT short PROMPT …/long")[2].partition("Rank")[0]
    assert re.findall(r"small|large|\S+%(?= \S+ to)|\$\S+", table) == [
        "small", "0.0%", "$0.0100", "0.0%", "$0.0100",
        "large", "0.0%", "$0.0500", "50.0%", "$0.0500",
    ]  # fmt: skip
    assert text.count("Cost against reliability") == 1
    assert "acme" not in everything(tmp_path)


@pytest.mark.parametrize(
    ("others", "said"),
    [(["bank"], "Left out, 1 task only in B."), ([], "Nothing to compare.")],
)
def test_report_compares_two_runs_whose_suites_differ(samples, tmp_path, others, said):
    labelled(samples, "before", {"a": "P"})
    suites = [*others, "shop"]
    run = Run(options=RunOptions(label="after"), plan=[Planned(name, "a", 1) for name in suites])
    samples.store(run, [replace(samples.trial("a", 0, "F"), suite=name) for name in suites])

    done = cli("report", "before", "after", "-o", tmp_path / "site")

    page = one(tmp_path, "site/compare/*-*.html")
    assert said in done.err
    assert page.as_uri() in done.err
    assert f"compare/{page.name}" in (tmp_path / "site" / "index.html").read_text()
    assert ("1 task did worse in B" in text_of(page)) == bool(others)
