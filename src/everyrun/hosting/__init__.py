"""Loads and runs users' Python: on a thread, on an event loop, or in a process of its own.

The standard library only, since this package also runs inside users' own interpreters.
"""

from everyrun.hosting.code import load_module, load_object
from everyrun.hosting.driver import drive, verify_agent
from everyrun.hosting.outages import read_seconds
from everyrun.hosting.worker import Worker

__all__ = ["Worker", "drive", "load_module", "load_object", "read_seconds", "verify_agent"]
