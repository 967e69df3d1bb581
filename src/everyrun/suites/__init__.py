"""Loads suites: a folder of YAML, SQL and Python, or one that is bundled."""

from everyrun.suites.backends import require_psycopg
from everyrun.suites.load import load_suite
from everyrun.suites.paths import LIBRARY, bundled_suites
from everyrun.suites.secrets import remember_settings
from everyrun.suites.suite import Suite

__all__ = [
    "LIBRARY",
    "Suite",
    "bundled_suites",
    "load_suite",
    "remember_settings",
    "require_psycopg",
]
