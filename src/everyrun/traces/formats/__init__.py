"""The formats that can be imported. The first one that matches a record reads it."""

from everyrun.traces.formats.atif import ATIF
from everyrun.traces.formats.chat import CHAT
from everyrun.traces.formats.export import EXPORT
from everyrun.traces.formats.http_log import HTTP_LOG
from everyrun.traces.formats.inspect_ai import INSPECT
from everyrun.traces.formats.langfuse import LANGFUSE
from everyrun.traces.formats.langsmith import LANGSMITH
from everyrun.traces.formats.magentic import MAGENTIC
from everyrun.traces.formats.otel import OTEL
from everyrun.traces.formats.tau2 import TAU2
from everyrun.traces.formats.tau_bench import TAU_BENCH
from everyrun.traces.formats.thinkingbox import THINKINGBOX
from everyrun.traces.formats.who_and_when import WHO_AND_WHEN

FORMATS = (
    EXPORT,
    TAU_BENCH,
    TAU2,
    THINKINGBOX,
    INSPECT,
    ATIF,
    WHO_AND_WHEN,
    LANGFUSE,
    LANGSMITH,
    OTEL,
    MAGENTIC,
    HTTP_LOG,
    CHAT,
)

__all__ = ["EXPORT", "FORMATS"]
