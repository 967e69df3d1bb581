"""Fits a trial into a budget of characters, and accounts for every one that it leaves out."""

from everyrun.diagnosis.digest.choose import DEFAULT_BUDGET, FLOOR, make_digest

__all__ = ["DEFAULT_BUDGET", "FLOOR", "make_digest"]
