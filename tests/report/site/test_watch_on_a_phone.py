from dataclasses import replace

import pytest
from support.browser import chromium, watched_page

from everyrun.report.site import write_site

SMALL_PHONE = {"width": 375, "height": 667}
BOXES = "all => all.filter(e => e.checkVisibility()).map(e => e.getBoundingClientRect().toJSON())"


@pytest.mark.slow
def test_drift_and_the_leaders_fit_the_first_screen_and_can_be_tapped(samples, tmp_path):
    def with_more_models(point):
        more = [replace(e, model=f"{e.model}-{n}") for n in range(4) for e in point.results]
        return replace(point, results=more)

    index = write_site(tmp_path / "site", history=list(map(with_more_models, samples.history())))
    with chromium() as browser, watched_page(browser, viewport=SMALL_PHONE) as page:
        page.goto(index.as_uri())
        first = page.eval_on_selector_all(".lead a, .lead summary, .leaders li", BOXES)
        assert len(first) == 2 + 1 + 9
        assert max(box["bottom"] for box in first) <= SMALL_PHONE["height"]
        for _ in ("the overview", "a series"):
            targets = page.eval_on_selector_all("a:not(.skip), summary", BOXES)
            assert min(min(box["width"], box["height"]) for box in targets) >= 44
            page.locator(".lead a, .event.drift").first.click()
