import json
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from support.browser import PHONE, chromium, serious_findings, watched_page

from everyrun.diagnosis import Move, PassCount, Proof
from everyrun.diagnosis.proof import ProofPoint, save_proof
from everyrun.records import (
    DIVERGED,
    Fingerprint,
    Mark,
    ModelCall,
    Parent,
    Planned,
    Run,
    Step,
    ToolCall,
    Usage,
    UserCall,
)
from everyrun.report.site import write_site
from everyrun.store import Store

# Every address is a file that does not exist, so a load would be seen and could reach nothing.
HOSTILE = """
**bold** [link](javascript:alert(1)) ![image](bait.png) <bait:x> [ref] &lt;b&gt; &#x202e;

[ref]: bait.html

<img src=bait.png onerror=alert(2)><iframe src=bait.html></iframe><style>@import "bait.css"</style>

```"><script>alert(3)</script>
</pre></template><script src=bait.js></script>
```
| <svg onload=alert(4)> | `<link rel=stylesheet href=bait.css>` |
|---|---|
| "});alert(5);// | <a href=bait.html autofocus onfocus=alert(6)> |
"""
ACTIVE = "main :is(img, iframe, script, style, link, [onload], [onfocus], [href*='bait.'])"


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with chromium() as started:
        yield started


def with_everything(samples, number, letter, extra=""):
    trial = samples.trial(f"pay{extra}", number, letter, extra)
    first = {"role": "user", "content": f"Pay.{extra}"}
    requests = [{"messages": [first] * n, f"tools{extra}": [{"name": extra}]} for n in (1, 2)]
    trial.model_calls = [
        ModelCall(
            step=step, model=f"m{extra}", endpoint=extra, request=request, seconds=1.5,
            response={"text": extra}, usage=Usage(1, 900, 40),
        )
        for step, request in zip((3, 5), requests, strict=True)
    ]  # fmt: skip
    made = UserCall(ToolCall(f"reboot{extra}", {"how": extra}), f"rebooted{extra}")
    trial.steps.append(Step("user", f"Thanks.{extra}", user_calls=[made]))
    trial.logs = f"{extra}\nTraceback (most recent call last):\n  File x\nKeyError: {extra}"
    trial.attempts = [samples.trial(trial.task, number, "E", extra)]
    return trial


def proved_site(samples, folder, extra=""):
    """The pages of a failed trial with a proof, of its replay, and of its fork."""
    failed, passed = (with_everything(samples, n, letter, extra) for n, letter in enumerate("FP"))
    run = Run(plan=[Planned(failed.suite, failed.task, 2)], suites=[Fingerprint("bank", "0")])
    first = samples.store(replace(run), [failed, passed])
    before, after = PassCount(8, 10), PassCount(0, 10)
    proof = Proof(
        result="agent_step", step=3, before=before, after=after, warnings=[f"Careful.{extra}"],
        points=[ProofPoint(3, before, "aa"), ProofPoint(5, after, "bb")],
        failing=Move(f"pay 2517{extra}"), passing=[Move(f"pay 2500{extra}", 7, 0)],
    )  # fmt: skip
    with Store(samples.folder) as store:
        save_proof(store, next(store.trials(first.run)), proof)
    again = replace(failed, recorded_outcome="passed", marks=[Mark(DIVERGED, f"other{extra}", 4)])
    parent = Parent(first.id, *failed.key, step=3)
    results = [
        first,
        samples.store(replace(run, origin="replay", source=first.id), [again]),
        samples.store(replace(run, origin="fork", parent=parent), [replace(passed, number=0)]),
    ]
    write_site(folder, results=results)
    return [min(folder.glob(f"runs/{each.id}/*/0.html")).as_uri() for each in results]


def test_hostile_markdown_in_every_field_runs_nothing_and_loads_nothing(browser, samples, tmp_path):
    url, *others = proved_site(samples, tmp_path, HOSTILE)
    # The pages' own policy would stop a script, and so hide a mistake in escaping.
    with watched_page(browser, bypass_csp=True, viewport=PHONE) as page:
        requested = []
        page.on("request", lambda request: requested.append(request.url))

        def stays_text():
            page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
            expect(page.locator(".filled:not(:has(pre))")).to_have_count(0)
            assert page.locator(f"{ACTIVE}, .said a, svg[onload]").count() == 0
            assert page.locator(".said strong").count()
            text = page.locator("main").text_content()
            assert "![image](bait.png)" in text
            assert "\u202e" not in text
            assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]

        for each in (*others, url, url.replace("0.html", "index.html")):
            page.goto(each)
            stays_text()
        page.get_by_role("link", name="See both whole").click()
        page.wait_for_selector("#aligned .row")
        stays_text()

    assert [each for each in requested if "bait." in each] == []


def test_a_trial_shows_its_proof_outline_requests_and_commands(browser, samples, tmp_path):
    url, replay, fork = proved_site(samples, tmp_path)
    with watched_page(browser, permissions=["clipboard-read", "clipboard-write"]) as page:
        page.goto(url)
        expect(page.locator("#proof .point")).to_have_text(["8/10", "0/10"])
        expect(page.locator(".forks code")).to_have_text(["pay 2517", "pay 2500"])
        expect(page.locator(".outline .suspect")).to_contain_text("pay1.5s · 900 in · 40 out")
        expect(page.locator(".outline .writes").nth(3)).to_have_text("1 row")
        expect(page.locator("#step-6")).to_contain_text("The user calls reboot")
        expect(page.locator("#logs .traceback")).to_contain_text("KeyError")

        page.locator("#step-5").get_by_text("Model call").click()
        sent = json.loads(page.locator("#step-5 .filled pre").first.text_content())
        assert sent == with_everything(samples, 0, "F").model_calls[1].request
        page.locator("#commands").get_by_role("button").nth(1).click()
        assert page.evaluate("navigator.clipboard.readText()").endswith(" pay 0 --step 3")
        assert serious_findings(page) == []

        page.goto(replay)
        expect(page.locator(".step.diverged")).to_have_id("step-4")
        page.goto(fork)
        expect(page.locator(".step:has(.starts)")).to_have_id("step-3")


def test_any_two_trials_stand_side_by_side_even_from_two_runs(browser, samples, tmp_path):
    longer = samples.trial("pay", 0, "P")
    longer.steps[2:2] = [Step("assistant", "Sure?"), Step("user", "Yes.")]
    results = [
        samples.run({"other": "P", "pay": "PPF"}),
        samples.store(Run(plan=[Planned("bank", "pay", 1)]), [longer]),
    ]
    write_site(tmp_path, results=results)
    with watched_page(browser) as page:
        page.goto(min(tmp_path.glob(f"runs/{results[0].id}/pay-*/1.html")).as_uri())
        page.get_by_role("link", name="Beside another trial").click()
        expect(page.locator("#aligned mark")).to_have_text(['"cents": 2500,', '"cents": 2517,'])

        page.get_by_label("Run A").select_option(results[1].id)
        expect(page.locator("#aligned .row")).to_have_count(7)
        page.reload()

        wrong = page.locator("#aligned .row:has(mark) .who a")
        expect(wrong).to_have_text(["5", "3"])
        assert serious_findings(page) == []


def test_requests_keep_the_sites_privacy(samples, tmp_path):
    secret = "\n/data/acme/notes.txt\nsk-acme0123456789abcdef"
    trial = with_everything(samples, 0, "F")
    trial.model_calls[0].request |= {"system": secret, "password": "acme2024x"}
    result = samples.store(Run(plan=[Planned("bank", "pay", 1)], directory="/data/acme"), [trial])

    write_site(tmp_path, results=[result])
    requests = min(tmp_path.glob("runs/*/*/requests.js")).read_text()
    assert "notes.txt" in requests
    assert "acme" not in requests

    write_site(tmp_path, results=[result], transcripts=False)
    assert [path.name for path in tmp_path.glob("runs/**/*.js")] == []
