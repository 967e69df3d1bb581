"""Runs a checkout in ThinkingBox's format as it is: its prompts, servers, stop rules and tests."""

from everyrun.suites.thinkingbox.checkout import Checkout, find_checkout
from everyrun.suites.thinkingbox.reader import read_dataset

__all__ = ["Checkout", "find_checkout", "read_dataset"]
