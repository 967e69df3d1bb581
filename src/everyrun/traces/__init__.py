"""Reads other tools' logs as trials, and writes and reads everyrun's own export.

A format is a `TraceFormat` in the entry point group `everyrun.traces`. It is detected from content.
"""

from everyrun.traces.format import ImportedTrial, TraceFormat, TraceRecord
from everyrun.traces.formats.export import export_lines, trial_json
from everyrun.traces.importer import read_traces
