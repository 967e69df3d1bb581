"""Tests the tests, with no model: the solution must pass, and agents that are wrong must fail."""

from everyrun.checking.results import SuiteCheck, TaskCheck
from everyrun.checking.suites import check_suites
