"""Tests the tests, with no model: the solution must pass, and agents that are wrong must fail."""

from everyrun.engine.checking.findings import Finding, SuiteCheck, TaskCheck
from everyrun.engine.checking.suites import check_suites

__all__ = ["Finding", "SuiteCheck", "TaskCheck", "check_suites"]
