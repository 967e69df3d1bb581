"""Systems of record: a start state, a private copy of it for each trial, and what changed there.

Start at `base.py`, which has the two classes that a backend implements. `sqlite`, `postgres` and
`python` are the built-in ones, and the last is the shortest example. The two SQL backends share
`setup.py`. `disk_space.py` tells a full disk from an agent's failure.
"""

from everyrun.backends.base import Backend, Database, NoBackend, NoDatabase
from everyrun.backends.disk_space import DiskSpace, stopping_when_full
