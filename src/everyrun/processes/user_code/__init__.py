"""Loads and runs users' Python, and keeps what one trial does from reaching the next.

- `loading.py` imports it, with `module_names.py` for folders whose modules have the same names.
- `threads.py` runs it off the event loop, where `batches.py` has brief jobs take turns.
- `background.py` waits for the work that it starts, while `activity.py` finds that busy.
- `module_state.py` notices the values that it keeps.
- `logs.py` keeps its output, `debugger.py` stops at its breakpoints, and `pauses.py` is the clock.
- `patches.py` holds their wrappers in place.
"""
