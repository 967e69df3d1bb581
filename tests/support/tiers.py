"""A pytest plug-in that sorts the tests into a quick tier and a slow one.

A test is slow if it has the marker `slow` or uses one of `SLOW_FIXTURES`, directly or not.
`make test` runs the others, so they must need nothing but the Python environment.
"""

import os

import pytest

SLOW_FIXTURES = {"postgres_url", "browser", "cluster", "example_environment"}

_in_quick_test = False


def require_slow_tier(need):
    """Fails a quick test. Whatever starts a server, a browser or a cluster calls it first."""
    if _in_quick_test:
        pytest.fail(f"This test needs {need}, so mark it with pytest.mark.slow.", pytrace=False)


def not_installed(reason):
    """Skips the test, except in CI, where nothing may be missing."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


@pytest.hookimpl(tryfirst=True)  # Before -m selects by the marker.
def pytest_collection_modifyitems(items):
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")


@pytest.hookimpl(tryfirst=True)  # Before any fixture starts.
def pytest_runtest_setup(item):
    global _in_quick_test
    _in_quick_test = not item.get_closest_marker("slow")


@pytest.fixture(autouse=True)
def no_slow_fixture_in_a_quick_test(request):
    """Catches `getfixturevalue` for a fixture that an earlier test has already started."""
    yield
    for name in SLOW_FIXTURES.intersection(request.fixturenames):
        require_slow_tier(f"the fixture {name}")
