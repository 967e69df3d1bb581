"""The plain records that every other package shares. No I/O, and the standard library only."""

from everyrun.records.conversation import AgentFunction, Conversation
from everyrun.records.diffing import diff_rows, freeze
from everyrun.records.errors import (
    EveryrunError,
    InfrastructureError,
    InputError,
    Refused,
    StopRun,
    ToolError,
    describe,
    did_you_mean,
)
from everyrun.records.evidence import Evidence, Grader, State
from everyrun.records.ignored import Ignored
from everyrun.records.rows import (
    Change,
    ColumnKind,
    Row,
    Schema,
    Table,
    find_table,
    fit_cell,
    from_cell,
    show_cell,
    show_row,
    to_cell,
)
from everyrun.records.run import (
    Fingerprint,
    IntervalMethod,
    Limits,
    ModelSettings,
    Planned,
    Run,
    RunOptions,
)
from everyrun.records.secrets import is_secret_name, redact, secrets_in
from everyrun.records.steps import Role, Step, ToolCall, ToolSpec
from everyrun.records.task import Script, Task, UserBrief
from everyrun.records.tool import TOOL_NAME, tool
from everyrun.records.trial import (
    BASE,
    Check,
    Diff,
    Ending,
    FailureKind,
    Mark,
    Outcome,
    Trial,
    TrialKey,
    Verdict,
)
from everyrun.records.usage import Usage, add_by_role
from everyrun.records.version import VERSION

__all__ = [
    "BASE",
    "TOOL_NAME",
    "VERSION",
    "AgentFunction",
    "Change",
    "Check",
    "ColumnKind",
    "Conversation",
    "Diff",
    "Ending",
    "EveryrunError",
    "Evidence",
    "FailureKind",
    "Fingerprint",
    "Grader",
    "Ignored",
    "InfrastructureError",
    "InputError",
    "IntervalMethod",
    "Limits",
    "Mark",
    "ModelSettings",
    "Outcome",
    "Planned",
    "Refused",
    "Role",
    "Row",
    "Run",
    "RunOptions",
    "Schema",
    "Script",
    "State",
    "Step",
    "StopRun",
    "Table",
    "Task",
    "ToolCall",
    "ToolError",
    "ToolSpec",
    "Trial",
    "TrialKey",
    "Usage",
    "UserBrief",
    "Verdict",
    "add_by_role",
    "describe",
    "did_you_mean",
    "diff_rows",
    "find_table",
    "fit_cell",
    "freeze",
    "from_cell",
    "is_secret_name",
    "redact",
    "secrets_in",
    "show_cell",
    "show_row",
    "to_cell",
    "tool",
]
