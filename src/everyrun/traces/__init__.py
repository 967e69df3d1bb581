"""Reads other tools' logs as trials, and writes and reads everyrun's own export.

A format is one file in `formats/` and one line in its table. It is detected from content.
"""

from everyrun.traces.formats.export import export_lines, trial_json
from everyrun.traces.importer import Imported, read_traces

__all__ = ["Imported", "export_lines", "read_traces", "trial_json"]
