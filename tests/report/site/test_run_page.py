import re
from dataclasses import replace

import pytest
from support.pages import everything, one, text_of

from everyrun.records import BASE, Planned, Run, Step, ToolCall
from everyrun.report.site import LiveSite, write_site


def test_the_first_screen_has_harm_silence_gates_and_every_variant(samples, tmp_path):
    variants = BASE, "lost_reply", "error"
    result = samples.run({"a": "PF"}, variants=variants, options={"require": ["pass@1>0.9"]})

    first = text_of(write_site(tmp_path, results=[result])).partition("The chance that a task")[0]

    for part in ("did harm", "1 of 1 failure in the base was silent", "Gate failed"):
        assert part in first
    assert re.findall(r"(\w+) 1 task \u00d7 2 trials 50.0%", first) == ["fault", *variants[1:]]


def test_results_by_wording_and_persona_keep_their_texts_off_a_public_site(samples, tmp_path):
    draws = ("Kindly pay.", "terse", "P"), ("pay now!!", "A retired spy.", "F")
    trials = [
        replace(samples.trial(f"pay:{member}", number, letter), wording=wording, persona=persona)
        for member in (1, 2)
        for number, (wording, persona, letter) in enumerate(draws)
    ]
    plan = [Planned("bank", f"pay:{member}", 2, family="pay") for member in (1, 2)]
    results = [samples.store(Run(plan=plan), trials)]

    text = text_of(write_site(tmp_path, results=results))
    for part in ("pay 2/4 2 members, 2 with a failure", "pay now!! 0/2", "A retired spy. 0/2"):
        assert part in text
    assert "pay:1 1/2 Pay Ben 25.00." in text

    text = text_of(write_site(tmp_path, results=results, transcripts=False))
    assert not re.search("Kindly|pay now|retired|Pay Ben", everything(tmp_path))
    for part in ("Wording 1 0/2", "Persona 1 0/2", "terse 2/2"):
        assert part in text


def test_what_a_draft_got_wrong_stays_off_a_public_site(samples, tmp_path):
    trial = replace(samples.trial("a", 0, "F"), outcome="unscored")
    results = [samples.store(Run(plan=[Planned("bank", "a", 1, draft=True)]), [trial])]
    assert "of a draft: payments" in text_of(write_site(tmp_path, results=results))

    write_site(tmp_path, results=results, transcripts=False)

    assert "got 2517" not in everything(tmp_path)


def test_a_password_that_another_trial_reveals_is_in_no_request_and_no_search(samples, tmp_path):
    trials = [samples.trial("a", number, "P") for number in range(2)]
    trials[0].steps[1].text = "Log in with tulip7741 and pay."
    trials[0].logs = "opened /srv/acme/shop.db"
    trials[1].steps[2].tool_calls.append(ToolCall("log_in", {"password": "tulip7741"}))

    page = write_site(
        tmp_path, results=[samples.store(Run(plan=[Planned("bank", "a", 2)]), trials)]
    )

    assert "Log in with" in text_of(page)
    assert "opened" in one(tmp_path, "runs/*/a-*/search.js").read_text()
    assert not re.search("tulip7741|acme", everything(tmp_path))


@pytest.mark.parametrize("is_served", [False, True])
def test_next_steps_through_a_cause_and_the_inconclusive_come_last(samples, tmp_path, is_served):
    tasks = {"a": "FPFP", "b": "PPPP", "c": "FFFF", "d": "PFPP"}
    trials = [samples.trial(t, n, each) for t in tasks for n, each in enumerate(tasks[t])]
    for trial in trials[8:12]:
        trial.steps = [Step("user", "Hello."), Step("assistant", "Hello.")]
        trial.checks, trial.changes, trial.failure_kind = [], [], None
    result = samples.store(Run(plan=[Planned("bank", task, 4) for task in tasks]), trials)
    write_site(tmp_path, results=[result])

    def read(address):
        if not is_served:
            return (tmp_path / address).read_text()
        site = LiveSite(samples.folder)
        try:
            return site.page(address).decode()
        finally:
            site.close()

    causes = re.findall(r'key="cause-\w+"><span><a href="([^"]+)">([^<]+)', read("index.html"))
    assert [title for _, title in causes][1:] == ["no step stands out"]
    visited, link = [], causes[0][:1]
    while link:
        visited.append(re.sub(r".*/(\w)-\w+/(\d).html", r"\1\2", link[0]))
        link = re.findall(r'rel="next" href="[./]*([^"#]+)', read(link[0]))
    assert visited == ["a0", "a2", "d1"]


@pytest.mark.parametrize("origin", ["run", "replay", "watch"])
def test_resume_is_offered_for_errors_only_where_it_would_be_accepted(samples, tmp_path, origin):
    result = samples.run({"a": "PE"}, origin=origin, directory="/srv/shop")

    text = text_of(write_site(tmp_path, results=[result]))

    assert "the provider is down" in text
    assert ("everyrun resume" in text) == (origin == "run")
