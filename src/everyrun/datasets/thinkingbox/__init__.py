"""Runs a checkout in ThinkingBox's format as it is: its prompts, servers, stop rules and tests."""

from everyrun.datasets.thinkingbox.checkout import Checkout, find_checkout
from everyrun.datasets.thinkingbox.reader import read_dataset

__all__ = ["Checkout", "find_checkout", "read_dataset"]
