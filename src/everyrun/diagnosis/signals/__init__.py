"""Signals: functions that find likely mistakes in a trial, with no model. List a new one here.

Weights follow one scale: 0.9 is near proof, 0.5 is enough to flag a trial alone, and 0.2 or less is
common in trials that pass. `state` and `contrast` need the verdict, so they are not in the table.
"""

from collections.abc import Callable, Iterator

from everyrun.diagnosis.results import Finding
from everyrun.diagnosis.signals import conversation, grounding, tool_use
from everyrun.diagnosis.trial_view import TrialView

SIGNALS: tuple[Callable[[TrialView], Iterator[Finding]], ...] = (
    tool_use.tool_errors,
    tool_use.errors_without_a_call,
    tool_use.refused_after_own_write,
    tool_use.blocks_and_crashes,
    tool_use.partial_reads,
    tool_use.repeated_calls,
    conversation.repeated_messages,
    conversation.stalls,
    grounding.ungrounded_arguments,
    grounding.miscounts,
    grounding.made_up_data,
    conversation.unconfirmed_writes,
    conversation.regretted_writes,
    conversation.false_success,
    conversation.gave_up,
    conversation.early_end,
)
