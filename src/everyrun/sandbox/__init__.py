"""A private copy of the backend for each trial, the tools that act on it, and what they changed.

Start at `environment`: a suite has one `Environment`, which opens a `Sandbox` for each trial.
`faults` alters the results of calls, and `trial_process` runs users' code in isolation, forked
from the imports that `slots` keeps. `isolation_checks` watches the code that is not isolated.
"""

from everyrun.sandbox.environment import Environment
from everyrun.sandbox.faults import FAULTS, Fault, Injector, WriteCounter
from everyrun.sandbox.isolation_checks import refuse_if_connected
from everyrun.sandbox.resources import scratch_folder, trials_that_fit
from everyrun.sandbox.sandbox import Sandbox
from everyrun.sandbox.trial_process import TrialProcess
