"""The formats that can be imported. The first one that matches a record reads it."""

from everyrun.traces.formats.export import EXPORT
from everyrun.traces.formats.tau_bench import TAU_BENCH

FORMATS = (
    EXPORT,
    TAU_BENCH,
)

__all__ = ["EXPORT", "FORMATS"]
