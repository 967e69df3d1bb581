"""Collects suites as pytest tests, one for each task.

pytest loads this in every project where everyrun is installed. So until an agent or a model is
named, it only adds its options, and imports next to nothing. Start at `collection`.
"""

import pytest

from everyrun.pytest_plugin.options import pytest_addoption, read_settings


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "everyrun: a task of an everyrun suite")
    if settings := read_settings(config):
        from everyrun.pytest_plugin.collection import Hooks

        config.pluginmanager.register(Hooks(settings), "everyrun-suites")
