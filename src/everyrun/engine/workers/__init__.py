"""Plays a run's trials in other processes, on this machine or on a Dask cluster.

The process that the user started keeps the agenda, the store, the rate limits and the budget. A
worker (`program.py`) loads the suites itself, plays the trials that it is sent, and asks before
each call to a model. Dask only starts workers and carries their messages.
"""

from everyrun.engine.workers.crew import Crew
from everyrun.engine.workers.recruiting import recruited

__all__ = ["Crew", "recruited"]
