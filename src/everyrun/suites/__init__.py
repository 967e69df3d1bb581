"""Loads suites: a folder of YAML, SQL and Python, or one that is bundled."""

from everyrun.suites.load import load_suite
from everyrun.suites.paths import LIBRARY, bundled_suites
from everyrun.suites.suite import Suite

__all__ = ["LIBRARY", "Suite", "bundled_suites", "load_suite"]
