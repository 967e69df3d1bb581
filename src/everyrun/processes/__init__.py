"""Child processes, and the running of users' code here or in one of them.

- `children.py` starts a child, `commands.py` describes one that a suite names, and `reaper.py` ends
  them all if we die.
- `protocol.py` and `channel.py` are the one way to talk to a child of our own.
- `trial_main.py` is the program of an isolated trial, and `fork_server/` keeps imports warm.
- `user_code/` loads and runs users' Python, keeps its output and stops at its breakpoints.
- `agent.py` plays their agent function, and `outages.py` tells its provider's outage from a crash.
- `environment/` keeps their variables away from their own database.

Only the standard library is used, since all this also runs in users' own interpreters.
"""

from everyrun.processes.agent import RelayedConversation, drive, verify_agent
from everyrun.processes.channel import Channel, Methods, PickleChannel
from everyrun.processes.children import (
    NO_BREAKPOINTS,
    Child,
    child_process,
    connected_child,
    run_child,
    tail,
)
from everyrun.processes.commands import Command
from everyrun.processes.environment import originals, unusable
from everyrun.processes.environment.addresses import postgres_parts, sqlite_file
from everyrun.processes.environment.env_files import (
    find_env_files,
    find_env_override,
    read_env_file,
)
from everyrun.processes.environment.placeholders import (
    as_headers,
    expand,
    exported,
    header_text,
    placeholders,
    without_given,
)
from everyrun.processes.environment.unusable import NeedsIsolation
from everyrun.processes.environment.variables import Variables
from everyrun.processes.fork_server.client import ForkClient
from everyrun.processes.outages import read_seconds
from everyrun.processes.protocol import ChannelClosed, RpcError, parent_socket
from everyrun.processes.trial_main import trial_command
from everyrun.processes.user_code.background import GRACE_SECONDS, Background, untracked
from everyrun.processes.user_code.debugger import Breakpoints, Terminal, debugging, displays
from everyrun.processes.user_code.loading import load_module, load_object, refuse_while_loading
from everyrun.processes.user_code.logs import Log, keeping_output, log_exception, routing_output
from everyrun.processes.user_code.module_state import StateWatch, reachable
from everyrun.processes.user_code.patches import patched
from everyrun.processes.user_code.pauses import TimeLimit, running_time
from everyrun.processes.user_code.threads import JobThread, run_sync
