import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect
from support.browser import DESKTOP, PHONE, chromium, serious_findings, watched_page

from everyrun.records import BASE, Planned, Run, Step
from everyrun.report.site import write_site
from everyrun.store import Store

TASKS = {"steady": "PPPP", "slips": "PFPF", "broken": "FFFP", "unfinished": "PEU."}
HOSTILE = (
    "\"'></title></pre></option></script><img class=hostile src=x onerror=alert(1)>"
    '<script>alert(2)</script>" onfocus=alert(3) autofocus x="{{7*7}}\u202e\x00'
)
KINDS_OF_PAGE = (
    "index.html",
    "watch/injection-*",
    "runs/index.html",
    "compare/*",
    "runs/{}/index.html",
    "runs/{}/slips-*/index.html",
    "runs/{}/slips-*/1.html",
)


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=30_000)
    with chromium() as started:
        yield started


@pytest.fixture
def page(browser):
    with watched_page(browser) as opened:
        yield opened


def every_kind_of_page(samples, folder, extra=""):
    tasks = {name + extra: letters for name, letters in TASKS.items()}
    first = samples.run(
        tasks,
        extra,
        variants=(BASE, f"lost_reply{extra}"),
        options={"agent": f"mine{extra}", "user_model": f"u{extra}", "require": ["pass@1>0.9"]},
        scripted=True,
        warnings=[f"A warning.{extra}"],
        stopped=f"Out of time.{extra}",
    )
    second = samples.run(dict.fromkeys(tasks, "PPPP"), extra, cost=0.03)
    write_site(folder, results=[first, second], history=samples.history(extra, demo=True))
    return [min(folder.glob(kind.format(first.id))).as_uri() for kind in KINDS_OF_PAGE]


def three_clicks_to_the_wrong_row(page):
    expect(page.locator("h1")).to_contain_text("Passes 65.0% of trials")
    page.locator(".lead").get_by_role("link", name="broken").click()
    page.get_by_role("link", name="Trial 1: failed").click()
    expect(page.locator("#rows .reply")).to_have_text("I paid 25.00.")
    expect(page.locator("#rows tbody tr")).to_have_text(
        re.compile(r"payments.cents.*2500\s+2517", re.S)
    )
    page.locator("#diagnosis").get_by_role("link", name="Step 3", exact=True).click()
    expect(page.locator(".suspect:target")).to_contain_text('"cents": 2517')


@pytest.fixture
def report(samples, tmp_path):
    tasks = {"steady": "PPPPP", "slips": "PFPFP", "broken": "FFFFP", "lucky": "PPPPF"}
    return write_site(tmp_path / "team" / "report", results=[samples.run(tasks)])


@pytest.mark.parametrize("scripts", [True, False])
def test_three_clicks_lead_from_the_headline_to_a_wrong_row(browser, report, scripts):
    with watched_page(browser, java_script_enabled=scripts) as page:
        page.goto(report.as_uri())
        three_clicks_to_the_wrong_row(page)


def test_it_works_under_a_sub_path_of_a_static_host(browser, report, tmp_path):
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as host:
        threading.Thread(target=host.serve_forever, args=[0.01], daemon=True).start()
        url = f"http://127.0.0.1:{host.server_port}/team/report/"
        try:
            with watched_page(browser, url) as page:
                page.goto(url)
                three_clicks_to_the_wrong_row(page)
        finally:
            host.shutdown()


@pytest.mark.parametrize(("scheme", "viewport"), [("light", DESKTOP), ("dark", PHONE)])
def test_no_page_has_a_serious_finding_or_overflows(browser, samples, tmp_path, scheme, viewport):
    findings = []
    with watched_page(browser, color_scheme=scheme, viewport=viewport) as page:
        for url in every_kind_of_page(samples, tmp_path):
            page.goto(url)
            findings += serious_findings(page)
            assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"], url
            page.keyboard.press("End")
            expect(page.get_by_text("Demo data", exact=True)).to_be_in_viewport()
    assert findings == []


def test_hostile_text_in_every_field_stays_text(browser, samples, tmp_path):
    # The pages' own policy would stop a script, and so hide a mistake in escaping.
    with watched_page(browser, bypass_csp=True, viewport=PHONE) as page:
        for url in every_kind_of_page(samples, tmp_path, HOSTILE):
            page.goto(url)
            assert page.locator("img, [onfocus], [autofocus], script:not([src])").count() == 0
            text = page.locator("main").text_content()
            assert "<img class=hostile" in text
            assert "\u202e" not in text
            assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], url


def test_the_grid_is_searched_filtered_and_sorted(page, report):
    page.goto(report.as_uri())
    names = page.locator(".grid li:visible .name")

    page.get_by_label("Sort").select_option("By name")
    expect(names).to_have_text(["broken", "lucky", "slips", "steady"])
    page.get_by_label("Sort").select_option("Least reliable first")
    page.get_by_role("link", name="Wrong value", exact=True).click()
    expect(names).to_have_text(["broken", "slips", "lucky"])
    page.get_by_label("Search tasks").fill("LUCK")
    expect(names).to_have_text(["lucky"])
    page.get_by_label("Show", exact=True).select_option("Always pass")
    expect(page.locator("#shown")).to_have_text("No task matches.")


def test_a_long_grid_is_folded_but_all_of_it_is_searched(page, samples, tmp_path):
    result = samples.run({f"task-{number}": "P" for number in range(70)})
    page.goto(write_site(tmp_path, results=[result], transcripts=False).as_uri())
    rows = page.locator(".grid li:visible")

    expect(rows).to_have_count(60)
    page.get_by_label("Search tasks").fill("task-69")
    expect(rows).to_have_count(1)
    page.get_by_label("Search tasks").clear()
    page.get_by_role("button", name="Show all").click()
    expect(rows).to_have_count(70)


def test_the_keyboard_moves_through_the_grid(page, report):
    page.goto(report.as_uri())
    page.get_by_label("Sort").focus()

    for key in ("Tab", "Tab", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowDown", "Enter"):
        page.keyboard.press(key)

    expect(page).to_have_title(re.compile("Trial 3 of slips"))


def test_the_switch_shows_what_a_judge_would_not_see_and_why(page, samples, tmp_path):
    trial = samples.trial("long", 0, "F")
    trial.steps[2:2] = [Step("tool", "\n".join(f"row {n} of the table" for n in range(4000)))]
    result = samples.store(Run(plan=[Planned("bank", "long", 1)]), [trial])
    write_site(tmp_path, results=[result])
    page.goto(min(tmp_path.glob("runs/*/long-*/0.html")).as_uri())
    dropped = page.locator("#step-3 .dropped").first

    expect(dropped).to_be_hidden()
    page.get_by_role("switch", name="Show what a judge would not see").check()

    expect(dropped).to_be_visible()
    expect(dropped).to_contain_text("Not seen: low priority")
    assert serious_findings(page) == []


def test_a_drift_marker_opens_the_changed_items(page, samples, tmp_path):
    page.goto(write_site(tmp_path, history=samples.history()).as_uri())

    page.get_by_role("link", name="Drift on 2026-03-04").click()

    expect(page.locator(":target .items")).to_have_text("sum passed 0 of 1")


def test_an_open_page_follows_a_run_and_keeps_the_search(browser, samples, served):
    result = samples.run({"pay": "P.", "other": "PP"})
    with watched_page(browser, served) as page:
        page.goto(served)
        page.get_by_label("Search tasks").fill("OTH")

        with Store(samples.folder) as store:
            store.save(result.run, samples.trial("pay", 1, "F"))

        expect(page.locator("h1")).to_contain_text("Passes 75.0% of trials.")
        expect(page.locator(".grid li:visible .name")).to_have_text(["other"])
        expect(page.get_by_label("Search tasks")).to_be_focused()
