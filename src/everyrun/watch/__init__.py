"""Measures models night after night: the three tracks, the judge audit, drift and history.

`load_config` reads watch.yaml, `plan` makes a job of each model and track, `measure_all` plays them
on the engine, `record` adds the night to the history, and `publish` writes the site.
`demo` is for others to use too, but needs a web server and so is not imported here.
"""

from everyrun.watch.audit import Panel
from everyrun.watch.config import Config, load_config
from everyrun.watch.history import read_history, read_with_text
from everyrun.watch.measuring import Job, measure_all, plan
from everyrun.watch.night import publish, record, verify
from everyrun.watch.starter import write_starter
from everyrun.watch.tracks import AgentTrack

__all__ = [
    "AgentTrack",
    "Config",
    "Job",
    "Panel",
    "load_config",
    "measure_all",
    "plan",
    "publish",
    "read_history",
    "read_with_text",
    "record",
    "verify",
    "write_starter",
]
