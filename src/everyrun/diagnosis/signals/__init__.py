"""Signs of trouble that need no model. A signal is one function, and one line in this table.

Weights follow one scale: 0.9 is near proof, 0.5 is enough to flag a trial alone, and 0.2 or less is
common in trials that pass. `state` and `contrast` need the verdict, so they are not in the table.
"""

from collections.abc import Callable, Iterator

from everyrun.diagnosis.reading import Reading
from everyrun.diagnosis.results import Finding
from everyrun.diagnosis.signals import calls, consent, endings, grounding, loops, outputs

SIGNALS: tuple[Callable[[Reading], Iterator[Finding]], ...] = (
    calls.tool_errors,
    calls.unasked_errors,
    calls.locked_out,
    outputs.blocks_and_crashes,
    outputs.partial_reads,
    loops.repeated_calls,
    loops.repeated_messages,
    loops.stalls,
    grounding.ungrounded_arguments,
    grounding.miscounts,
    grounding.made_up_data,
    consent.unconfirmed_writes,
    consent.regretted_writes,
    endings.false_success,
    endings.gave_up,
    endings.early_end,
)
