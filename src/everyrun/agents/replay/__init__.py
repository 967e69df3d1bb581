"""Plays a recorded trial again: all of it for `replay`, and its first steps for `fork`.

Start at `player`. `differences` tells a result that has changed from one that only holds a new id
or time. The gateway's `recorded` gives a user's own agent the model's recorded replies.
"""

from everyrun.agents.replay.player import CannotReplay, Replay
