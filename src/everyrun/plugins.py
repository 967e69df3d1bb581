"""The types that plug-ins implement, and those that they need in doing so. See docs/plugins.md.

| Entry point group | Register |
|---|---|
| `everyrun.backends` | a subclass of `BackendConfig` |
| `everyrun.suites` | a `SuiteFormat` |
| `everyrun.traces` | a `TraceFormat` |
"""

from everyrun.backends import Backend, Database
from everyrun.backends.config import BackendConfig, BackendContext
from everyrun.files import fingerprint
from everyrun.messages.values import Unreadable
from everyrun.records import (
    Change,
    Check,
    Evidence,
    Grader,
    Rules,
    Step,
    Table,
    Task,
    ToolCall,
    Trial,
    UserBrief,
    diff_rows,
)
from everyrun.sandbox import Environment
from everyrun.stats.summary import ExtraFigure, TaskSummary
from everyrun.suites import Suite, SuiteFormat
from everyrun.tools import load_tools
from everyrun.traces import ImportedTrial, TraceFormat, TraceRecord

__all__ = [
    "Backend",
    "BackendConfig",
    "BackendContext",
    "Change",
    "Check",
    "Database",
    "Environment",
    "Evidence",
    "ExtraFigure",
    "Grader",
    "ImportedTrial",
    "Rules",
    "Step",
    "Suite",
    "SuiteFormat",
    "Table",
    "Task",
    "TaskSummary",
    "ToolCall",
    "TraceFormat",
    "TraceRecord",
    "Trial",
    "Unreadable",
    "UserBrief",
    "diff_rows",
    "fingerprint",
    "load_tools",
]
