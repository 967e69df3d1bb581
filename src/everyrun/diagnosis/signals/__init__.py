"""Signs of trouble that need no model. A signal is one function, and one line in this table.

Weights follow one scale: 0.9 is near proof, 0.5 is enough to flag a trial alone, and 0.2 or less is
common in trials that pass. `state` and `contrast` need the verdict, so they are not in the table.
"""

from collections.abc import Callable, Iterator

from everyrun.diagnosis.reading import Reading
from everyrun.diagnosis.results import Finding
from everyrun.diagnosis.signals import calls

SIGNALS: tuple[Callable[[Reading], Iterator[Finding]], ...] = (
    calls.tool_errors,
    calls.unasked_errors,
    calls.locked_out,
)
