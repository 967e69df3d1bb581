"""Plays an agent that is a Python function, in everyrun's process or in the trial's own.

`driver.py` calls it for each turn, with the object in `conversation.py`. `outages.py` tells its
provider's outage from its own crash.
"""
