"""Signals: functions that find likely mistakes in a trial, with no model. List a new one here.

Weights follow one scale: 0.9 is near proof, 0.5 is enough to flag a trial alone, and 0.2 or less is
common in trials that pass. `state`, `expected` and `contrast` need answers, so are not listed here.
"""

from collections.abc import Callable, Iterator

from everyrun.diagnosis.results import Finding
from everyrun.diagnosis.signals import conversation, tool_use
from everyrun.diagnosis.trial_view import TrialView

SIGNALS: tuple[Callable[[TrialView], Iterator[Finding]], ...] = (
    tool_use.tool_errors,
    tool_use.errors_without_a_call,
    tool_use.blocks_and_crashes,
    tool_use.partial_reads,
    tool_use.repeated_calls,
    conversation.repeated_messages,
    conversation.stalls,
    tool_use.ungrounded_arguments,
    conversation.unconfirmed_writes,
    conversation.false_success,
    conversation.gave_up,
    conversation.early_end,
)
