"""The plain records that every other package shares. No I/O, and the standard library only.

Start at `trial_spec` (what is to be played), `task`, and `trial` (what happened).
"""

from everyrun.options import IntervalMethod, Limits, ModelSettings, RunOptions
from everyrun.records.cells import (
    JSON_NULL,
    MAX_DEPTH,
    TOO_DEEP,
    ColumnKind,
    Instant,
    fit_cell,
    freeze,
    from_cell,
    is_too_deep,
    last_bits,
    read_json,
    show_cell,
    to_cell,
    without_noise,
    write_json,
)
from everyrun.records.errors import (
    AgentCrashed,
    DatabaseDamaged,
    EveryrunError,
    InfrastructureError,
    InputError,
    Outage,
    Refused,
    StopRun,
    ToolError,
    describe,
    did_you_mean,
    first_few,
)
from everyrun.records.evidence import Breach, Evidence, Grader, State
from everyrun.records.ignored import Ignored
from everyrun.records.recording import DIVERGED, Recording
from everyrun.records.rows import (
    SCHEMA,
    SCHEMA_TABLE,
    Change,
    Row,
    Schema,
    Table,
    combine_changes,
    diff_rows,
    find_table,
    show_row,
)
from everyrun.records.run import IGNORED, Fingerprint, Parent, Planned, Run
from everyrun.records.steps import (
    REPORTED_ID,
    Role,
    Step,
    ToolCall,
    ToolSpec,
    UserCall,
    calls_in,
    is_said_to_user,
)
from everyrun.records.task import (
    CONFIRMATION,
    OTHER_QUESTION,
    SCRIPT_GAP,
    Reply,
    Rules,
    Script,
    Solution,
    Task,
    UserBrief,
)
from everyrun.records.trial import (
    BASE,
    INJECTION,
    Check,
    Diff,
    Ending,
    FailureKind,
    Mark,
    ModelCall,
    Outcome,
    Trial,
    TrialKey,
    Verdict,
)
from everyrun.records.trial_spec import AgentConfig, TrialSpec, Variant, trial_specs
from everyrun.records.urls import is_http, is_loopback
from everyrun.records.usage import Usage, add_by_role
from everyrun.records.user_api import TOOL_NAME, AgentFunction, Conversation, tool
from everyrun.records.version import VERSION
