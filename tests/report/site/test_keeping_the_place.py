"""In a browser: a live run, Back and a reload all leave the reader where they were."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect
from support.browser import PHONE, chromium, serious_findings, watched_page

from everyrun.records import Check, Planned, Run, Step
from everyrun.report.site import write_site
from everyrun.store import Store

NAMES = ".grid li:not(.family):visible > .name"


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with chromium() as started:
        yield started


def crashed(samples, task, number):
    trial = samples.trial(task, number, "F")
    trial.steps[3] = replace(trial.steps[3], text="Error: no such wallet", failed=True, changes=[])
    trial.checks, trial.changes = [Check("changes", False, kind="no_write")], []
    return replace(trial, failure_kind="no_write", harmful=True)


def test_a_filter_and_a_rows_position_hold_through_a_live_run(browser, samples, served):
    result = samples.run({f"t{n:02}": "PF.." if n % 2 else "P..." for n in range(50)})
    with watched_page(browser, served) as page, Store(samples.folder) as store:
        with store.claim(result.run):
            page.goto(served)
            menu, row = page.get_by_label("Show", exact=True), page.locator('[data-position="21"]')
            cause = menu.locator("option", has_text="pay wrote a wrong value").text_content()
            menu.select_option(label=cause)
            row.evaluate("row => row.scrollIntoView({block: 'center'})")
            row.locator("q").select_text()
            order, top = page.locator(NAMES).all_text_contents(), row.bounding_box()["y"]
            expect(page.locator("#state")).to_have_text("Live")

            # Another cause takes the lead, harm appears above the grid, and t49 becomes the worst.
            for task in ("t49", *(f"t{n:02}" for n in range(0, 30, 2))):
                for number in (2, 3):
                    store.save(result.run, crashed(samples, task, number))
            store.save(result.run, samples.trial("t00", 1, "F"))
            samples.run({"other": "P"})

            expect(page.locator(NAMES)).to_have_text([*order, "t00"])
            expect(page.locator("#harm")).to_be_attached()
            assert row.bounding_box()["y"] == pytest.approx(top, abs=1)
            expect(menu.locator(":checked")).to_have_text(cause)
            assert page.evaluate("String(getSelection())") == "Pay Ben 25.00."
            page.get_by_role("button", name="Sort again").click()
            expect(page.locator(NAMES).first).to_have_text("t00")

        expect(page.locator("#state")).to_have_text("Stopped")
        page.reload()
        expect(page.locator(NAMES)).to_have_count(26)


def test_an_open_menu_stays_open_and_a_killed_run_says_how_to_go_on(browser, samples, served):
    result = samples.run({"a": "P.."}, directory="/")
    with watched_page(browser, served) as page, Store(samples.folder) as store:
        with store.claim(result.run):
            page.goto(served)
            page.get_by_label("Search transcripts").fill("2517")
            expect(page.locator("#hits")).to_have_text("Found in no trial.")
            (menu := page.get_by_label("Show", exact=True)).click()
            with page.expect_response("**/index.html"):
                store.save(result.run, samples.trial("a", 1, "F"))
            page.wait_for_event("response")  # The next poll.

            assert menu.evaluate("menu => menu.matches(':open')")
            page.keyboard.press("Escape")
            expect(menu).to_contain_text("Wrong value")
            expect(menu).to_be_focused()
            expect(page.locator("#hits")).to_have_text("Found in 1 trial, of which 1 failed.")
            expect(page.locator(".notes")).not_to_contain_text("resume")

        expect(page.locator(".notes")).to_contain_text(f"everyrun resume {result.id}")


def test_back_and_reload_keep_the_controls_and_the_scroll(browser, samples, tmp_path):
    result = samples.run({f"task-{number}": "F" for number in range(70)} | {"other": "P"})
    with watched_page(browser) as page:
        page.goto(write_site(tmp_path, results=[result], transcripts=False).as_uri())
        page.get_by_label("Search tasks").fill("task-")
        page.get_by_label("Show", exact=True).select_option("With a failure")
        page.get_by_label("Sort").select_option("By name")
        page.get_by_role("button", name="Show all").click()
        page.locator("#tasks").get_by_role("link", name="task-69").click()
        expect(page).to_have_title(re.compile("task-69"))

        for come_back in (page.go_back, page.reload):
            come_back()
            expect(page.locator(NAMES)).to_have_count(70)
            expect(page.get_by_label("Search tasks")).to_have_value("task-")
            expect(page.get_by_label("Show", exact=True)).to_have_value("failing")
            expect(page.locator(NAMES).last).to_be_in_viewport()


def test_transcripts_are_searched_from_a_file_and_inside_folded_families(
    browser, samples, tmp_path
):
    names = "pay:1", "pay:2", "alone"
    trials = [samples.trial(task, number, "P") for task in names for number in range(2)]
    trials[3].steps.append(Step("assistant", "Your\nVoucher (5%) <img src=x> is sent."))
    plan = [Planned("bank", task, 2, family="pay" if ":" in task else None) for task in names]
    report = write_site(tmp_path, results=[samples.store(Run(plan=plan), trials)])
    with watched_page(browser, viewport=PHONE, bypass_csp=True) as page:
        page.goto(report.as_uri())
        expect(page.locator(NAMES)).to_have_text(["alone"])

        page.get_by_label("Search transcripts").fill("your voucher (5%")

        expect(page.locator(NAMES)).to_have_text(["pay:2"])
        expect(page.locator(".found")).to_contain_text("(5%) <img src=x> is sent.")
        assert serious_findings(page) == []
        page.get_by_role("link", name="Trial 1, step 6").click()
        expect(page.locator(":target")).to_contain_text("Voucher")
        page.go_back()
        expect(page.locator(NAMES)).to_have_text(["pay:2"])


def test_any_two_runs_are_picked_by_label(browser, samples, tmp_path):
    runs = [samples.run({"a": "P"}, options={"label": label}) for label in "wxyz"]
    with watched_page(browser) as page:
        page.goto(write_site(tmp_path, results=runs, transcripts=False).as_uri())
        for letter, index in (("A", 3), ("B", 1)):
            label = f"{'wxyz'[index]} · compat/small · bank · {runs[index].id}"
            page.get_by_label(f"Run {letter}").select_option(label=label)
        page.get_by_role("button", name="Compare").click()

        expect(page.locator(".sides a")).to_have_text(["x · compat/small", "z · compat/small"])
