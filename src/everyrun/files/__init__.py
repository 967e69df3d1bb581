"""Reads the files that users write (text, YAML, CSV, Python), with errors that name the line."""

from everyrun.files.csv_reader import CsvRow, fold_name, near_name, read_csv
from everyrun.files.disk import is_for_lack_of_room
from everyrun.files.fingerprint import changed_files, fingerprint, git_commit
from everyrun.files.inputs import changed_inputs, find_inputs, is_setting
from everyrun.files.nesting import TOO_DEEP, is_too_deep
from everyrun.files.sources import SCRIPT_SUFFIXES, modules_run_by, source_files
from everyrun.files.text import MIB, missing_file, read_text, read_up_to, read_within, write_file
from everyrun.files.validation import Form, Json, OneOrMore, Text, as_json, validate
from everyrun.files.yaml_limits import MAX_YAML_BYTES, YAML_LOADER, bounded_events
from everyrun.files.yaml_reader import Document, WrittenFloat, read_yaml

__all__ = [
    "MAX_YAML_BYTES",
    "MIB",
    "SCRIPT_SUFFIXES",
    "TOO_DEEP",
    "YAML_LOADER",
    "CsvRow",
    "Document",
    "Form",
    "Json",
    "OneOrMore",
    "Text",
    "WrittenFloat",
    "as_json",
    "bounded_events",
    "changed_files",
    "changed_inputs",
    "find_inputs",
    "fingerprint",
    "fold_name",
    "git_commit",
    "is_for_lack_of_room",
    "is_setting",
    "is_too_deep",
    "missing_file",
    "modules_run_by",
    "near_name",
    "read_csv",
    "read_text",
    "read_up_to",
    "read_within",
    "read_yaml",
    "source_files",
    "validate",
    "write_file",
]
