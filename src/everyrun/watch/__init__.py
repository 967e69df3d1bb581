"""Measures models on a schedule: the tracks, the judge audit, drift and history.

`load_config` reads watch.yaml, `plan_runs` pairs each model with each track, `measure_all` plays
them, `record_point` adds the results to the history, and `publish_site` writes the site.
`demo` is public too, but needs a web server and so is not imported here.
"""

from everyrun.watch.audit import AuditPlan
from everyrun.watch.config import WatchConfig, load_config
from everyrun.watch.history import read_history, read_with_text
from everyrun.watch.measure import (
    TrackRun,
    measure_all,
    move_baselines,
    plan_runs,
    publish_site,
    record_point,
    verify_config,
)
from everyrun.watch.starter import write_starter
from everyrun.watch.tracks import AgentTrack
